#include "fetcher/http/host.h"

#include <math.h>
#include <stdio.h>

#include "common/util.h"
#include "fetcher/http/uri.h"
#include "fetcher/names.h"

#define MIN_SILENCE_NS (300 * NS_PER_MS)
#define MAX_SILENCE_NS (2 * NS_PER_S)

/* A shorter body says more about TCP's slow start than about the link. */
#define MIN_TIMED_BYTES (256 * KIB)
#define MIN_TIMED_NS NS_PER_S
#define SLOW_RATE_DIVISOR 10

static struct names hosts;

struct host *host_of(const char *url)
{
    char name[300];
    const char *host = uri_host(url);
    snprintf(name, sizeof(name), "%.*s", (int)(url + uri_origin_length(url) - host), host);
    return names_add(&hosts, name, sizeof(struct host));
}

static void average(double *mean, double sample)
{
    *mean = *mean > 0 ? *mean + (sample - *mean) / 16 : sample;
}

void host_note_success(struct host *host, const struct transfer_progress *progress)
{
    host->failing_since_ns = 0;
    double first_byte_ns = (double)(progress->answered_ns - progress->started_ns);
    average(&host->first_byte_deviation_ns, fabs(first_byte_ns - host->first_byte_ns));
    average(&host->first_byte_ns, first_byte_ns);
    if (progress->bytes >= MIN_TIMED_BYTES)
        average(&host->bytes_per_ns,
                (double)progress->bytes / (double)(progress->active_ns - progress->started_ns));
}

bool host_finds_slow(const struct host *host, const struct transfer_progress *progress,
                     uint64_t now)
{
    uint64_t silence_ns = now - progress->active_ns;
    if (silence_ns >= MAX_SILENCE_NS)
        return true;
    if (!progress->answered_ns)
        return host->first_byte_ns > 0 && silence_ns >= MIN_SILENCE_NS &&
               (double)silence_ns > 4 * (host->first_byte_ns + host->first_byte_deviation_ns);
    uint64_t body_ns = now - progress->answered_ns;
    return body_ns >= MIN_TIMED_NS &&
           (double)progress->bytes < host->bytes_per_ns * (double)body_ns / SLOW_RATE_DIVISOR;
}

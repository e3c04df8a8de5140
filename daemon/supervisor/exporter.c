#include "supervisor/exporter.h"

#include <string.h>

#include "base/log.h"
#include "metrics/metrics.h"
#include "supervisor/http.h"
#include "supervisor/status_query.h"

/* The least time between two queries of the engines, however often the page is requested. */
#define LEAST_PAUSE_NS (100 * NS_PER_MS)

/* Pause 9 times as long as rendering took, which caps it at 10% of the supervisor's time. */
#define PAUSE_PER_WORK 9

static const struct tenancy *tenancy_of(const struct exporter *exporter)
{
    return &exporter->admin->tenants->tenancy;
}

static const struct config *config_of(const struct exporter *exporter)
{
    return &tenancy_of(exporter)->access->settings->config;
}

/* NULL if memory is short. */
static char *render(const struct exporter *exporter, size_t *size)
{
    Wire__Status status = WIRE__STATUS__INIT;
    admin_describe(exporter->admin, exporter->status_query, &status);
    bool names = config_of(exporter)->metrics_names;
    AUTO_FREE char *text = NULL;
    FILE *out = open_memstream(&text, size);
    if (!out)
        return NULL;
    bool is_whole = metrics_write_text(&status, names, out) == 0 && !ferror(out);
    return fclose(out) == 0 && is_whole ? TAKE(text) : NULL;
}

static void on_status_query_over(evutil_socket_t fd, short what, void *argument)
{
    struct exporter *exporter = argument;
    uint64_t began = now_ns();
    size_t size = 0;
    AUTO_FREE char *text = exporter->status_query ? render(exporter, &size) : NULL;
    status_query_free(TAKE(exporter->status_query));
    unwatch(&exporter->timer);
    http_answer(exporter->http, text, size);
    uint64_t now = now_ns();
    exporter->next_status_query_ns = now + MAX(PAUSE_PER_WORK * (now - began), LEAST_PAUSE_NS);
}

static void on_status_query_due(evutil_socket_t fd, short what, void *argument)
{
    struct exporter *exporter = argument;
    unwatch(&exporter->timer);
    exporter->status_query = status_query_start(exporter->admin->tenants, NULL, 0);
    if (exporter->status_query && !status_query_is_complete(exporter->status_query))
        exporter->timer = watch_timeout(tenancy_of(exporter)->base, -1, 0, STATUS_QUERY_SECONDS,
                                        on_status_query_over, exporter);
    if (!exporter->timer)
        on_status_query_over(fd, what, exporter);
}

/* If this fails, the connection runs into its deadline. */
static void on_wanted(void *owner)
{
    struct exporter *exporter = owner;
    if (exporter->timer)
        return;
    uint64_t now = now_ns(), pause_ns = MAX(exporter->next_status_query_ns, now + NS_PER_MS) - now;
    exporter->timer = watch(tenancy_of(exporter)->base, -1, 0, (double)pause_ns / NS_PER_S,
                            on_status_query_due, exporter);
}

void exporter_engine_answered(struct exporter *exporter, const struct tenant *tenant,
                              const Wire__Status *status)
{
    if (!exporter->status_query)
        return;
    status_query_record(exporter->status_query, tenant, status);
    if (status_query_is_complete(exporter->status_query))
        watch_fire(exporter->timer);
}

static int start(struct exporter *exporter, const char *address, struct error *error)
{
    const struct http_page page = {"/metrics", METRICS_CONTENT_TYPE, on_wanted, exporter,
                                   &config_of(exporter)->client_timeout};
    if (!*address)
        return 0;
    if (http_new(tenancy_of(exporter)->base, address, &page, &exporter->http, error) < 0)
        return error_prefix(error, "metrics_listen");
    snprintf(exporter->address, sizeof(exporter->address), "%s", address);
    log_line("metrics are at http://%s/metrics", address);
    return 0;
}

int exporter_listen(struct exporter *exporter, const char *address, struct error *error)
{
    if (strcmp(address, exporter->address) == 0)
        return 0;
    /* The old socket goes first, as the new one may want its port. */
    const struct exporter old = *exporter;
    exporter_cleanup(exporter);
    if (start(exporter, address, error) == 0)
        return 0;
    struct error again;
    if (start(exporter, old.address, &again) < 0)
        log_fault(BLAME_SYSTEM, "going on without metrics: %s", again.text);
    return error->code;
}

void exporter_cleanup(struct exporter *exporter)
{
    unwatch(&exporter->timer);
    status_query_free(TAKE(exporter->status_query));
    http_free(TAKE(exporter->http));
    *exporter->address = '\0';
}

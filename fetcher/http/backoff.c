#include "fetcher/http/backoff.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/util.h"

#define FIRST_DELAY_NS (50 * NS_PER_MS)
#define MAX_DELAY_NS (10 * NS_PER_S)
#define QUICK_TRIES 3
#define QUICK_TRIES_NS (5 * NS_PER_S)

/* A host that is down, or was never there, must not cost each request the whole patience. */
static bool is_hopeless(const struct backoff *backoff, struct setback setback, uint64_t patience_ns,
                        uint64_t now)
{
    const struct host *host = setback.host;
    uint64_t spent_ns = now - backoff->since_ns;
    if (spent_ns >= patience_ns || (host && now - host->failing_since_ns >= patience_ns))
        return backoff->failures >= QUICK_TRIES || spent_ns >= QUICK_TRIES_NS;
    return host && !host->has_answered && setback.is_unreachable &&
           backoff->failures >= QUICK_TRIES;
}

/* From half of the longest to all of it, so that requests that failed together part. */
static uint64_t jittered(uint64_t longest_ns)
{
    return (uint64_t)((double)longest_ns * (1 + drand48()) / 2);
}

int backoff_next(struct backoff *backoff, struct setback setback, uint64_t patience_ns,
                 uint64_t *delay_ns, struct error *cause)
{
    uint64_t now = now_ns();
    if (backoff->failures++ == 0)
        backoff->since_ns = setback.started_ns;
    if (setback.host && !setback.host->failing_since_ns)
        setback.host->failing_since_ns = now;

    uint64_t spent_ns = now - backoff->since_ns;
    uint64_t left_ns = patience_ns - MIN(spent_ns, patience_ns);
    cause->code = -ECOMM;
    if (is_hopeless(backoff, setback, patience_ns, now))
        return error_prefix(cause, "gave up after %u %s in %.0f s", backoff->failures,
                            backoff->failures == 1 ? "try" : "tries", (double)spent_ns / NS_PER_S);
    /* Twice, since the Hub's limits last five minutes, which is over the default patience. */
    if (setback.wait_seconds > 2 * patience_ns / NS_PER_S)
        return error_prefix(cause, "the server asks for a wait of %" PRIu64 " s",
                            setback.wait_seconds);

    uint64_t longest_ns = MIN(FIRST_DELAY_NS << MIN(backoff->failures - 1, 16), MAX_DELAY_NS);
    *delay_ns =
        setback.wait_seconds * NS_PER_S + jittered(MIN(longest_ns, FIRST_DELAY_NS + left_ns));
    return 0;
}

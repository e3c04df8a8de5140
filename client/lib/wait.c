/* Waiting for the next batch, and saying what held it up when the time is over. */
#include <poll.h>

#include "client/lib/prefetch.h"
#include "common/awake.h"

#define GPU_POLL_NS 200000

/* The longest that a ready batch waits for the later ones that a sleep was also for. */
#define NAP_NS (5 * NS_PER_MS)

/* How often to check whether the GPU has gone idle, which turns a wait into a stall. */
#define BUSY_GPU_POLL_NS 500000

static bool engine_is_frozen(const struct prefetch *prefetch)
{
    return prefetch->has_probed &&
           link_counter(prefetch->link, RING_DOORBELLS_HEARD) == prefetch->doorbells_heard;
}

static void probe_engine(struct prefetch *prefetch)
{
    prefetch->has_probed = true;
    prefetch->doorbells_heard = link_counter(prefetch->link, RING_DOORBELLS_HEARD);
    doorbell_ring(prefetch->link->doorbell);
}

/* `error` says what is awaited. */
static int fail_timed_out(struct prefetch *prefetch, struct error *error)
{
    struct diagnosis stuck;
    diagnose(prefetch->link->notes, NOTE_UNUSED, &stuck);
    const char *lead = ": the engine is stuck";
    const struct error awaited = *error;
    if (prefetch->link->state != LINK_UP) {
        fail(error, ETIMEDOUT, "still waiting for %s", awaited.text);
    } else if (prefetch->awaits_gpu && prefetch->count == 0) {
        fail(error, ETIMEDOUT, "the GPU has not finished the work queued on earlier ones");
    } else if (engine_is_frozen(prefetch)) {
        fail(error, ETIMEDOUT, "the engine is frozen (see feedctl health)");
        lead = ": it stopped while";
        prefetch->engine_froze = true;
    } else if (stuck.note.stage == NOTE_UNUSED) {
        fail(error, ETIMEDOUT, "the engine is too busy with other streams (see feedctl health)");
    } else {
        fail(error, ETIMEDOUT, "the engine is stuck");
        lead = "";
    }
    diagnosis_append(&stuck, lead, error);
    return error_prefix(error, "no batch came within the timeout of %g s",
                        prefetch->timeout_seconds);
}

/* Fails if the timeout has passed. Otherwise sets how long to sleep for the doorbell. */
static int check_timeout(struct prefetch *prefetch, uint64_t *sleep_ns, struct error *error)
{
    struct link *link = prefetch->link;
    *sleep_ns = link->state != LINK_UP   ? recovery_pause_ns(prefetch->recovery)
                : prefetch->is_napping   ? NAP_NS
                : prefetch->awaits_gpu   ? GPU_POLL_NS
                : prefetch->gpu_was_busy ? BUSY_GPU_POLL_NS
                                         : AWAKE_TICK_NS;
    if (prefetch->timeout_seconds <= 0)
        return 0;
    double timeout_ns = prefetch->timeout_seconds * NS_PER_S;
    double waited_ns = (double)(awake_ns() - MAX(prefetch->waiting_since_ns, link->progress_ns));
    if (waited_ns >= timeout_ns)
        return fail_timed_out(prefetch, error);
    if (waited_ns >= timeout_ns / 2 && link->state == LINK_UP && !prefetch->has_probed)
        probe_engine(prefetch);
    double next_ns = (waited_ns < timeout_ns / 2 ? timeout_ns / 2 : timeout_ns) - waited_ns;
    *sleep_ns = (uint64_t)MIN((double)*sleep_ns, next_ns);
    return 0;
}

/* A caller who polls between calls is waiting too, so that time counts. */
static void count_wait(struct prefetch *prefetch)
{
    struct handoff *handoff = prefetch->link->slots ? prefetch->link->slots->handoff : NULL;
    prefetch->gpu_was_busy = prefetch->gpu_was_busy && handoff &&
                             handoff->ops->has_work(handoff, prefetch->consumer_stream);
    stopwatch_wait(&prefetch->stopwatch, prefetch->gpu_was_busy);
}

/* `error` says what is awaited. */
static int sleep_until_front(struct prefetch *prefetch, int wait_ms, struct error *error)
{
    struct link *link = prefetch->link;
    uint64_t sleep_ns;
    uint64_t deadline = wait_ms < 0 ? UINT64_MAX : now_ns() + (uint64_t)wait_ms * NS_PER_MS;
    if (!prefetch->waiting_since_ns) {
        prefetch->waiting_since_ns = awake_ns();
        prefetch->has_probed = false;
        prefetch->gpu_was_busy = true;
        count_wait(prefetch);
    }
    int result = -EAGAIN;
    while (result == -EAGAIN && (result = check_timeout(prefetch, &sleep_ns, error)) == 0) {
        uint64_t now = now_ns();
        if (now >= deadline) {
            poller_wake_in(&link->poller, sleep_ns);
            const struct error awaited = *error;
            return fail(error, EAGAIN, "still waiting for %s", awaited.text);
        }
        struct timespec nap = timespec_of(MIN(sleep_ns, deadline - now));
        ppoll(&(struct pollfd){.fd = link->doorbell, .events = POLLIN}, 1, &nap, NULL);
        count_wait(prefetch);
        result = prefetch_try_front(prefetch, error);
    }
    return result;
}

int prefetch_await_front(struct prefetch *prefetch, int wait_ms, struct error *error)
{
    if (prefetch->waiting_since_ns)
        count_wait(prefetch);
    int result = prefetch_try_front(prefetch, error);
    if (result == -EAGAIN)
        result = sleep_until_front(prefetch, wait_ms, error);
    if (result != -EAGAIN)
        prefetch->waiting_since_ns = 0;
    return result;
}

#include "client/lib/prefetch.h"

#include <poll.h>
#include <sys/timerfd.h>

#include "client/lib/leftovers.h"
#include "common/util.h"

/* Slots that the caller may not hold, so that one can be filled while another is copied out. */
#define ENGINE_SLOTS 2
#define MAX_POLL_MS 1000
#define GPU_POLL_NS 200000

static struct ring *ring_of(const struct prefetch *prefetch)
{
    return prefetch->link->slots->ring;
}

static struct requested *queued(struct prefetch *prefetch, unsigned index)
{
    return &prefetch->queue[(prefetch->head + index) % RING_MAX_SLOTS];
}

void prefetch_restart(struct prefetch *prefetch, struct place place)
{
    feedd_batch_release(TAKE(prefetch->front));
    if (prefetch->count > 0)
        ring_new_generation(ring_of(prefetch));
    prefetch->abandoned = prefetch->in_use;
    prefetch->count = 0;
    prefetch->ahead = place;
    prefetch->waiting_since_ns = 0;
}

void prefetch_aim(struct prefetch *prefetch, struct place place)
{
    const struct step *coming = prefetch->front   ? &prefetch->front->step
                                : prefetch->count ? &queued(prefetch, 0)->step
                                                  : NULL;
    struct step wanted;
    if (!coming)
        prefetch->ahead = place;
    else if (!plan_step_ahead(prefetch->plan, place, &wanted) ||
             !same_place(wanted.place, coming->place))
        prefetch_restart(prefetch, place);
}

static void reclaim_abandoned(struct prefetch *prefetch)
{
    for (uint64_t left = prefetch->abandoned; left; left &= left - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(left);
        if (ring_is_ready(ring_of(prefetch), slot)) {
            ring_mark(ring_of(prefetch), slot, RING_SLOT_FREE);
            prefetch->abandoned &= ~slot_bit(slot);
            prefetch->in_use &= ~slot_bit(slot);
        }
    }
}

/* A CUDA failure ends the stream, as the engine's death would. */
static bool check_gpu(struct prefetch *prefetch, int result, const struct error *error)
{
    if (result < 0 && prefetch->link->loss.code == 0)
        prefetch->link->loss = *error;
    return result >= 0;
}

/* Those that neither the caller nor its GPU work is using. */
static uint64_t find_released_slots(struct prefetch *prefetch)
{
    struct slots *slots = prefetch->link->slots;
    struct handoff *handoff = slots->handoff;
    /* Before the fences: a slot that is let go in between must not pass for unfenced. */
    uint64_t released = (UINT64_MAX >> (RING_MAX_SLOTS - slots->layout->slots)) & ~slots->held;
    uint64_t busy = 0;
    struct error error;
    int result =
        handoff ? handoff->ops->busy_slots(handoff, prefetch->consumer_stream, &busy, &error) : 0;
    if (!check_gpu(prefetch, result, &error))
        return 0;
    prefetch->awaits_capture = result > 0;
    prefetch->awaits_gpu = busy != 0;
    return released & ~busy;
}

/* For a queued slot. Starts its upload, if one is due. */
static bool has_arrived(struct prefetch *prefetch, unsigned slot)
{
    struct handoff *handoff = prefetch->link->slots->handoff;
    bool ready = ring_is_ready(ring_of(prefetch), slot);
    if (!ready || !handoff)
        return ready;
    struct error error;
    int arrived = handoff->ops->deliver(handoff, slot, &error);
    prefetch->awaits_gpu |= arrived == 0;
    return check_gpu(prefetch, arrived, &error) && arrived;
}

static bool request_one(struct prefetch *prefetch, uint64_t released)
{
    struct slots *slots = prefetch->link->slots;
    uint64_t free_slots = released & ~prefetch->in_use;
    struct requested *next = queued(prefetch, prefetch->count);
    if (prefetch->count >= prefetch->depth || !free_slots ||
        !plan_step_ahead(prefetch->plan, prefetch->ahead, &next->step))
        return false;

    next->slot = (unsigned)__builtin_ctzll(free_slots);
    if (next->step.request.flags & RING_REQUEST_HAS_IDS)
        plan_write_ids(prefetch->plan, &next->step,
                       (int64_t *)(slots_memory(slots, next->slot) + slots->layout->ids_offset));
    if (prefetch->link->engine_copies)
        next->step.request.flags |= RING_REQUEST_COPY;
    if (slots->handoff)
        slots->handoff->ops->reuse(slots->handoff, next->slot);
    ring_submit(slots->ring, next->slot, next->step.request);
    prefetch->in_use |= slot_bit(next->slot);
    prefetch->count++;
    prefetch->ahead = (struct place){next->step.place.epoch, next->step.next_position};
    return true;
}

void prefetch_top_up(struct prefetch *prefetch)
{
    reclaim_abandoned(prefetch);
    unsigned before = prefetch->count;
    uint64_t released = find_released_slots(prefetch);
    while (request_one(prefetch, released))
        continue;
    prefetch->awaits_gpu &= prefetch->count < prefetch->depth;
    for (unsigned i = 0; prefetch->link->slots->handoff && i < before; i++)
        has_arrived(prefetch, queued(prefetch, i)->slot);
    if (prefetch->count == before)
        return;
    /* The bell costs more than all the rest of taking a batch, so spare it if the ring was full. */
    bool was_full = before > 0 && before + 1 == prefetch->count &&
                    ring_is_ready(ring_of(prefetch), queued(prefetch, before - 1)->slot);
    if (ring_must_wake_engine(ring_of(prefetch), !was_full))
        bell_ring(prefetch->link->bell);
}

static bool head_is_ready(struct prefetch *prefetch)
{
    return prefetch->count > 0 && has_arrived(prefetch, queued(prefetch, 0)->slot);
}

static void set_gpu_timer(const struct prefetch *prefetch)
{
    struct itimerspec once = {.it_value.tv_nsec = prefetch->awaits_gpu ? GPU_POLL_NS : 0};
    if (prefetch->gpu_timer >= 0)
        timerfd_settime(prefetch->gpu_timer, 0, &once, NULL);
}

static int fail_timed_out(const struct prefetch *prefetch, struct error *error)
{
    return fail(error, ETIMEDOUT, "no batch came within the timeout of %g s: %s",
                prefetch->timeout_seconds,
                prefetch->awaits_gpu && prefetch->count == 0
                    ? "the GPU has not finished the work queued on earlier ones"
                    : "the storage or the daemon is stuck (see feedctl health)");
}

static int sleep_until_ready(struct prefetch *prefetch, int wait_ms, struct error *error)
{
    struct link *link = prefetch->link;
    uint64_t began = now_ns();
    if (!prefetch->waiting_since_ns)
        prefetch->waiting_since_ns = prefetch->counted_until_ns = began;
    for (;;) {
        bool alive = bell_drain(link->bell);
        ring_client_will_sleep(ring_of(prefetch));
        prefetch_top_up(prefetch);
        if (head_is_ready(prefetch))
            return 0;
        bool uploading =
            prefetch->count > 0 && ring_is_ready(ring_of(prefetch), queued(prefetch, 0)->slot);
        if (link->loss.code || (!alive && !uploading))
            return link_explain_loss(link, error);
        if (prefetch->awaits_capture && prefetch->count == 0 && !prefetch->abandoned)
            return fail(error, EINVAL,
                        "no batch's memory can be reused while a CUDA graph is being captured: "
                        "take the batches before the capture begins");
        set_gpu_timer(prefetch);

        uint64_t now = now_ns();
        double left_ms = prefetch->timeout_seconds * 1e3 -
                         (double)(now - prefetch->waiting_since_ns) / NS_PER_MS;
        if (prefetch->timeout_seconds <= 0 || left_ms > MAX_POLL_MS)
            left_ms = MAX_POLL_MS;
        if (left_ms <= 0)
            return fail_timed_out(prefetch, error);
        if (wait_ms >= 0)
            left_ms = MIN(left_ms, wait_ms - (double)(now - began) / NS_PER_MS);
        if (left_ms <= 0)
            return fail(error, EAGAIN, "the next batch is not ready yet");
        struct pollfd sources[] = {{link->bell, POLLIN, 0}, {prefetch->gpu_timer, POLLIN, 0}};
        poll(sources, ARRAY_SIZE(sources), (int)left_ms + 1);
    }
}

/* A caller who polls between calls is waiting too, so that time counts. */
static int await_head(struct prefetch *prefetch, int wait_ms, struct error *error)
{
    int result = head_is_ready(prefetch) ? 0 : sleep_until_ready(prefetch, wait_ms, error);
    if (prefetch->waiting_since_ns) {
        uint64_t now = now_ns();
        prefetch->waited_ns += now - prefetch->counted_until_ns;
        prefetch->counted_until_ns = now;
        ring_set_counter(ring_of(prefetch), RING_WAIT_NS, prefetch->waited_ns);
    }
    if (result != -EAGAIN)
        prefetch->waiting_since_ns = 0;
    return result;
}

static bool was_cancelled(const struct feedd_batch *batch)
{
    return batch->report && batch->report->error && batch->report->error->code == ECANCELED;
}

int prefetch_await_front(struct prefetch *prefetch, int wait_ms, struct error *error)
{
    if (prefetch->front)
        return 0;
    if (prefetch->link->loss.code)
        return link_explain_loss(prefetch->link, error);
    if (await_head(prefetch, wait_ms, error) < 0)
        return error->code;

    struct slots *slots = prefetch->link->slots;
    const struct requested *head = queued(prefetch, 0);
    unsigned may_hold = slots->layout->slots - MIN(prefetch->depth, ENGINE_SLOTS);
    bool copy = (unsigned)__builtin_popcountll(slots->held) >= may_hold;
    struct feedd_batch *batch;
    if (batch_from_slot(slots, head->slot, &head->step, copy, &batch, error) < 0)
        return error->code;
    prefetch->copied += copy;
    prefetch->in_use &= ~slot_bit(head->slot);
    prefetch->head++;
    prefetch->count--;
    /* We did not withdraw it, so the engine is shutting the stream. */
    if (was_cancelled(batch)) {
        feedd_batch_release(batch);
        return link_explain_loss(prefetch->link, error);
    }
    prefetch->front = batch;
    prefetch_top_up(prefetch);
    leftovers_sweep(slots->handoff, prefetch->consumer_stream);
    return 0;
}

unsigned prefetch_count_ready(const struct prefetch *prefetch)
{
    unsigned ready = prefetch->front != NULL;
    for (uint64_t left = prefetch->in_use & ~prefetch->abandoned; left; left &= left - 1)
        ready += ring_is_ready(ring_of(prefetch), (unsigned)__builtin_ctzll(left));
    return ready;
}

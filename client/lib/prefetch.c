#include "client/lib/prefetch.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"

/* Slots that the caller may not hold, so that one can be filled while another is copied out. */
#define ENGINE_SLOTS 2

#define MAX_RETRIES 2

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

/* A CUDA failure in this process is fatal, since a new engine would not help. */
static bool check_gpu(struct prefetch *prefetch, int result, const struct error *error)
{
    if (result < 0 && prefetch->fatal_error.code == 0)
        prefetch->fatal_error = *error;
    return result >= 0;
}

/* The slots that neither the caller nor its GPU work is using. */
static uint64_t find_released_slots(struct prefetch *prefetch)
{
    struct slots *slots = prefetch->link->slots;
    struct handoff *handoff = slots->handoff;
    /* Read `held` before the fences, or a slot released in between would seem free too early. */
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

/* A retry waits for the cancelled batches to end, since they may have what it lacked. */
static unsigned allowed_depth(const struct prefetch *prefetch)
{
    unsigned depth = recovery_depth(prefetch->recovery);
    return prefetch->retries == 0 ? depth : prefetch->abandoned ? 0 : MIN(depth, 1);
}

static bool request_one(struct prefetch *prefetch, uint64_t released)
{
    struct slots *slots = prefetch->link->slots;
    uint64_t free_slots = released & ~prefetch->in_use;
    struct requested *next = queued(prefetch, prefetch->count);
    if (prefetch->count >= allowed_depth(prefetch) || !free_slots ||
        !plan_step_ahead(prefetch->plan, prefetch->ahead, &next->step))
        return false;

    next->slot = (unsigned)__builtin_ctzll(free_slots);
    if (next->step.request.flags & RING_REQUEST_HAS_IDS)
        plan_write_ids(prefetch->plan, &next->step,
                       (int64_t *)(slots_memory(slots, next->slot) + slots->layout->ids_offset));
    if (prefetch->link->engine_copies)
        next->step.request.flags |= RING_REQUEST_COPY;
    if (prefetch->unmixed)
        next->step.request.flags |= RING_REQUEST_UNMIXED;
    if (slots->handoff)
        slots->handoff->ops->reuse(slots->handoff, next->slot);
    ring_submit(slots->ring, next->slot, next->step.request);
    prefetch->in_use |= slot_bit(next->slot);
    prefetch->count++;
    prefetch->ahead = (struct place){next->step.place.epoch, next->step.next_position};
    return true;
}

/*
 * The doorbell costs more than the rest of taking a batch. So while half of the queue is ready, new
 * requests are left for the engine's next poll, or for one ring that announces them all.
 */
static void announce_requests(struct prefetch *prefetch)
{
    if (!prefetch->owes_doorbell || prefetch->count == 0)
        return;
    bool is_urgent =
        !ring_is_ready(ring_of(prefetch), queued(prefetch, (prefetch->count - 1) / 2)->slot);
    bool rings = ring_must_wake_engine(ring_of(prefetch), is_urgent);
    if (rings)
        doorbell_ring(prefetch->link->doorbell);
    prefetch->owes_doorbell = !rings && !is_urgent;
}

void prefetch_top_up(struct prefetch *prefetch)
{
    if (prefetch->link->state != LINK_UP)
        return;
    link_follow_gds(prefetch->link);
    reclaim_abandoned(prefetch);
    unsigned before = prefetch->count;
    uint64_t released = find_released_slots(prefetch);
    while (request_one(prefetch, released))
        continue;
    prefetch->awaits_gpu &= prefetch->count < prefetch->depth;
    for (unsigned i = 0; prefetch->link->slots->handoff && i < before; i++)
        has_arrived(prefetch, queued(prefetch, i)->slot);
    prefetch->owes_doorbell |= prefetch->count > before;
    announce_requests(prefetch);
}

static bool head_is_ready(struct prefetch *prefetch)
{
    return prefetch->count > 0 && has_arrived(prefetch, queued(prefetch, 0)->slot);
}

/* The forgotten requests are sent again to the next engine. */
static void forget_requests(struct prefetch *prefetch)
{
    if (prefetch->count > 0)
        prefetch->ahead = queued(prefetch, 0)->step.place;
    prefetch->count = 0;
    prefetch->in_use = prefetch->abandoned = 0;
    prefetch->awaits_gpu = prefetch->awaits_capture = false;
    prefetch->has_probed = prefetch->engine_froze = false;
}

static bool must_keep_ring(const struct prefetch *prefetch)
{
    struct handoff *handoff = prefetch->link->slots->handoff;
    return handoff && handoff->ops->is_capturing(handoff, prefetch->consumer_stream);
}

static int fail_capturing(struct error *error)
{
    return fail(error, EINVAL,
                "no batch's memory can be reused while a CUDA graph is being captured: take the "
                "batches before the capture begins");
}

int prefetch_hang_up(struct prefetch *prefetch, struct error *error)
{
    if (prefetch->link->slots && must_keep_ring(prefetch))
        return fail_capturing(error);
    link_drop(prefetch->link, prefetch->consumer_stream);
    forget_requests(prefetch);
    return 0;
}

/* Fails the batch with EIO, not as damaged: the crash may have come from a lack of memory. */
static int fail_front(struct prefetch *prefetch, const struct step *step, const struct note *guilty,
                      struct error *error)
{
    char text[sizeof(*guilty) + 256], printable[2 * sizeof(text)];
    snprintf(text, sizeof(text),
             "%s: %s%ssample %" PRIu64 " crashes the feedd engine, even when it is decoded alone: "
             "remove it, and please report this",
             guilty->path, guilty->label, *guilty->label ? ": " : "", guilty->sample);
    Wire__Error cause = WIRE__ERROR__INIT;
    cause.code = EIO;
    cause.text = text_escape(printable, sizeof(printable), text);
    cause.path = string_to_wire(guilty->path);
    if (!(prefetch->front = batch_new_failed(step, &cause)))
        return fail_no_memory(error);
    prefetch->ahead = (struct place){step->place.epoch, step->next_position};
    recovery_note_batch(prefetch->recovery);
    return 0;
}

/* `error` says why the engine ended the stream. Returns 0 if the loader can continue. */
static int handle_end(struct prefetch *prefetch, struct error *error)
{
    if (!recovery_can_mend(error->code)) {
        prefetch->fatal_error = *error;
        return error->code;
    }
    if (must_keep_ring(prefetch))
        return fail_capturing(error);
    /* A trial has one batch in flight, unless there has been a seek. */
    bool head_was_alone = prefetch->count == 1 && !prefetch->abandoned;
    struct step head = queued(prefetch, 0)->step;
    struct diagnosis last;
    int verdict = recovery_note_loss(prefetch->recovery, prefetch->consumer_stream, &last, error);
    forget_requests(prefetch);
    if (verdict > 0 && head_was_alone)
        return fail_front(prefetch, &head, &last.note, error);
    return MIN(verdict, 0);
}

/* True if the engine cancelled the batch as it shut down, or the stream must be opened again. */
static bool engine_gave_up(const struct feedd_batch *batch, struct link *link, struct error *error)
{
    const Wire__Error *cause = batch->report ? batch->report->error : NULL;
    if (cause && cause->code == ECANCELED)
        return link_explain_end(link, error) < 0;
    return cause &&
           (cause->code == ENOTRECOVERABLE || cause->code == EUCLEAN || cause->code == ENOLINK) &&
           error_from_wire(error, cause) < 0;
}

static int take_head(struct prefetch *prefetch, struct error *error)
{
    struct slots *slots = prefetch->link->slots;
    const struct requested *head = queued(prefetch, 0);
    unsigned may_hold = slots->layout->slots - MIN(prefetch->depth, ENGINE_SLOTS);
    bool copy = (unsigned)__builtin_popcountll(slots->held) >= may_hold;
    struct feedd_batch *batch;
    if (batch_from_slot(slots, head->slot, &head->step, copy ? SLOT_COPY : SLOT_HOLD, &batch,
                        error) < 0)
        return error->code;
    if (engine_gave_up(batch, prefetch->link, error)) {
        feedd_batch_release(batch);
        return handle_end(prefetch, error);
    }
    prefetch->copied += copy;
    prefetch->in_use &= ~slot_bit(head->slot);
    prefetch->head++;
    prefetch->count--;
    prefetch->front = batch;
    prefetch->engine_froze = false;
    if (batch_met_shortage(batch) && prefetch->retries < MAX_RETRIES) {
        prefetch->retries++;
        prefetch_restart(prefetch, batch->step.place);
    } else {
        prefetch->retries = 0;
        recovery_note_batch(prefetch->recovery);
    }
    prefetch_top_up(prefetch);
    leftovers_sweep(slots->handoff, prefetch->consumer_stream);
    return 0;
}

/*
 * How many batches to sleep for. To be woken for each small one would cost more than it does, so a
 * wait's first sleep is for most of those that are being filled.
 */
static unsigned count_awaited(const struct prefetch *prefetch)
{
    if (!prefetch->has_small_batches || prefetch->waiting_since_ns)
        return 1;
    return MAX((prefetch->count - prefetch_count_ready(prefetch)) * 3 / 4, 1);
}

/* Returns 0 if it made progress. Batches that a dead engine finished are still taken. */
static int try_head(struct prefetch *prefetch, struct error *error)
{
    struct link *link = prefetch->link;
    if (head_is_ready(prefetch))
        return take_head(prefetch, error);
    /* An engine that was killed while it waited on storage may never close its sockets. */
    if (prefetch->engine_froze || recovery_depth(prefetch->recovery) == 0)
        return prefetch_hang_up(prefetch, error);
    bool alive = doorbell_drain(link->doorbell);
    unsigned awaited = count_awaited(prefetch);
    prefetch->is_napping = awaited > 1;
    ring_client_will_sleep_for(ring_of(prefetch), awaited);
    prefetch_top_up(prefetch);
    if (head_is_ready(prefetch) || prefetch->fatal_error.code)
        return 0;
    bool uploading =
        prefetch->count > 0 && ring_is_ready(ring_of(prefetch), queued(prefetch, 0)->slot);
    if (!alive && !uploading) {
        link_explain_end(link, error);
        return handle_end(prefetch, error);
    }
    if (prefetch->awaits_capture && prefetch->count == 0 && !prefetch->abandoned)
        return fail_capturing(error);
    return fail(error, EAGAIN, "the next batch");
}

static int reopen(struct prefetch *prefetch, struct error *error)
{
    int result = recovery_advance(prefetch->recovery, prefetch->consumer_stream, error);
    if (result < 0 && result != -EAGAIN)
        return error_prefix(error, "cannot reopen the stream");
    return result;
}

int prefetch_try_front(struct prefetch *prefetch, struct error *error)
{
    int result = 0;
    while (result == 0 && !prefetch->front) {
        if (prefetch->fatal_error.code) {
            *error = prefetch->fatal_error;
            return error->code;
        }
        result =
            prefetch->link->state == LINK_UP ? try_head(prefetch, error) : reopen(prefetch, error);
    }
    return result;
}

static bool is_at_or_after(struct place place, struct place from)
{
    return place.epoch == from.epoch && place.position >= from.position;
}

int prefetch_view(struct prefetch *prefetch, struct place from, struct feedd_batch **view,
                  struct error *error)
{
    struct feedd_batch *batch = prefetch->front;
    if (batch && is_at_or_after(batch->step.place, from) && !batch_has_failed(batch)) {
        feedd_batch_retain(*view = batch);
        return 1;
    }
    for (unsigned i = 0; i < prefetch->count; i++) {
        const struct requested *next = queued(prefetch, i);
        if (!is_at_or_after(next->step.place, from))
            continue;
        if (!ring_is_ready(ring_of(prefetch), next->slot))
            break;
        if (batch_from_slot(prefetch->link->slots, next->slot, &next->step, SLOT_VIEW, &batch,
                            error) < 0)
            return error->code;
        if (!batch_has_failed(batch)) {
            *view = batch;
            return 1;
        }
        feedd_batch_release(batch);
    }
    return 0;
}

unsigned prefetch_count_ready(const struct prefetch *prefetch)
{
    unsigned ready = prefetch->front != NULL;
    for (uint64_t left = prefetch->in_use & ~prefetch->abandoned; left; left &= left - 1)
        ready += ring_is_ready(ring_of(prefetch), (unsigned)__builtin_ctzll(left));
    return ready;
}

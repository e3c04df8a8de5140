#include "engine/stream.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/util.h"
#include "engine/device/gds_route.h"
#include "engine/fetch_ahead.h"
#include "engine/layout.h"
#include "engine/mapping.h"
#include "engine/mixing.h"
#include "engine/pipeline_open.h"
#include "engine/workers/run.h"

/* Polling saves the trainer a system call, which stops mattering once steps take this long. */
#define POLL_TIMEOUT_NS (500 * NS_PER_MS)
#define MIN_POLL_NS NS_PER_MS
#define MAX_POLL_NS (100 * NS_PER_MS)

/* A row's assumed cost until a batch has been timed: about that of an ImageNet JPEG. */
#define FIRST_ROW_NS NS_PER_MS

/* Neighbouring rows that are claimed together in an unshuffled order. */
#define SEQUENTIAL_RUN 16

struct stream {
    atomic_uint references; /* the owner's, one for each thread of its own, and each busy batch's */
    atomic_uint ring_users; /* the owner and the copier */
    atomic_uint busy_batches;
    struct pipeline *pipeline;
    struct run_plan *run_plan;
    struct fetch_ahead *fetch_ahead; /* NULL unless objects are kept on disk */
    struct mapping *mapping;
    struct ring *ring;
    int doorbell;
    _Atomic(struct copier *) copier;
    struct gds_route *gds; /* NULL unless it was asked for; set before the copier */
    atomic_bool closed, orphaned;
    _Atomic(const char *) breakage;
    struct page_cache_hint page_cache_hint;
    struct spill_budget spill;
    _Atomic uint64_t row_ns, busy_step_ns; /* running means; see struct need */

    /* For the one thread that is claiming. */
    uint32_t requests_taken;
    STAILQ_HEAD(, batch) unclaimed;

    /* For the event loop. */
    uint32_t requests_seen;
    uint64_t doorbells_heard;
    uint64_t seen_ns, step_ns; /* when requests_seen last changed, and the gap before */
    uint64_t seen_wait_ns;     /* the trainer's total wait at seen_ns */

    struct meter meter;
    _Atomic uint64_t progress_ns; /* when a row was last settled, or work began */

    struct batch batches[RING_MAX_SLOTS];
};

/* A forked child of the client maps the ring too, and would pin all of it. */
static void discard_unheld_slots(struct stream *stream)
{
    const struct slot_layout *layout = &stream->pipeline->layout;
    for (unsigned slot = 0; slot < layout->slots; slot++) {
        if (!ring_is_held(stream->ring, slot))
            madvise(stream->batches[slot].slot, layout->slot_size, MADV_REMOVE);
    }
}

static void stream_release(struct stream *stream)
{
    if (atomic_fetch_sub(&stream->references, 1) > 1)
        return;
    copier_free(stream->copier);
    gds_route_free(stream->gds);
    mapping_free(stream->mapping);
    run_plan_free(stream->run_plan);
    fetch_ahead_free(stream->fetch_ahead);
    pipeline_free(stream->pipeline);
    close_fd(&stream->doorbell);
    close_fd(&stream->spill.wake_fd);
    free(stream);
}

/* Unmaps the ring without waiting for rows in progress, since a hung read would pin it for ever. */
static void leave_ring(struct stream *stream)
{
    if (atomic_fetch_sub(&stream->ring_users, 1) == 1) {
        if (stream->orphaned)
            discard_unheld_slots(stream);
        mapping_detach(stream->mapping);
    }
    stream_release(stream);
}

static int attach(struct stream *stream, int ring_fd, int *client_doorbell, struct error *error)
{
    const struct slot_layout *layout = &stream->pipeline->layout;
    if (mapping_new(ring_fd, layout_ring_size(layout), &stream->mapping, error) < 0 ||
        run_plan_new(stream->pipeline, &stream->run_plan, error) < 0)
        return error->code;
    uint8_t *base = mapping_base(stream->mapping);
    stream->ring = (struct ring *)base;
    for (unsigned slot = 0; slot < layout->slots; slot++) {
        uint8_t *memory = base + layout->first_slot + slot * layout->slot_size;
        stream->batches[slot] = (struct batch){
            .stream = stream,
            .pipeline = stream->pipeline,
            .run_plan = stream->run_plan,
            .ring = stream->ring,
            .stream_closed = &stream->closed,
            .slot = memory,
            .pool = {.memory = memory + layout->pool_offset,
                     .capacity = layout->pool_size,
                     .spill_fd = stream->pipeline->spill_fd,
                     .spill_start = slot * RING_SPILL_SPAN,
                     .budget = &stream->spill},
            .report.lock = PTHREAD_MUTEX_INITIALIZER,
        };
    }
    ring_engine_will_sleep(stream->ring);
    if (stream->pipeline->reads_direct)
        page_cache_hint_stay_cold(&stream->page_cache_hint, UINT64_MAX);

    if (layout->pool_size && (stream->spill.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail(error, errno, "cannot create an eventfd: %m");
    int doorbells[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, doorbells) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    stream->doorbell = doorbells[0];
    *client_doorbell = doorbells[1];
    return 0;
}

static void on_fetching_finished(void *stream)
{
    stream_release(stream);
}

static void start_fetching_ahead(struct stream *stream)
{
    stream->references++;
    stream->fetch_ahead = fetch_ahead_start(stream->pipeline, on_fetching_finished, stream);
    if (!stream->fetch_ahead)
        stream->references--;
}

int stream_new(struct pipeline *pipeline, int ring_fd, struct stream **created,
               int *client_doorbell, struct error *error)
{
    struct stream *stream = malloc(sizeof(*stream));
    if (!stream) {
        pipeline_free(pipeline);
        return fail_no_memory(error);
    }
    *stream = (struct stream){
        .references = 1,
        .ring_users = 1,
        .pipeline = pipeline,
        .doorbell = -1,
        .spill = SPILL_BUDGET_INIT,
        .row_ns = FIRST_ROW_NS,
        .unclaimed = STAILQ_HEAD_INITIALIZER(stream->unclaimed),
    };
    meter_init(&stream->meter);
    int result = attach(stream, ring_fd, client_doorbell, error);
    if (result < 0) {
        stream_release(stream);
        return result;
    }
    if (pipeline->object_mirror)
        start_fetching_ahead(stream);
    *created = stream;
    return 0;
}

static struct copy copy_of(const struct stream *stream, unsigned slot, uint64_t size)
{
    return (struct copy){.host = stream->batches[slot].slot,
                         .device_offset = slot * stream->pipeline->layout.payload_size,
                         .size = size};
}

static void on_copier_finished(void *stream)
{
    leave_ring(stream);
}

int stream_start_copier(struct stream *stream, struct import_request *import, bool try_gds,
                        int lease, struct copier **copier, struct error *error)
{
    const struct slot_layout *layout = &stream->pipeline->layout;
    import->host = stream->batches[0].slot;
    import->host_size = layout->slots * layout->slot_size;
    if (try_gds && !(stream->gds = gds_route_new(stream->pipeline, stream->ring))) {
        close_fd(&lease);
        return fail_no_memory(error);
    }
    struct copier_request request = {*import, copy_of(stream, layout->slots - 1, RING_PATTERN_SIZE),
                                     stream->gds, on_copier_finished, stream};
    stream->references++;
    stream->ring_users++;
    if (copier_start(&request, lease, copier, error) < 0) {
        stream->ring_users--;
        stream->references--;
        return error->code;
    }
    stream->copier = *copier;
    return 0;
}

void stream_orphan(struct stream *stream)
{
    stream->orphaned = true;
}

int stream_doorbell(const struct stream *stream)
{
    return stream->doorbell;
}

struct spill_budget *stream_spill_budget(struct stream *stream)
{
    return stream->spill.wake_fd >= 0 ? &stream->spill : NULL;
}

/* The client copies a batch's spilled rows before it marks the slot held or free. */
static bool is_taken(struct ragged_pool *pool)
{
    struct batch *batch = CONTAINER_OF(pool, struct batch, pool);
    return !batch->busy && ring_is_taken(batch->ring, (unsigned)(batch - batch->stream->batches));
}

void stream_free_taken_spills(struct stream *stream)
{
    for (unsigned slot = 0; slot < stream->pipeline->layout.slots; slot++)
        ragged_pool_free_spill(&stream->batches[slot].pool, is_taken);
}

const struct ring *stream_ring(const struct stream *stream)
{
    return stream->ring;
}

bool stream_is_behind(const struct stream *stream)
{
    unsigned slots = stream->pipeline->layout.slots;
    return 2 * ring_count_slots(stream->ring, slots, RING_SLOT_FILLING) >= slots - 1;
}

/* Times a step without the trainer's waits, or a starved trainer would seem to be in no hurry. */
static void time_trainer(struct stream *stream, uint64_t elapsed_ns, uint32_t requests)
{
    uint64_t wait_ns = stream->ring->tally.ns[TALLY_WAIT];
    uint64_t busy_ns = elapsed_ns - MIN(elapsed_ns, wait_ns - stream->seen_wait_ns);
    stream->seen_wait_ns = wait_ns;
    if (stream->seen_ns)
        stream->busy_step_ns = (3 * stream->busy_step_ns + busy_ns / requests) / 4;
}

bool stream_poll(struct stream *stream, bool rung, uint64_t *again_ns)
{
    if (rung)
        ring_set_counter(stream->ring, RING_DOORBELLS_HEARD, ++stream->doorbells_heard);
    uint64_t now = now_ns(), quiet_ns = now - stream->seen_ns;
    bool polling = quiet_ns < POLL_TIMEOUT_NS;
    uint32_t requests = ring_set_polling(stream->ring, polling);
    bool news = requests != stream->requests_seen;
    if (news) {
        time_trainer(stream, quiet_ns, requests - stream->requests_seen);
        stream->requests_seen = requests;
        stream->seen_ns = now;
        stream->step_ns = quiet_ns;
    }
    /* Poll three times in each of the trainer's steps, and less often while it is quiet. */
    uint64_t interval = MAX(stream->step_ns, quiet_ns) / 3;
    *again_ns = polling ? MIN(MAX(interval, MIN_POLL_NS), MAX_POLL_NS) : 0;
    return news;
}

const char *stream_breakage(const struct stream *stream)
{
    return mapping_is_broken(stream->mapping) ? "its ring was truncated" : stream->breakage;
}

/* Shutting the doorbell down wakes both the client and our event loop. */
static void stream_break(struct stream *stream, const char *how)
{
    stream->breakage = how;
    shutdown(stream->doorbell, SHUT_RDWR);
}

static bool take_request(struct stream *stream)
{
    unsigned slot = 0;
    struct ring_request request;
    int taken = ring_take_request(stream->ring, &stream->requests_taken,
                                  stream->pipeline->layout.slots, &slot, &request);
    if (taken == 0 && !stream_breakage(stream))
        return false;
    struct batch *batch = taken > 0 ? &stream->batches[slot] : NULL;
    uint32_t allowed_flags =
        RING_REQUEST_HAS_IDS | RING_REQUEST_UNMIXED | (stream->copier ? RING_REQUEST_COPY : 0);
    if (!batch || stream_breakage(stream) || batch->busy || request.rows < 1 ||
        request.rows > stream->pipeline->batch_size || request.flags & ~allowed_flags) {
        stream_break(stream, "its ring holds a request that makes no sense");
        return false;
    }

    stream->references++;
    batch->requested_ns = now_ns();
    if (stream->busy_batches++ == 0)
        stream->progress_ns = batch->requested_ns;
    batch->busy = true;
    batch->request = request;
    batch->gds_fields = request.flags & RING_REQUEST_COPY ? gds_route_fields(stream->gds) : 0;
    ragged_pool_reset(&batch->pool);
    batch->claimed_rows = 0;
    batch->unsettled_rows = request.rows;
    STAILQ_INSERT_TAIL(&stream->unclaimed, batch, link);
    fetch_ahead_note(stream->fetch_ahead, &request);
    return true;
}

static struct claim claim_rows(struct stream *stream, uint32_t max_rows)
{
    struct batch *batch = STAILQ_FIRST(&stream->unclaimed);
    struct claim claim = {batch, batch->claimed_rows,
                          .rows = MIN(max_rows, batch->request.rows - batch->claimed_rows)};
    if (batch->claimed_rows == 0)
        batch->begun_ns = now_ns();
    batch->claimed_rows += claim.rows;
    if (batch->claimed_rows == batch->request.rows)
        STAILQ_REMOVE_HEAD(&stream->unclaimed, link);
    return claim;
}

static void drop_first_batch(struct stream *stream)
{
    struct claim rest = claim_rows(stream, UINT32_MAX);
    batch_settle(rest.batch, rest.rows, &(struct work){0});
}

bool stream_need(struct stream *stream, struct need *need)
{
    /* Bounded, or a client could keep us here with requests that are stale on arrival. */
    for (unsigned dropped = 0; dropped <= RING_MAX_SLOTS; dropped++) {
        if (STAILQ_EMPTY(&stream->unclaimed) && !take_request(stream)) {
            ring_engine_will_sleep(stream->ring);
            if (!take_request(stream))
                return false;
        }
        if (dropped == RING_MAX_SLOTS || batch_is_wanted(STAILQ_FIRST(&stream->unclaimed)))
            break;
        drop_first_batch(stream);
    }
    unsigned ready =
        ring_count_slots(stream->ring, stream->pipeline->layout.slots, RING_SLOT_READY);
    *need = (struct need){ready + stream->busy_batches - 1, stream->busy_step_ns};
    return true;
}

/* 0 if the next row's neighbours in the batch are not its neighbours in storage. */
static uint32_t rest_of_run(const struct batch *batch)
{
    uint32_t run = batch->pipeline->shuffle_block ?: SEQUENTIAL_RUN;
    if (run == 1 || batch->request.stride != 1 || batch->request.flags & RING_REQUEST_HAS_IDS)
        return 0;
    return MIN(run - (batch->request.position + batch->claimed_rows) % run, CLAIM_MAX_ROWS);
}

struct claim stream_claim(struct stream *stream, uint32_t max_rows)
{
    bool is_cold = page_cache_hint_is_cold(&stream->page_cache_hint);
    if (is_cold)
        return claim_rows(stream, rest_of_run(STAILQ_FIRST(&stream->unclaimed)) ?: max_rows);
    uint32_t run_rows = stream->run_plan ? run_plan_next_rows(stream->run_plan) : 0;
    struct claim claim = claim_rows(stream, run_rows ?: max_rows);
    claim.is_run = run_rows > 0;
    return claim;
}

uint64_t stream_row_ns(const struct stream *stream)
{
    return stream->row_ns;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    stream->closed = true;
    spill_budget_close(&stream->spill);
    fetch_ahead_stop(stream->fetch_ahead);
    shutdown(stream->doorbell, SHUT_RDWR);
    while (!STAILQ_EMPTY(&stream->unclaimed))
        drop_first_batch(stream);
    if (stream->copier)
        copier_stop(stream->copier);
    leave_ring(stream);
}

struct page_cache_hint *stream_page_cache_hint(struct stream *stream)
{
    return &stream->page_cache_hint;
}

struct meter *stream_meter(struct stream *stream)
{
    return &stream->meter;
}

static void add_to_totals(struct stream *stream, struct batch *batch)
{
    struct finished_batch finished = {
        .requested_ns = batch->requested_ns,
        .begun_ns = batch->begun_ns,
        .filled_ns = batch->filled_ns,
        .epoch = batch->request.epoch,
        .position = batch->request.position,
        .slot = (uint32_t)(batch - stream->batches),
        .rows = batch->request.rows,
        .skipped = batch->report.skipped_count,
        .bytes_copied = batch->copy.size,
        .bytes_read_gds = batch->copy.bytes_read_gds,
        .copy_ns = batch->copy.spent_ns,
        .work = work_collect(&batch->work),
    };
    batch->copy = (struct copy){0};
    meter_add(&stream->meter, &finished, stream->ring);
    if (finished.work.samples > 0)
        stream->row_ns =
            (stream->row_ns + work_worker_ns(&finished.work) / finished.work.samples) / 2;
}

static void hand_over(struct batch *batch)
{
    struct stream *stream = batch->stream;
    const struct slot_layout *layout = &stream->pipeline->layout;
    add_to_totals(stream, batch);
    size_t report_size =
        report_pack(&batch->report, batch->slot + layout->report_offset, layout->report_capacity);
    report_clear(&batch->report);
    activity_log_put_back(stream->pipeline->activity_log, TAKE(batch->copy_note));

    /* Clear `busy` first, since the client may request this slot again as soon as it is ready. */
    batch->busy = false;
    stream->busy_batches--;
    if (ring_complete(stream->ring, (unsigned)(batch - stream->batches), (uint32_t)report_size))
        doorbell_ring(stream->doorbell);
    if (mapping_is_broken(stream->mapping))
        stream_break(stream, NULL);
    stream_release(stream);
}

static void on_copied(struct copy *copy, const struct error *error)
{
    struct batch *batch = CONTAINER_OF(copy, struct batch, copy);
    if (error)
        report_fatal(&batch->report, 0, NULL, error);
    hand_over(batch);
}

static int copy_with_records(struct copy *copy, struct import *import, struct error *error)
{
    struct batch *batch = CONTAINER_OF(copy, struct batch, copy);
    return gds_route_deliver(batch->stream->gds, batch, import, error);
}

static void join_rows(struct batch *batch)
{
    const struct field *fields = batch->pipeline->fields;
    for (const struct field *field = fields; field < fields + batch->pipeline->field_count;
         field++) {
        if (!field->type->join)
            continue;
        uint64_t count = field->type->join(field, batch->slot, batch->request.rows);
        memcpy(batch->slot + field->count_offset, &count, sizeof(count));
    }
}

static void collate(struct batch *batch)
{
    if (batch->pipeline->mixer)
        mixing_run(batch->pipeline, &batch->request, batch->slot);
    join_rows(batch);
    work_share(&batch->work, &(struct work){.collate_ns = now_ns() - batch->filled_ns});
}

/* Called when the batch's last row is settled. */
static void finish(struct batch *batch)
{
    struct stream *stream = batch->stream;
    bool whole = batch_is_wanted(batch);
    batch->filled_ns = now_ns();
    if (whole && !batch->report.fatal.code)
        collate(batch);
    if (whole && batch->request.flags & RING_REQUEST_COPY) {
        batch->copy = copy_of(stream, (unsigned)(batch - stream->batches),
                              stream->pipeline->layout.payload_size);
        batch->copy.run = batch->gds_fields && !batch->report.fatal.code ? copy_with_records : NULL;
        batch->copy.done = on_copied;
        batch->copy_note = activity_log_take(stream->pipeline->activity_log);
        /* Only plain copies are noted here, or one queued behind a hung read would be blamed. */
        if (!batch->copy.run)
            note_write(batch->copy_note, NOTE_COPYING, 0, "", "");
        if (copier_submit(stream->copier, &batch->copy))
            return;
        whole = false;
    }
    if (!whole) {
        struct error error;
        error_format(&error, -ECANCELED, "the daemon closed the stream");
        report_fatal(&batch->report, 0, NULL, &error);
    }
    hand_over(batch);
}

void batch_settle(struct batch *batch, uint32_t rows, const struct work *work)
{
    work_share(&batch->work, work);
    atomic_store_explicit(&batch->stream->progress_ns, now_ns(), memory_order_relaxed);
    /* Releases these rows; the last to arrive acquires them all. */
    if (atomic_fetch_sub(&batch->unsettled_rows, rows) == rows)
        finish(batch);
}

void stream_describe(struct stream *stream, uint64_t trace_since_ns, struct stream_report *report,
                     Wire__StreamStatus *status)
{
    const struct slot_layout *layout = &stream->pipeline->layout;
    status->ring_bytes = layout_ring_size(layout);
    status->mapped_bytes = run_plan_mapped_bytes(stream->run_plan);
    status->slots = layout->slots;
    status->slots_filling = ring_count_slots(stream->ring, layout->slots, RING_SLOT_FILLING);
    status->slots_ready = ring_count_slots(stream->ring, layout->slots, RING_SLOT_READY);
    status->slots_held = ring_count_slots(stream->ring, layout->slots, RING_SLOT_HELD);
    status->direct_io = stream->pipeline->reads_direct;
    if (stream->gds)
        gds_route_describe(stream->gds, status);
    status->setup = setup_describe(stream->pipeline, &report->setup);
    meter_describe(&stream->meter, stream->pipeline, stream->ring, trace_since_ns, &report->meter,
                   status);
    uint64_t progress_ns = stream->progress_ns, now = now_ns();
    if (stream->busy_batches > 0)
        status->no_progress_seconds = (double)(now - progress_ns) / NS_PER_S;
}

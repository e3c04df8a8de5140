#include "engine/stats/meter.h"

#include "field/image.h"

struct stream_trace {
    Wire__StepTrace steps[TALLY_RECENT_STEPS], *step_pointers[TALLY_RECENT_STEPS];
    Wire__BatchTrace batches[METER_RECENT_BATCHES], *batch_pointers[METER_RECENT_BATCHES];
};

void meter_init(struct meter *meter)
{
    meter->began_ns = now_ns();
    rate_init(&meter->rate, meter->began_ns, 0);
    meter->outliers = (struct outliers)OUTLIERS_INIT;
    pthread_mutex_init(&meter->lock, NULL);
}

static void tell_client(const struct meter *meter, struct ring *ring)
{
    const struct work *totals = &meter->totals;
    const struct {
        enum ring_counter counter;
        uint64_t value;
    } counters[] = {
        {RING_BYTES_COPIED, meter->bytes_copied},
        {RING_BYTES_READ_GDS, meter->bytes_read_gds},
        {RING_COPY_NS, meter->copy_ns},
        {RING_SAMPLES, totals->samples},
        {RING_BYTES_READ, totals->bytes_read},
        {RING_READS, totals->reads},
        {RING_BYTES_READ_STAGED, totals->bytes_read_staged},
        {RING_CACHE_HITS, totals->cache_hits},
        {RING_READ_NS, totals->read_ns},
        {RING_CACHED_READ_NS, totals->cached_read_ns},
        {RING_DECODE_NS, totals->decode_ns},
        {RING_TRANSFORM_NS, totals->transform_ns},
        {RING_COLLATE_NS, totals->collate_ns},
    };
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        ring_set_counter(ring, counters[i].counter, counters[i].value);
}

void meter_add(struct meter *meter, const struct finished_batch *batch, struct ring *ring)
{
    pthread_mutex_lock(&meter->lock);
    /* Read the time under the lock, so that batches are recorded in time order. */
    uint64_t now = now_ns();
    rate_note(&meter->rate, now, meter->totals.samples);
    for (unsigned i = 0; i < WORK_COUNTS; i++)
        meter->totals.counts[i] += batch->work.counts[i];
    meter->skipped += batch->skipped;
    meter->bytes_copied += batch->bytes_copied;
    meter->bytes_read_gds += batch->bytes_read_gds;
    meter->copy_ns += batch->copy_ns;
    struct finished_batch *kept = &meter->recent[meter->batches++ % METER_RECENT_BATCHES];
    *kept = *batch;
    kept->ready_ns = now;
    outliers_note_batch(&meter->outliers, &batch->work);
    tell_client(meter, ring);
    pthread_mutex_unlock(&meter->lock);
}

static double to_seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

/* The lock must be held. */
static void describe_totals(struct meter *meter, Wire__StreamStatus *status)
{
    uint64_t now = now_ns();
    const struct work *totals = &meter->totals;
    status->seconds = to_seconds(now - meter->began_ns);
    status->samples = totals->samples;
    status->samples_per_second = rate_per_second(&meter->rate, now, totals->samples);
    status->skipped = meter->skipped;
    status->cache_hits = totals->cache_hits;
    status->reads = totals->reads;
    status->bytes_read = totals->bytes_read;
    status->bytes_read_staged = totals->bytes_read_staged;
    status->storage_reads = totals->storage_reads;
    status->storage_bytes = totals->storage_bytes;
    status->storage_seconds = to_seconds(totals->storage_ns);
    status->read_seconds = to_seconds(totals->read_ns);
    status->cached_read_seconds = to_seconds(totals->cached_read_ns);
    status->decode_seconds = to_seconds(totals->decode_ns);
    status->transform_seconds = to_seconds(totals->transform_ns);
    status->collate_seconds = to_seconds(totals->collate_ns);
    status->slow_samples = totals->slow_samples;
    status->slow_seconds = to_seconds(totals->slow_ns);
    status->bytes_copied = meter->bytes_copied;
    status->bytes_read_gds = meter->bytes_read_gds;
    status->copy_seconds = to_seconds(meter->copy_ns);
}

static void trace_batch(const struct finished_batch *batch, Wire__BatchTrace *trace)
{
    wire__batch_trace__init(trace);
    trace->requested_ns = batch->requested_ns;
    trace->begun_ns = batch->begun_ns;
    trace->filled_ns = batch->filled_ns;
    trace->ready_ns = batch->ready_ns;
    trace->slot = batch->slot;
    trace->rows = batch->rows;
    trace->epoch = batch->epoch;
    trace->position = batch->position;
    trace->read_ns = batch->work.read_ns;
    trace->decode_ns = batch->work.decode_ns;
    trace->transform_ns = batch->work.transform_ns;
    trace->collate_ns = batch->work.collate_ns;
    trace->copy_ns = batch->copy_ns;
}

/* The lock must be held. */
static void describe_trace(const struct meter *meter, const struct ring *ring, uint64_t since_ns,
                           struct stream_trace *trace, Wire__StreamStatus *status)
{
    status->steps = trace->step_pointers;
    status->n_steps = tally_trace(&ring->tally, since_ns, trace->steps);
    for (size_t i = 0; i < status->n_steps; i++)
        status->steps[i] = &trace->steps[i];
    status->batches = trace->batch_pointers;
    uint64_t first = meter->batches - MIN(meter->batches, METER_RECENT_BATCHES);
    for (uint64_t number = first; number < meter->batches; number++) {
        const struct finished_batch *batch = &meter->recent[number % METER_RECENT_BATCHES];
        if (batch->ready_ns <= since_ns)
            continue;
        Wire__BatchTrace *traced = &trace->batches[status->n_batches];
        trace_batch(batch, traced);
        traced->number = number;
        status->batches[status->n_batches++] = traced;
    }
}

void meter_describe(struct meter *meter, const struct pipeline *pipeline, const struct ring *ring,
                    uint64_t trace_since_ns, struct meter_report *report,
                    Wire__StreamStatus *status)
{
    status->trainer = tally_report(&ring->tally, &report->trainer);
    outliers_describe(&meter->outliers, pipeline->source, &report->outliers, status);
    report->trace = trace_since_ns ? malloc(sizeof(*report->trace)) : NULL;
    pthread_mutex_lock(&meter->lock);
    describe_totals(meter, status);
    if (report->trace)
        describe_trace(meter, ring, trace_since_ns, report->trace, status);
    pthread_mutex_unlock(&meter->lock);
}

void meter_report_cleanup(struct meter_report *report)
{
    free(report->trace);
}

static void describe_image(const struct field *image, struct setup_report *report)
{
    Wire__StreamSetup *setup = &report->message;
    struct normalization applied = image_field_normalization(image);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        report->gain[channel] = applied.gain[channel];
        report->bias[channel] = applied.bias[channel];
    }
    setup->n_gain = setup->n_bias = IMAGE_CHANNELS;
    setup->gain = report->gain;
    setup->bias = report->bias;
    setup->augments = image_field_is_random(image);
}

Wire__StreamSetup *setup_describe(const struct pipeline *pipeline, struct setup_report *report)
{
    Wire__StreamSetup *setup = &report->message;
    wire__stream_setup__init(setup);
    setup->dataset_samples = pipeline->source->samples;
    setup->dataset_bytes = pipeline->source->bytes;
    setup->format = (char *)pipeline->source->format->name;
    setup->batch_bytes = pipeline->layout.payload_size;
    setup->prefetch = pipeline->layout.slots - RING_HELD_SLOTS;
    setup->shuffle_block = pipeline->shuffle_block;
    setup->cache = !pipeline->cache_table ? "" : pipeline->caches_pixels ? "decoded" : "encoded";
    setup->has_baseline = pipeline->baseline.is_set;
    setup->staged = pipeline->store->makes_local_copies;
    for (unsigned i = 0; i < pipeline->field_count && !setup->gain; i++) {
        if (pipeline->fields[i].type == &image_field)
            describe_image(&pipeline->fields[i], report);
    }
    return setup;
}

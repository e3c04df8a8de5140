#include "engine/measure.h"

#include "common/text.h"
#include "common/util.h"
#include "engine/workers/sample.h"
#include "order/draw.h"

/* How far to look for a sound sample to take shapes from. */
#define MAX_MEASURED_SAMPLES 1000

/* How much to read to learn the sizes of ragged rows. */
#define RAGGED_SAMPLES 16
#define RAGGED_BYTES (32 * MIB)

#define MIN_RAGGED_ROW 256
#define MAX_RAGGED_BATCH (256 * MIB)

static int gather_blocking(struct sample *sample, const struct pipeline *pipeline, unsigned index,
                           struct error *error)
{
    struct read_request read;
    int result;
    while ((result = sample_gather(sample, pipeline, index, index + 1, &read, error)) == -EAGAIN) {
        read.data = sample_read_buffer(sample);
        if (!read.data)
            return fail_no_memory(error);
        if (store_read(&read) == 0)
            continue;
        fetch_drop_chunk(&sample->fetch);
        if (!sample_accept_new_size(sample, &read))
            return error->code;
    }
    return result;
}

static int measure_on(const struct pipeline *pipeline, struct field *field,
                      struct field_worker *worker, uint64_t id, struct error *error)
{
    unsigned index = (unsigned)(field - pipeline->fields);
    struct sample sample = {.id = id};
    int result = gather_blocking(&sample, pipeline, index, error);
    if (result == 0) {
        struct field_input input = {&sample.values[index],
                                    .key = {.seed = pipeline->seed, .position = id}, .id = id};
        if ((result = field->type->measure(field, worker, &input, error)) < 0)
            field_blame(field, error);
    }
    struct sample_name name = {0};
    if (result < 0)
        sample_blame(&sample, pipeline, name.path, error);
    sample_reset(&sample, pipeline);
    if (result < 0)
        return error_prefix(error, "%s", name.path);
    pipeline->source->format->describe(pipeline->source, id, &name);
    field->measured_on = text_format("%s%s%s", name.label, *name.label ? " of " : "", name.path);
    return field->measured_on ? 0 : fail_no_memory(error);
}

/* Skips damaged samples, so that each is reported at its own batch. */
static int measure_shape(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    AUTO(field_worker) struct field_worker worker;
    if (field_worker_init(&worker, NULL) < 0)
        return fail_no_memory(error);
    int result = measure_on(pipeline, field, &worker, 0, error);
    uint64_t end = MIN(pipeline->source->samples, MAX_MEASURED_SAMPLES);
    for (uint64_t id = 1; result == -EBADMSG && id < end; id++) {
        struct error later;
        result = measure_on(pipeline, field, &worker, id, &later);
        if (result < 0 && result != -EBADMSG)
            *error = later;
    }
    return result;
}

/* Only a guess is needed: rows that do not fit are spilled, and errors show at their batches. */
static int measure_ragged(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    unsigned index = (unsigned)(field - pipeline->fields);
    uint64_t samples = pipeline->source->samples, rows = pipeline->batch_size;
    uint64_t total = 0, largest = 0, count = 0;
    for (uint64_t i = 0; i < MIN(samples, RAGGED_SAMPLES) && total < RAGGED_BYTES; i++) {
        struct sample sample = {.id = samples <= RAGGED_SAMPLES ? i : mix64(i) % samples};
        int result = gather_blocking(&sample, pipeline, index, error);
        if (result == 0) {
            total += sample.values[index].size;
            largest = MAX(largest, sample.values[index].size);
            count++;
        }
        sample_reset(&sample, pipeline);
        if (result == -EUCLEAN) /* the next open would guess otherwise */
            return result;
    }
    uint64_t room = 2 * (div_round_up(total, MAX(count, 1)) + div_round_up(largest, rows));
    field->shape[0] = (int64_t)MIN(room + MIN_RAGGED_ROW, MAX_RAGGED_BATCH / rows);
    return 0;
}

int measure_field(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    if (field->ragged && measure_ragged(pipeline, field, error) < 0)
        return error->code;
    return field->needs_measuring ? measure_shape(pipeline, field, error) : 0;
}

#include "client/lib/batch.h"

#include <string.h>

#include "client/lib/boundary.h"
#include "common/dtype.h"
#include "common/util.h"

#define COPY_ALIGNMENT 256

static struct feedd_tensor tensor_of(enum dtype dtype, void *data)
{
    static const uint8_t codes[] = {
        [DTYPE_UINT8] = FEEDD_UINT,      [DTYPE_INT64] = FEEDD_INT,
        [DTYPE_FLOAT32] = FEEDD_FLOAT,   [DTYPE_FLOAT16] = FEEDD_FLOAT,
        [DTYPE_BFLOAT16] = FEEDD_BFLOAT, [DTYPE_BOOL] = FEEDD_BOOL,
    };
    return (struct feedd_tensor){
        .data = data,
        .device.type = FEEDD_DEVICE_CPU,
        .dtype = {codes[dtype], (uint8_t)(8 * dtype_size(dtype)), 1},
    };
}

static void describe_rows(struct batch_tensor *view, enum dtype dtype, void *data, uint32_t rows)
{
    view->tensor = tensor_of(dtype, data);
    view->tensor.ndim = 1;
    view->tensor.shape = view->shape;
    view->tensor.strides = view->strides;
    view->shape[0] = rows;
    view->strides[0] = 1;
}

static void describe(struct feedd_batch *batch)
{
    const Wire__Layout *layout = batch->slots->layout;
    uint32_t rows = batch->step.request.rows;
    describe_rows(&batch->ids, DTYPE_INT64, batch->memory + layout->ids_offset, rows);
    describe_rows(&batch->valid, DTYPE_BOOL, batch->memory + layout->valid_offset, rows);
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        struct batch_tensor *view = &batch->fields[i];
        describe_rows(view, field->dtype, batch->memory + field->offset, rows);
        view->tensor.ndim += (int32_t)field->n_shape;
        view->strides[0] = (int64_t)(field->row_size / dtype_size(field->dtype));
        for (size_t dim = 0; dim < field->n_shape; dim++) {
            view->shape[1 + dim] = field->shape[dim];
            view->strides[1 + dim] = field->strides[dim];
        }
    }
}

static uint8_t *copy_rows(const Wire__Layout *layout, const uint8_t *memory, size_t rows)
{
    uint8_t *copy = aligned_alloc(COPY_ALIGNMENT, align_up(layout->slot_size, COPY_ALIGNMENT));
    if (!copy)
        return NULL;
    memcpy(copy + layout->ids_offset, memory + layout->ids_offset, rows * sizeof(int64_t));
    memcpy(copy + layout->valid_offset, memory + layout->valid_offset, rows);
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        memcpy(copy + field->offset, memory + field->offset, rows * field->row_size);
        if (field->ragged)
            memcpy(copy + field->extents_offset, memory + field->extents_offset,
                   rows * sizeof(struct ring_extent));
    }
    return copy;
}

/* Takes `report`, even on failure. Copies `memory` if `slot` is -1. */
static int batch_new(struct slots *slots, int slot, uint8_t *memory, const struct step *step,
                     Wire__Report *report, struct feedd_batch **created, struct error *error)
{
    AUTO_FREE struct feedd_batch *batch =
        malloc(sizeof(*batch) + slots->layout->n_fields * sizeof(batch->fields[0]));
    if (!batch || (slot < 0 && !(memory = copy_rows(slots->layout, memory, step->request.rows)))) {
        protobuf_c_message_free_unpacked((ProtobufCMessage *)report, NULL);
        return fail_no_memory(error);
    }
    slots_retain(slots);
    atomic_init(&batch->references, 1);
    batch->slots = slots;
    batch->slot = slot;
    batch->memory = memory;
    batch->step = *step;
    batch->report = report;
    describe(batch);
    *created = TAKE(batch);
    return 0;
}

int batch_from_slot(struct slots *slots, unsigned slot, const struct step *step, bool copy,
                    struct feedd_batch **batch, struct error *error)
{
    uint8_t *memory = slots_memory(slots, slot);
    size_t size = MIN(ring_report_size(slots->ring, slot), slots->layout->report_capacity);
    Wire__Report *report = NULL;
    if (size && !(report = wire__report__unpack(NULL, size, memory + slots->layout->report_offset)))
        return fail(error, EPROTO, "cannot read the daemon's report on a batch");
    if (batch_new(slots, copy ? -1 : (int)slot, memory, step, report, batch, error) < 0)
        return error->code;
    if (copy)
        ring_mark(slots->ring, slot, RING_SLOT_FREE);
    else
        slots_hold(slots, slot);
    return 0;
}

int batch_copy(const struct feedd_batch *original, struct feedd_batch **batch, struct error *error)
{
    Wire__Report *report = NULL;
    if (original->report && !(report = wire_copy(&original->report->base)))
        return fail_no_memory(error);
    return batch_new(original->slots, -1, original->memory, &original->step, report, batch, error);
}

void feedd_batch_retain(struct feedd_batch *batch)
{
    if (batch)
        atomic_fetch_add(&batch->references, 1);
}

void feedd_batch_release(struct feedd_batch *batch)
{
    if (!batch || atomic_fetch_sub(&batch->references, 1) > 1)
        return;
    if (batch->slot >= 0)
        slots_let_go(batch->slots, (unsigned)batch->slot);
    else
        free(batch->memory);
    if (batch->report)
        wire__report__free_unpacked(batch->report, NULL);
    slots_release(batch->slots);
    free(batch);
}

uint32_t feedd_batch_rows(const struct feedd_batch *batch)
{
    return batch->step.request.rows;
}

const struct feedd_tensor *feedd_batch_field(const struct feedd_batch *batch, size_t field)
{
    const Wire__Layout *layout = batch->slots->layout;
    if (field >= layout->n_fields || layout->fields[field]->ragged)
        return NULL;
    return &batch->fields[field].tensor;
}

int feedd_batch_ragged_row(const struct feedd_batch *batch, size_t field, uint32_t row,
                           struct feedd_tensor *tensor)
{
    const Wire__Layout *layout = batch->slots->layout;
    if (field >= layout->n_fields || !layout->fields[field]->ragged ||
        row >= feedd_batch_rows(batch)) {
        struct error error;
        fail(&error, EINVAL, "the batch has no ragged field %zu with a row %u", field, row);
        return publish(&error);
    }
    const Wire__Field *ragged = layout->fields[field];
    const struct ring_extent *extent =
        (const struct ring_extent *)(batch->memory + ragged->extents_offset) + row;
    *tensor = tensor_of(ragged->dtype, batch->memory + ragged->offset + extent->offset);
    tensor->ndim = (int32_t)ragged->n_shape;
    tensor->shape = extent->shape;
    return 0;
}

const struct feedd_tensor *feedd_batch_ids(const struct feedd_batch *batch)
{
    return &batch->ids.tensor;
}

const struct feedd_tensor *feedd_batch_valid(const struct feedd_batch *batch)
{
    return &batch->valid.tensor;
}

const char *feedd_batch_skipped(const struct feedd_batch *batch, size_t index)
{
    const Wire__Report *report = batch->report;
    return report && index < report->n_skipped ? report->skipped[index]->text : NULL;
}

uint64_t feedd_batch_epoch(const struct feedd_batch *batch)
{
    return batch->step.place.epoch;
}

uint64_t feedd_batch_position(const struct feedd_batch *batch)
{
    return batch->step.place.position;
}

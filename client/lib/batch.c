#include "client/lib/batch.h"

#include <string.h>

#include "client/lib/boundary.h"
#include "common/dtype.h"
#include "common/io.h"
#include "common/util.h"

#define COPY_ALIGNMENT 256

struct feedd_tensor batch_tensor_of(uint32_t dtype, void *data)
{
    static const uint8_t codes[] = {
        [DTYPE_UINT8] = FEEDD_UINT,      [DTYPE_INT64] = FEEDD_INT,
        [DTYPE_FLOAT32] = FEEDD_FLOAT,   [DTYPE_FLOAT16] = FEEDD_FLOAT,
        [DTYPE_BFLOAT16] = FEEDD_BFLOAT, [DTYPE_BOOL] = FEEDD_BOOL,
        [DTYPE_INT8] = FEEDD_INT,        [DTYPE_INT16] = FEEDD_INT,
        [DTYPE_INT32] = FEEDD_INT,       [DTYPE_UINT16] = FEEDD_UINT,
        [DTYPE_UINT32] = FEEDD_UINT,     [DTYPE_UINT64] = FEEDD_UINT,
        [DTYPE_FLOAT64] = FEEDD_FLOAT,
    };
    return (struct feedd_tensor){
        .data = data,
        .device.type = FEEDD_DEVICE_CPU,
        .dtype = {codes[dtype], (uint8_t)(8 * dtype_size(dtype)), 1},
    };
}

static void point_at_gpu(const struct feedd_batch *batch, struct feedd_tensor *tensor,
                         uint64_t offset)
{
    tensor->data = batch->device_memory + offset;
    tensor->device.type = FEEDD_DEVICE_CUDA;
    tensor->device.id = batch->slots->handoff->ordinal;
}

static void describe_rows(const struct feedd_batch *batch, struct batch_tensor *view,
                          enum dtype dtype, uint64_t offset)
{
    view->tensor = batch_tensor_of(dtype, batch->memory + offset);
    if (batch->device_memory)
        point_at_gpu(batch, &view->tensor, offset);
    view->tensor.ndim = 1;
    view->tensor.shape = view->shape;
    view->tensor.strides = view->strides;
    view->shape[0] = batch->step.request.rows;
    view->strides[0] = 1;
}

static int64_t read_count(const struct feedd_batch *batch, const Wire__Field *field, uint64_t room)
{
    uint64_t count;
    memcpy(&count, batch->memory + field->count_offset, sizeof(count));
    return (int64_t)MIN(count, room);
}

static void describe(struct feedd_batch *batch)
{
    const Wire__Layout *layout = batch->slots->layout;
    describe_rows(batch, &batch->ids, DTYPE_INT64, layout->ids_offset);
    describe_rows(batch, &batch->valid, DTYPE_BOOL, layout->valid_offset);
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        struct batch_tensor *view = &batch->fields[i];
        describe_rows(batch, view, field->dtype, field->offset);
        uint64_t row_elements = field->row_size / dtype_size(field->dtype);
        if (field->count_offset && !field->trimmed) {
            view->shape[0] = read_count(batch, field, batch->step.request.rows * row_elements);
            continue;
        }
        view->tensor.ndim += (int32_t)field->n_shape;
        view->strides[0] = (int64_t)row_elements;
        for (size_t dim = 0; dim < field->n_shape; dim++) {
            view->shape[1 + dim] = field->shape[dim];
            view->strides[1 + dim] = field->strides[dim];
        }
        if (field->trimmed) {
            view->shape[1] = read_count(batch, field, (uint64_t)field->shape[0]);
            view->strides[0] = view->shape[1] * view->strides[1];
        }
    }
}

static const struct ring_extent *ragged_extents(const Wire__Field *field, const uint8_t *memory)
{
    return (const struct ring_extent *)(memory + field->extents_offset);
}

/* Unlike Str and Bytes, images and masks have strides, and go to the GPU. */
static bool has_pixels(const Wire__Field *ragged)
{
    return ragged->n_shape > 1;
}

static uint64_t row_size(const Wire__Field *field, const struct ring_extent *extent)
{
    uint64_t size = dtype_size(field->dtype);
    for (size_t dim = 0; dim < field->n_shape; dim++)
        size *= (uint64_t)extent->shape[dim];
    return size;
}

static uint64_t spill_size(const Wire__Layout *layout, const uint8_t *memory, uint32_t rows)
{
    uint64_t end = 0;
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        for (uint32_t row = 0; field->ragged && row < rows; row++) {
            const struct ring_extent *extent = &ragged_extents(field, memory)[row];
            if (extent->offset & RING_SPILLED)
                end = MAX(end, (extent->offset & ~RING_SPILLED) + row_size(field, extent));
        }
    }
    return end;
}

/* Reads the ragged rows that did not fit a ready slot. Allocates nothing if there are none. */
static int ragged_read_spill(const struct slots *slots, unsigned slot, uint32_t rows,
                             struct spill *spill, struct error *error)
{
    uint64_t size = spill_size(slots->layout, slots_memory(slots, slot), rows);
    if (size == 0)
        return 0;
    AUTO_FREE uint8_t *bytes = malloc(size);
    if (!bytes)
        return fail_no_memory(error);
    if (pread_all(slots->spill_fd, bytes, size, slot * RING_SPILL_SPAN) < 0)
        return fail(error, EPROTO, "cannot read the rows that the daemon spilled");
    *spill = (struct spill){TAKE(bytes), size};
    return 0;
}

/* Copies a ragged field's extents, and its rows in the slot, to the same places in `copy`. */
static void ragged_copy_rows(const Wire__Layout *layout, const Wire__Field *field, uint32_t rows,
                             const uint8_t *memory, uint8_t *copy)
{
    const struct ring_extent *extents = ragged_extents(field, memory);
    memcpy(copy + field->extents_offset, extents, rows * sizeof(*extents));
    if (layout->device_bytes && has_pixels(field))
        return;
    uint64_t room = layout->slot_size - field->offset;
    for (uint32_t row = 0; row < rows; row++) {
        uint64_t offset = extents[row].offset, size = row_size(field, &extents[row]);
        /* Skips spilled rows, and whatever a failed batch has left here. */
        if (offset <= room && size <= room - offset)
            memcpy(copy + field->offset + offset, memory + field->offset + offset, size);
    }
}

static uint8_t *copy_rows(const Wire__Layout *layout, const uint8_t *memory, uint32_t rows)
{
    uint8_t *copy = aligned_alloc(COPY_ALIGNMENT, align_up(layout->slot_size, COPY_ALIGNMENT));
    if (!copy)
        return NULL;
    memcpy(copy + layout->ids_offset, memory + layout->ids_offset, rows * sizeof(int64_t));
    memcpy(copy + layout->valid_offset, memory + layout->valid_offset, rows);
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        if (field->count_offset)
            memcpy(copy + field->count_offset, memory + field->count_offset, sizeof(uint64_t));
        if (field->ragged)
            ragged_copy_rows(layout, field, rows, memory, copy);
        else if (!layout->device_bytes)
            memcpy(copy + field->offset, memory + field->offset, rows * field->row_size);
    }
    return copy;
}

static int copy_memory(struct feedd_batch *batch, struct error *error)
{
    AUTO_FREE uint8_t *memory =
        copy_rows(batch->slots->layout, batch->memory, batch->step.request.rows);
    if (!memory)
        return fail_no_memory(error);
    struct handoff *handoff = batch->slots->handoff;
    if (batch->device_memory &&
        handoff->ops->clone(handoff, batch->device_memory, &batch->device_memory, error) < 0)
        return error->code;
    batch->memory = TAKE(memory);
    return 0;
}

static void free_extras(const struct feedd_batch *batch)
{
    if (batch->report)
        wire__report__free_unpacked(batch->report, NULL);
    free(batch->spill.bytes);
}

/* Takes over the model's report and spill, even on failure. Copies the memory if `slot` is -1. */
static int batch_new(const struct feedd_batch *model, struct feedd_batch **created,
                     struct error *error)
{
    size_t fields = model->slots->layout->n_fields;
    AUTO_FREE struct feedd_batch *batch =
        malloc(sizeof(*batch) + fields * sizeof(batch->fields[0]));
    if (batch)
        *batch = *model;
    int result = !batch ? fail_no_memory(error) : batch->slot < 0 ? copy_memory(batch, error) : 0;
    if (result < 0) {
        free_extras(model);
        return result;
    }
    slots_retain(batch->slots);
    atomic_init(&batch->references, 1);
    describe(batch);
    *created = TAKE(batch);
    return 0;
}

int batch_from_slot(struct slots *slots, unsigned slot, const struct step *step, enum slot_use use,
                    struct feedd_batch **batch, struct error *error)
{
    uint8_t *memory = slots_memory(slots, slot);
    size_t size = MIN(ring_report_size(slots->ring, slot), slots->layout->report_capacity);
    Wire__Report *report = NULL;
    if (size && !(report = wire__report__unpack(NULL, size, memory + slots->layout->report_offset)))
        return fail(error, EPROTO, "cannot read the daemon's report on a batch");
    struct feedd_batch model = {.slots = slots,
                                .slot = use == SLOT_COPY ? -1 : (int)slot,
                                .is_view = use == SLOT_VIEW,
                                .memory = memory,
                                .device_memory = slots_device_memory(slots, slot),
                                .step = *step,
                                .report = report};
    bool usable = !report || !report->error;
    if (usable && ragged_read_spill(slots, slot, step->request.rows, &model.spill, error) < 0) {
        free_extras(&model);
        return error->code;
    }
    if (batch_new(&model, batch, error) < 0)
        return error->code;
    if (use == SLOT_COPY)
        ring_mark(slots->ring, slot, RING_SLOT_FREE);
    else if (use == SLOT_HOLD)
        slots_hold(slots, slot);
    return 0;
}

struct feedd_batch *batch_new_failed(const struct step *step, Wire__Error *cause)
{
    Wire__Report report = WIRE__REPORT__INIT;
    report.error = cause;
    AUTO_FREE struct feedd_batch *batch = malloc(sizeof(*batch));
    if (!batch)
        return NULL;
    *batch = (struct feedd_batch){
        .references = 1, .slot = -1, .step = *step, .report = wire_copy(&report.base)};
    return batch->report ? TAKE(batch) : NULL;
}

int batch_copy(const struct feedd_batch *original, struct feedd_batch **batch, struct error *error)
{
    size_t spilled = original->spill.size;
    AUTO_FREE uint8_t *spill = spilled ? malloc(spilled) : NULL;
    if (spill)
        memcpy(spill, original->spill.bytes, spilled);
    else if (spilled)
        return fail_no_memory(error);
    Wire__Report *report = NULL;
    if (original->report && !(report = wire_copy(&original->report->base)))
        return fail_no_memory(error);
    const struct feedd_batch model = {.slots = original->slots,
                                      .slot = -1,
                                      .memory = original->memory,
                                      .device_memory = original->device_memory,
                                      .given = true,
                                      .step = original->step,
                                      .spill = {TAKE(spill), spilled},
                                      .report = report};
    return batch_new(&model, batch, error);
}

void feedd_batch_retain(struct feedd_batch *batch)
{
    if (batch) {
        batch->shared = true;
        batch->references++;
    }
}

static void release(struct feedd_batch *batch, struct last_use use)
{
    if (!batch || atomic_fetch_sub(&batch->references, 1) > 1)
        return;
    if (!batch->given)
        use.kind = USE_NONE;
    else if (batch->shared)
        use.kind = USE_ANYWHERE;
    struct slots *slots = batch->slots;
    if (batch->slot >= 0) {
        if (!batch->is_view)
            slots_let_go(slots, (unsigned)batch->slot, use);
    } else {
        if (batch->device_memory)
            slots->handoff->ops->free_clone(slots->handoff, batch->device_memory, use);
        free(batch->memory);
    }
    free_extras(batch);
    if (slots)
        slots_release(slots);
    free(batch);
}

void feedd_batch_release(struct feedd_batch *batch)
{
    release(batch, (struct last_use){.kind = USE_ANYWHERE});
}

void feedd_batch_release_on(struct feedd_batch *batch, void *stream)
{
    release(batch, (struct last_use){USE_ON_STREAM, stream});
}

int feedd_batch_copy_tensor(const struct feedd_batch *batch, const struct feedd_tensor *tensor,
                            void *target, void *stream)
{
    struct error error;
    struct handoff *handoff = batch->slots->handoff;
    if (!batch->device_memory) {
        fail(&error, EINVAL, "the tensor is not on a GPU");
        return publish(&error);
    }
    if (batch->slots->process != process_generation()) {
        fail(&error, ECHILD, "a batch on a GPU cannot be used in a forked child");
        return publish(&error);
    }
    size_t size = tensor->dtype.bits / 8;
    for (int32_t dim = 0; dim < tensor->ndim; dim++)
        size *= (size_t)tensor->shape[dim];
    int result = handoff->ops->copy(handoff, target, tensor->data,
                                    tensor->device.type == FEEDD_DEVICE_CPU, size, stream, &error);
    return result < 0 ? publish(&error) : 0;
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
    const struct ring_extent *extent = &ragged_extents(ragged, batch->memory)[row];
    uint8_t *base =
        extent->offset & RING_SPILLED ? batch->spill.bytes : batch->memory + ragged->offset;
    uint8_t *data = extent->offset == RING_NULL ? NULL : base + (extent->offset & ~RING_SPILLED);
    *tensor = batch_tensor_of(ragged->dtype, data);
    tensor->ndim = (int32_t)ragged->n_shape;
    tensor->shape = extent->shape;
    if (has_pixels(ragged))
        tensor->strides = extent->shape + ragged->n_shape;
    if (has_pixels(ragged) && batch->device_memory && !(extent->offset & RING_SPILLED))
        point_at_gpu(batch, tensor, ragged->offset + extent->offset);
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

bool batch_met_shortage(const struct feedd_batch *batch)
{
    uint32_t code = batch->report && batch->report->error ? batch->report->error->code : 0;
    return code == ENOMEM || code == EMFILE || code == EBUSY;
}

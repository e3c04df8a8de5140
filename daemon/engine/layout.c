#include "engine/layout.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/util.h"
#include "field/image.h"
#include "field/setup.h"
#include "source/parts.h"

#define MAX_PREFETCH (RING_MAX_SLOTS - RING_HELD_SLOTS)
#define MAX_BATCH_SIZE (1 << 20)
#define MAX_SLOT_SIZE (64 * GIB)
#define REPORT_CAPACITY (64 * KIB)

/* The limits of a prefetch that the engine chooses. More bytes would leave the CPU's caches. */
#define MAX_RAISED_PREFETCH 32
#define MAX_RAISED_BYTES (16 * MIB)

#define SLOT_ALIGNMENT (64 * KIB) /* whole pages on any CPU, so that slots can be freed singly */

#define IPC_GRANULE (2 * MIB) /* CUDA IPC shares whole blocks of this size, neighbours included */

int layout_check_request(const Wire__Open *request, struct error *error)
{
    if (request->batch_size < 1 || request->batch_size > MAX_BATCH_SIZE)
        return fail(error, EINVAL, "batch_size must be from 1 to %d, not %u", MAX_BATCH_SIZE,
                    request->batch_size);
    if (request->prefetch < 1 || request->prefetch > MAX_PREFETCH)
        return fail(error, EINVAL, "prefetch must be from 1 to %d, not %u", MAX_PREFETCH,
                    request->prefetch);
    return 0;
}

static uint64_t place(uint64_t *end, uint64_t size)
{
    uint64_t offset = *end;
    *end = align_up(offset + size, TENSOR_ALIGNMENT);
    return offset;
}

/*
 * Places the ragged fields, and ends the payload: the part of a slot that goes to a GPU. The pool
 * is in it only if it has images or masks.
 */
static int place_ragged(struct pipeline *pipeline, uint64_t *end, struct error *error)
{
    struct slot_layout *layout = &pipeline->layout;
    uint64_t rows = pipeline->batch_size;
    struct field *last = pipeline->fields + pipeline->field_count;
    bool has_pixels = false;
    layout->payload_size = *end;
    for (struct field *field = pipeline->fields; field < last; field++) {
        if (field->ragged) {
            field->extents_offset = place(end, rows * sizeof(struct ring_extent));
            layout->pool_size += rows * field->row_size;
            has_pixels |= field->ndim > 1;
        }
    }
    layout->pool_offset = place(end, layout->pool_size);
    if (has_pixels)
        layout->payload_size = *end;
    for (struct field *field = pipeline->fields; field < last; field++)
        field->offset = field->ragged ? layout->pool_offset : field->offset;
    if (layout->pool_size == 0)
        return 0;
    /* Workers map parts of the file, and the client has it too. */
    pipeline->spill_fd = memfd_create("feedd-spill", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (pipeline->spill_fd < 0 ||
        fcntl(pipeline->spill_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return fail(error, errno, "cannot create a file for long rows: %m");
    return 0;
}

/*
 * Waking a thread costs more than copying a small batch of numbers. With a longer queue, one
 * wake-up serves many batches.
 */
static uint32_t choose_prefetch(const struct pipeline *pipeline, const Wire__Open *request)
{
    bool may_raise = request->may_raise_prefetch;
    for (unsigned i = 0; i < pipeline->field_count; i++)
        may_raise = may_raise && field_count_copies(&pipeline->fields[i]) > 0;
    uint64_t fitting = MIN(MAX_RAISED_BYTES / pipeline->layout.slot_size, MAX_RAISED_PREFETCH);
    return may_raise ? MAX((uint32_t)fitting, request->prefetch) : request->prefetch;
}

int layout_slots(struct pipeline *pipeline, const Wire__Open *request, struct error *error)
{
    struct slot_layout *layout = &pipeline->layout;
    uint64_t rows = pipeline->batch_size, end = 0;
    layout->ids_offset = place(&end, rows * sizeof(int64_t));
    layout->valid_offset = place(&end, rows);
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        struct field *field = &pipeline->fields[i];
        double size = (double)dtype_size(field->dtype);
        for (unsigned dim = 0; dim < field->ndim; dim++)
            size *= (double)field->shape[dim];
        if ((double)end + size * (double)rows > (double)MAX_SLOT_SIZE)
            return fail(error, EINVAL,
                        "a batch of field '%s' would take %.0f GiB, and the limit is %zu: lower "
                        "batch_size or make the samples smaller",
                        field->name, size * (double)rows / GIB, MAX_SLOT_SIZE / GIB);
        if (field->type == &offsets_field && rows * (uint64_t)field->shape[0] > INT32_MAX)
            return fail(error, EINVAL, "field '%s' cannot count over 2^31 tokens: lower batch_size",
                        field->name);
        field->row_size = (uint64_t)size;
        if (field->type->join)
            field->count_offset = place(&end, sizeof(uint64_t));
        if (!field->ragged)
            field->offset = place(&end, rows * field->row_size);
        if (field->length_name)
            field->lengths_offset = place(&end, rows * sizeof(int64_t));
    }
    if (place_ragged(pipeline, &end, error) < 0)
        return error->code;
    layout->report_capacity = REPORT_CAPACITY;
    layout->report_offset = place(&end, REPORT_CAPACITY);
    layout->slot_size = align_up(end, SLOT_ALIGNMENT);
    layout->first_slot = align_up(sizeof(struct ring), SLOT_ALIGNMENT);
    /* A pinned batch that the loop has dropped may be read by the GPU for another step. */
    bool pinned_on_host = request->gpu && !request->device_slots;
    layout->slots =
        MIN(choose_prefetch(pipeline, request) + RING_HELD_SLOTS + pinned_on_host, RING_MAX_SLOTS);
    if (request->device_slots)
        layout->device_bytes = align_up(layout->slots * layout->payload_size, IPC_GRANULE);
    return 0;
}

uint64_t layout_ring_size(const struct slot_layout *layout)
{
    return layout->first_slot + layout->slots * layout->slot_size;
}

static Wire__Normalization *describe_deferred(const struct normalization *deferred,
                                              Wire__Normalization *wire)
{
    if (!deferred)
        return NULL;
    wire__normalization__init(wire);
    wire->dtype = deferred->dtype;
    wire->n_gain = wire->n_bias = IMAGE_CHANNELS;
    wire->gain = (float *)deferred->gain;
    wire->bias = (float *)deferred->bias;
    return wire;
}

static void describe_field(struct field *field, Wire__Field *wire, Wire__Normalization *deferred)
{
    wire__field__init(wire);
    wire->deferred = describe_deferred(image_field_deferred(field), deferred);
    wire->name = field->name;
    wire->type = (char *)field->type->name;
    wire->dtype = field->dtype;
    wire->n_shape = wire->n_strides = field->ndim;
    wire->shape = field->shape;
    wire->strides = field->strides;
    wire->offset = field->offset;
    wire->row_size = field->row_size;
    wire->ragged = field->ragged;
    wire->extents_offset = field->extents_offset;
    wire->count_offset = field->count_offset;
    wire->trimmed = field->count_offset && field->length_name;
}

static void describe_lengths(const struct field *field, Wire__Field *wire)
{
    wire__field__init(wire);
    wire->name = field->length_name;
    wire->type = (char *)int_field.name;
    wire->dtype = DTYPE_INT64;
    wire->offset = field->lengths_offset;
    wire->row_size = sizeof(int64_t);
}

static void describe_slots(const struct slot_layout *layout, Wire__Layout *wire)
{
    wire__layout__init(wire);
    wire->ring_version = RING_VERSION;
    wire->slots = layout->slots;
    wire->first_slot = layout->first_slot;
    wire->slot_size = layout->slot_size;
    wire->ids_offset = layout->ids_offset;
    wire->valid_offset = layout->valid_offset;
    wire->report_offset = layout->report_offset;
    wire->report_capacity = layout->report_capacity;
    wire->payload_size = layout->payload_size;
    wire->device_bytes = layout->device_bytes;
}

/* Borrows from the pipeline, and `options`. */
static void describe_source(const struct pipeline *pipeline, uint32_t options[ORDER_OPTIONS],
                            Wire__Dataset *dataset)
{
    const struct source *source = pipeline->source;
    struct source_parts parts = source_list_parts(source);
    dataset->samples = source->samples;
    dataset->names_hash = source->names_hash;
    dataset->sizes_hash = source->sizes_hash;
    dataset->times_hash = source->times_hash;
    dataset->n_order_options = ORDER_OPTIONS;
    dataset->order_options = memcpy(options, source->order_options, sizeof(source->order_options));
    dataset->order_version = source->order_version ?: FIRST_ORDER_VERSION;
    dataset->padding_share = source->padding_share;
    dataset->truncated_share = source->truncated_share;
    if (parts.count == 0)
        return;
    if (pipeline->epoch_size && pipeline->epoch_size != source->samples)
        options[OPTION_EPOCH_SIZE] = hash_option(pipeline->epoch_size, options[OPTION_EPOCH_SIZE]);
    dataset->n_part_ends = parts.count;
    dataset->part_ends = (uint64_t *)parts.first_ids + 1;
}

/* Fills in `dataset`, borrowing from `source`. Returns a block to free after sending, or NULL. */
static Wire__Column **describe_columns(const struct source *source, Wire__Dataset *dataset)
{
    size_t count = source->column_count;
    dataset->columns = calloc(count + 1, sizeof(Wire__Column *) + sizeof(Wire__Column));
    if (!dataset->columns)
        return NULL;
    dataset->n_columns = count;
    dataset->format = (char *)source->format->name;
    dataset->has_unlisted_columns = source->has_unlisted_columns;
    Wire__Column *wires = (Wire__Column *)(dataset->columns + count);
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &source->columns[i];
        Wire__Column *wire = dataset->columns[i] = &wires[i];
        wire__column__init(wire);
        wire->name = string_to_wire(column->name);
        wire->type = (char *)field_type_for(column)->name;
        wire->refusal = string_to_wire(column->refusal ?: "");
        wire->hidden = column->hidden;
        wire->untyped = column->untyped;
    }
    return dataset->columns;
}

int layout_send(const struct pipeline *pipeline, Wire__RingPlacement *placement,
                const struct strings *warnings, struct peer *peer)
{
    const struct source *source = pipeline->source;
    AUTO_FREE ProtobufCBinaryData *classes = calloc(source->classes.count + 1, sizeof(*classes));
    if (!classes)
        return -ENOMEM;
    for (size_t i = 0; i < source->classes.count; i++)
        classes[i] = string_to_wire(source->classes.items[i]);
    Wire__Dataset dataset = WIRE__DATASET__INIT;
    uint32_t options[ORDER_OPTIONS];
    describe_source(pipeline, options, &dataset);
    dataset.n_classes = source->classes.count;
    dataset.classes = classes;
    AUTO_FREE Wire__Column **columns = describe_columns(source, &dataset);
    if (!columns)
        return -ENOMEM;

    Wire__Field fields[2 * MAX_FIELDS], *field_pointers[2 * MAX_FIELDS];
    Wire__Normalization deferred[MAX_FIELDS];
    size_t outputs = 0;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        describe_field(&pipeline->fields[i], &fields[outputs++], &deferred[i]);
        if (pipeline->fields[i].length_name)
            describe_lengths(&pipeline->fields[i], &fields[outputs++]);
    }
    for (size_t i = 0; i < outputs; i++)
        field_pointers[i] = &fields[i];
    Wire__Layout layout;
    describe_slots(&pipeline->layout, &layout);
    layout.n_fields = outputs;
    layout.fields = field_pointers;
    layout.placement = placement;

    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.dataset = &dataset;
    opened.layout = &layout;
    opened.n_warnings = warnings->count;
    opened.warnings = warnings->items;
    int spill_fd = -1;
    if (pipeline->layout.pool_size &&
        (spill_fd = fcntl(pipeline->spill_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    return peer_send(peer, WIRE_MESSAGE(OPENED, opened, &opened), spill_fd);
}

#include "field/picture.h"

#include <inttypes.h>

#include "base/large_buffer.h"
#include "common/util.h"
#include "decode/strip.h"
#include "field/seek_hint.h"
#include "field/value.h"
#include "source/parts.h"

/* What a worker may allocate for one image without asking the shared budget. */
#define WORKER_SCRATCH (2 * MIB)

/* The least size of a worker's pixel buffer. A larger buffer is freed after each sample. */
#define HELD_BYTES_KEPT MIB

int picture_new_chain(const struct field_context *context, unsigned index, struct transform **chain,
                      struct error *error)
{
    const json_t *own_steps = json_object_get(json_array_get(context->specs, index), "transform");
    AUTO(transform) struct transform *transform = transform_new(context->channels_last);
    if (!transform)
        return fail_no_memory(error);
    uint32_t own_draws = DRAW_FIELD_CHAIN + index * DRAW_CHAIN_SPAN;
    if ((context->transform &&
         transform_append(transform, context->transform, DRAW_SHARED_CHAIN, error) < 0) ||
        (own_steps && transform_append(transform, own_steps, own_draws, error) < 0))
        return error->code;
    *chain = TAKE(transform);
    return 0;
}

bool picture_is_turned(const struct picture_options *options, uint64_t id)
{
    if (options->exif_transpose != EXIF_AS_FORMAT)
        return options->exif_transpose;
    const struct column *column = field_column_of(options->field, id);
    return column && column->exif_transpose;
}

static const char *wanted_mode(const struct field *field, uint64_t id)
{
    const struct column *column = field_column_of(field, id);
    return column ? column->image_mode : NULL;
}

uint64_t picture_options_hash(const struct picture_options *options)
{
    struct source_parts parts = source_list_parts(options->field->source);
    uint64_t hash = options->to_8_bits;
    for (size_t i = 0; i < MAX(parts.count, 1); i++) {
        uint64_t id = parts.count ? parts.first_ids[i] : 0;
        hash = hash_text(wanted_mode(options->field, id) ?: "",
                         hash_number(picture_is_turned(options, id), hash));
    }
    return hash;
}

static int open_raw(struct picture *picture, const struct picture_options *options,
                    struct error *error)
{
    const struct field *field = options->field;
    const struct value *value = &picture->value;
    int64_t height = value->shape[0], width = value->shape[1];
    int64_t channels = value->ndim == 2 ? 1 : value->ndim == 3 ? value->shape[2] : 0;
    bool is_mask = options->form == ROWS_INDICES;
    if (is_mask && channels != 1)
        return field_refuse_value(field, value, "an image file, or shape (H, W) or (H, W, 1)",
                                  error);
    if (!is_mask &&
        (value->dtype != DTYPE_UINT8 || (channels != 1 && channels != 3 && channels != 4)))
        return field_refuse_value(
            field, value, "an image file, or uint8 of shape (H, W) or (H, W, 1, 3 or 4)", error);
    if (MIN(height, width) < 1 || MAX(height, width) > RAW_MAX_SIDE ||
        (uint64_t)(height * width * channels) * dtype_size(value->dtype) > value->size)
        return fail(error, EBADMSG, "its pixels cannot be %" PRId64 " high and %" PRId64 " wide",
                    height, width);
    struct image_size size = {(uint32_t)width, (uint32_t)height};
    picture->raw = (struct raw_image){value->bytes, size, (uint32_t)channels};
    picture->header =
        (struct image_header){size, strip_bytes((size_t)width * IMAGE_CHANNELS),
                              .pixel = is_mask ? (struct pixel_type){value->dtype, 1} : RGB_PIXEL};
    return 0;
}

int picture_open(struct picture *picture, const struct picture_options *options,
                 struct field_worker *worker, const struct field_input *input, struct error *error)
{
    const struct seek_table *table = input->hint ? input->hint->table : NULL;
    const struct value *value = table ? input->value : &picture->value;
    if (!table && field_view_value(input->value, &picture->value, error) < 0)
        return error->code;
    if (value->dtype)
        return open_raw(picture, options, error);
    struct encoded_image file = {
        .data = value->bytes,
        .size = value->size,
        .exif_transpose = picture_is_turned(options, input->id),
        .table = table,
        .offset = value->excerpt_offset,
        .form = options->form,
        .to_8_bits = options->to_8_bits,
        .mode = wanted_mode(options->field, input->id),
    };
    return decoder_open(worker->decoder, &file, &picture->header, error);
}

/* Returns the number of dimensions. */
static unsigned describe_row(struct pixel_layout layout, struct image_size size, int64_t *shape,
                             int64_t *strides)
{
    int64_t height = size.height, width = size.width;
    int64_t pixel_stride = layout.channels_last ? layout.channels : 1;
    unsigned ndim = 0;
    if (layout.channels) {
        shape[ndim] = layout.channels;
        strides[ndim++] = layout.channels_last ? 1 : height * width;
    }
    shape[ndim] = height;
    strides[ndim++] = width * pixel_stride;
    shape[ndim] = width;
    strides[ndim++] = pixel_stride;
    return ndim;
}

void picture_set_shape(struct field *field, struct pixel_layout layout, struct image_size size)
{
    field->ndim = describe_row(layout, size, field->shape, field->strides);
}

void picture_choose_shape(struct field *field, struct pixel_layout layout,
                          const struct transform *chain, bool may_vary)
{
    struct image_size size;
    field->needs_measuring = !transform_fixed_size(chain, &size);
    field->ragged = field->needs_measuring && may_vary;
    if (!field->needs_measuring)
        picture_set_shape(field, layout, size);
    else if (field->ragged) /* it needs its number of dimensions even if no sample is sound */
        picture_set_shape(field, layout, (struct image_size){1, 1});
}

int picture_place_row(const struct field *field, struct pixel_layout layout, struct image_size size,
                      struct field_output output, struct row_memory *row, struct error *error)
{
    if (!field->ragged) {
        row->data = field_row(field, output.slot, output.row);
        return 0;
    }
    struct ring_extent extent = {0};
    describe_row(layout, size, extent.shape, extent.shape + field->ndim);
    size_t bytes = dtype_size(field->dtype) * MAX(layout.channels, 1) * size.height * size.width;
    if (ragged_pool_place(output.pool, bytes, &extent.offset, row, error) < 0)
        return error->code;
    field_set_extent(field, output, &extent);
    return 0;
}

int picture_plan(const struct picture *picture, const struct field *field,
                 const struct transform *chain, struct field_worker *worker, struct draw_key key,
                 struct transform_plan *plan, struct error *error)
{
    int result =
        transformer_plan(worker->transformer, chain, key, picture->header.size, plan, error);
    if (result != 0 || field->ndim == 0 || field->ragged ||
        same_size(plan->output, field_image_size(field)))
        return result;
    struct image_size wanted = field_image_size(field);
    return fail(error, EINVAL,
                "images of unequal size: this one comes out %u high and %u wide, but %s comes out "
                "%u high and %u wide. End the transform's geometry with a crop or with "
                "Resize((height, width)), or pass ragged=True to get a list of images",
                plan->output.height, plan->output.width, field->measured_on ?: "another",
                wanted.height, wanted.width);
}

int picture_measure(const struct picture_options *options, const struct transform *chain,
                    struct field_worker *worker, const struct field_input *input,
                    struct image_size *size, struct error *error)
{
    AUTO(picture) struct picture picture = {0};
    struct transform_plan plan = {0};
    int result =
        picture_open(&picture, options, worker, input, error)
            ?: picture_plan(&picture, options->field, chain, worker, input->key, &plan, error);
    *size = plan.output;
    return result;
}

size_t picture_claim_memory(struct field_worker *worker, size_t bytes)
{
    size_t claim = bytes > WORKER_SCRATCH ? bytes : 0;
    budget_acquire(worker->large_images, claim);
    return claim;
}

int picture_read(const struct picture *picture, struct field_worker *worker, struct image_rect crop,
                 struct row_sink *sink, struct error *error)
{
    /* Prepared RGB and a mask's array are already what the sink takes. */
    if (picture->value.is_prepared ||
        (picture->raw.pixels && picture->header.pixel.channels == 1)) {
        size_t step = pixel_bytes(picture->header.pixel), stride = picture->raw.size.width * step;
        sink->put(sink, picture->raw.pixels + crop.y * stride + crop.x * step, stride, crop.height);
        return 0;
    }
    return picture->raw.pixels ? raw_image_read(&picture->raw, crop, sink, error)
                               : decoder_read(worker->decoder, crop, sink, error);
}

/* Times the transform alone, since it takes turns with the decoder. */
struct timed_sink {
    struct row_sink sink, *inner;
    uint64_t spent_ns;
};

static void put_timed(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct timed_sink *timed = CONTAINER_OF(sink, struct timed_sink, sink);
    uint64_t start = now_ns();
    timed->inner->put(timed->inner, rows, stride, count);
    timed->spent_ns += now_ns() - start;
}

static int render_timed(const struct picture *picture, struct field_worker *worker,
                        struct image_rect crop, uint8_t *output, struct error *error)
{
    struct timed_sink timed = {.sink.put = put_timed};
    uint64_t start = now_ns();
    int result = transformer_begin(worker->transformer, output, &timed.inner, error);
    if (result < 0)
        return result;
    timed.spent_ns = now_ns() - start;
    result = picture_read(picture, worker, crop, &timed.sink, error);
    transformer_end(worker->transformer);
    worker->transform_ns += timed.spent_ns;
    return result;
}

int picture_render(const struct picture *picture, struct field_worker *worker,
                   const struct transform_plan *plan, uint8_t *output, struct error *error)
{
    size_t claim =
        picture_claim_memory(worker, picture->header.scratch_bytes + plan->scratch_bytes);
    int result = render_timed(picture, worker, plan->crop, output, error);
    budget_release(worker->large_images, claim);
    return result;
}

static size_t stride_of(struct image_rect rect)
{
    return (size_t)rect.width * IMAGE_CHANNELS;
}

size_t held_part_bytes(struct image_rect rect)
{
    /* One pixel more, so that a chain may begin at another channel than the first. */
    return stride_of(rect) * rect.height + IMAGE_CHANNELS + IMAGE_ROW_SLACK;
}

int held_part_place(struct held_part *part, struct field_worker *worker, struct error *error)
{
    size_t bytes = MAX(held_part_bytes(part->rect), HELD_BYTES_KEPT);
    if (worker->held_bytes < bytes) {
        free(worker->held);
        worker->held = large_buffer_new(bytes);
        worker->held_bytes = worker->held ? bytes : 0;
    }
    if (!worker->held)
        return fail_no_memory(error);
    part->pixels = worker->held;
    return 0;
}

void held_part_drop(struct field_worker *worker)
{
    if (worker->held_bytes > HELD_BYTES_KEPT) {
        free(TAKE(worker->held));
        worker->held_bytes = 0;
    }
}

struct holding_sink {
    struct row_sink sink;
    uint8_t *next;
    size_t row_bytes;
};

static void put_held(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct holding_sink *holding = CONTAINER_OF(sink, struct holding_sink, sink);
    for (size_t y = 0; y < count; y++)
        holding->next = mempcpy(holding->next, rows + y * stride, holding->row_bytes);
}

int picture_decode(const struct picture *picture, struct field_worker *worker,
                   const struct held_part *part, struct error *error)
{
    struct holding_sink holding = {{put_held}, part->pixels, stride_of(part->rect)};
    return picture_read(picture, worker, part->rect, &holding.sink, error);
}

int held_part_render(const struct held_part *part, struct field_worker *worker,
                     struct image_rect crop, uint8_t *output, struct error *error)
{
    struct row_sink *sink;
    uint64_t start = now_ns();
    int result = transformer_begin(worker->transformer, output, &sink, error);
    if (result < 0)
        return result;
    size_t stride = stride_of(part->rect), left = (size_t)(crop.x - part->rect.x) * IMAGE_CHANNELS;
    sink->put(sink, part->pixels + (crop.y - part->rect.y) * stride + left, stride, crop.height);
    transformer_end(worker->transformer);
    worker->transform_ns += now_ns() - start;
    return 0;
}

/* The Image field. Those on one column are views of one image, which the first decodes for all. */
#include "common/util.h"
#include "engine/picture.h"
#include "engine/seek_hint.h"

enum {
    CHANNELS,
    HEIGHT,
    WIDTH
};

static void set_shape(struct field *field, struct image_size size)
{
    int64_t height = size.height, width = size.width;
    int64_t channels = transform_channels(field->transform);
    int64_t pixel_stride = field->channels_last ? channels : 1;
    field->ndim = 3;
    field->shape[CHANNELS] = channels;
    field->shape[HEIGHT] = height;
    field->shape[WIDTH] = width;
    field->strides[CHANNELS] = field->channels_last ? 1 : height * width;
    field->strides[HEIGHT] = width * pixel_stride;
    field->strides[WIDTH] = pixel_stride;
}

static int set_to_8_bits(struct field *field, const char *choice, struct error *error)
{
    if (strcmp(choice, "scale") == 0)
        field->to_8_bits = TO_8_BITS_SCALE;
    else if (strcmp(choice, "clip") == 0)
        field->to_8_bits = TO_8_BITS_CLIP;
    else
        return fail(error, EINVAL, "field '%s': to_8_bits must be 'scale' or 'clip', not '%s'",
                    field->name, choice);
    return 0;
}

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    int exif_transpose = false;
    json_t *own_steps = NULL;
    const char *to_8_bits = NULL;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?b, s?o, s?s}", "exif_transpose",
                       &exif_transpose, "transform", &own_steps, "to_8_bits", &to_8_bits) < 0)
        return fail(error, EINVAL,
                    "field '%s': Image takes key, transform, exif_transpose and to_8_bits: %s",
                    field->name, problem.text);
    if (to_8_bits && set_to_8_bits(field, to_8_bits, error) < 0)
        return error->code;
    field->exif_transpose = exif_transpose;
    field->channels_last = context->channels_last;
    if (picture_new_chain(context, context->index, &field->transform, error) < 0)
        return error_prefix(error, "field '%s'", field->name);

    if (context->defer_normalization && transform_can_defer_normalization(field->transform))
        field->deferred = transform_take_normalization(field->transform);
    field->dtype = transform_dtype(field->transform);
    struct image_size size;
    field->needs_measuring = !transform_fixed_size(field->transform, &size);
    if (!field->needs_measuring)
        set_shape(field, size);
    return 0;
}

static int link_views(struct field *field, struct field *fields,
                      const struct field_context *context, struct error *error)
{
    for (unsigned i = context->index; i-- > 0 && !field->first_view;) {
        struct field *earlier = &fields[i];
        if (earlier->type == &image_field && strcmp(earlier->key, field->key) == 0 &&
            picture_options_hash(earlier) == picture_options_hash(field)) {
            earlier->next_view = field;
            field->first_view = earlier->first_view ?: earlier;
        }
    }
    return 0;
}

static int measure(struct field *field, struct tools *tools, const struct field_input *input,
                   struct error *error)
{
    struct image_size size;
    int result = picture_measure(field, tools, input, &size, error);
    if (result == 0)
        set_shape(field, size);
    return result;
}

static int fill_only_view(const struct field *field, const struct picture *picture,
                          struct tools *tools, struct draw_key key, uint8_t *output,
                          struct error *error)
{
    struct transform_plan plan;
    int result = picture_plan(picture, field, tools, key, &plan, error);
    if (result != 0)
        return result;
    size_t claim = picture_claim_memory(tools, picture->header.scratch_bytes + plan.scratch_bytes);
    result = picture_render(picture, tools, plan.crop, output, error);
    budget_release(tools->large_images, claim);
    return result;
}

static int fill_views(const struct field *first, const struct picture *picture, struct tools *tools,
                      struct draw_key key, struct field_output output, struct error *error)
{
    struct transform_plan plan;
    struct held_part part = {0};
    size_t scratch_bytes = 0;
    for (const struct field *view = first; view; view = view->next_view) {
        if (picture_plan(picture, view, tools, key, &plan, error) != 0)
            return error_prefix(error, "view '%s'", view->name);
        part.rect = view == first ? plan.crop : rect_around(part.rect, plan.crop);
        scratch_bytes = MAX(scratch_bytes, plan.scratch_bytes);
    }
    size_t claim = picture_claim_memory(tools, picture->header.scratch_bytes + scratch_bytes +
                                                   held_part_bytes(part.rect));
    int result =
        held_part_place(&part, tools, error) ?: picture_decode(picture, tools, &part, error);
    for (const struct field *view = first; result == 0 && view; view = view->next_view)
        result = picture_plan(picture, view, tools, key, &plan, error)
                     ?: held_part_render(&part, tools, plan.crop,
                                         field_row(view, output.slot, output.row), error);
    held_part_drop(tools);
    budget_release(tools->large_images, claim);
    return result;
}

static int fill(const struct field *field, struct tools *tools, const struct field_input *input,
                struct field_output output, struct error *error)
{
    AUTO(picture) struct picture picture = {0};
    int result = picture_open(&picture, field, tools, input, error);
    if (result != 0)
        return result;
    *output.stored_size = picture.header.size;
    result = field->next_view
                 ? fill_views(field, &picture, tools, input->key, output, error)
                 : fill_only_view(field, &picture, tools, input->key, output.data, error);
    const struct seek_table *table = picture.raw.pixels ? NULL : decoder_new_table(tools->decoder);
    if (result == 0 && table && input->hint)
        seek_hint_keep(input->hint, field, input->value, table);
    return result;
}

const struct field_type image_field = {
    "Image",           COLUMN_IMAGE, 1 << COLUMN_BYTES | 1 << COLUMN_ARRAY | 1 << COLUMN_MASK,
    configure,         measure,      fill,
    .link = link_views};

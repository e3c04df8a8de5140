/* The Mask field: class indices, moved as the pixels of their image are. */
#include <inttypes.h>

#include "common/util.h"
#include "field/image.h"
#include "field/mask_indices.h"
#include "field/value.h"

#define DEFAULT_FILL 255

struct mask_state {
    struct picture_options decoding;
    struct mask_chain chain;
    const struct field *follows; /* NULL if there is no Image field */
};

static const struct pixel_layout mask_layout = {.channels = 0};

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    struct mask_state *mask = field->state;
    mask->decoding =
        (struct picture_options){field, ROWS_INDICES, .exif_transpose = EXIF_AS_FORMAT};
    const char *dtype = "int64", *follows = NULL;
    json_int_t fill = DEFAULT_FILL;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?s, s?I, s?s, s?b}", "follows", &follows,
                       "fill", &fill, "dtype", &dtype, "exif_transpose",
                       &mask->decoding.exif_transpose) < 0)
        return fail(error, EINVAL,
                    "field '%s': Mask takes key, follows, fill, dtype and exif_transpose: %s",
                    field->name, problem.text);
    if (field_set_dtype(field, dtype, error) < 0)
        return error->code;
    if (field->dtype != DTYPE_UINT8 && field->dtype != DTYPE_INT16 && field->dtype != DTYPE_INT32 &&
        field->dtype != DTYPE_INT64)
        return fail(error, EINVAL, "field '%s': a Mask is uint8, int16, int32 or int64, not %s",
                    field->name, dtype);
    struct index_range range = range_of(field->dtype);
    range = (struct index_range){MAX(range.least, INT16_MIN), MIN(range.most, UINT16_MAX)};
    if (fill < range.least || fill > range.most)
        return fail(error, EINVAL, "field '%s': fill must be from %" PRId64 " to %" PRId64 " in %s",
                    field->name, range.least, range.most, dtype);
    mask->chain = (struct mask_chain){field, .fill = (int32_t)fill};
    return 0;
}

static void cleanup(struct field *field)
{
    struct mask_state *mask = field->state;
    transform_free(mask->chain.transform);
}

static int link_to_image(struct field *field, struct field *fields,
                         const struct field_context *context, struct error *error)
{
    struct mask_state *mask = field->state;
    const json_t *spec = json_array_get(context->specs, context->index);
    const char *name = json_string_value(json_object_get(spec, "follows"));
    unsigned chain = context->index;
    for (unsigned i = 0; !mask->follows && i < json_array_size(context->specs); i++) {
        if (fields[i].type == &image_field && (!name || strcmp(fields[i].name, name) == 0)) {
            mask->follows = &fields[i];
            chain = i;
        }
    }
    if (name && !mask->follows)
        return fail(error, EINVAL, "field '%s' follows '%s', which is not an Image field",
                    field->name, name);
    if (picture_new_chain(context, chain, &mask->chain.transform, error) < 0)
        return error->code;
    transform_make_mask(mask->chain.transform, 0);
    bool may_vary = mask->follows ? mask->follows->ragged : context->ragged;
    picture_choose_shape(field, mask_layout, mask->chain.transform, may_vary);
    return 0;
}

const struct field *mask_field_image(const struct field *field)
{
    const struct mask_state *mask = field->type == &mask_field ? field->state : NULL;
    if (!mask || !mask->follows)
        return NULL;
    return image_field_first_view(mask->follows) ?: mask->follows;
}

static int measure(struct field *field, struct field_worker *worker,
                   const struct field_input *input, struct error *error)
{
    const struct mask_state *mask = field->state;
    struct image_size size;
    int result =
        picture_measure(&mask->decoding, mask->chain.transform, worker, input, &size, error);
    if (result == 0)
        picture_set_shape(field, mask_layout, size);
    return result;
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    const struct mask_state *mask = field->state;
    AUTO(picture) struct picture picture = {0};
    int result = picture_open(&picture, &mask->decoding, worker, input, error);
    if (result != 0)
        return result;
    struct image_size size = picture.header.size;
    if (mask->follows && !same_size(size, input->followed_size))
        return fail(error, EBADMSG, "it is %u high and %u wide, but '%s' is %u high and %u wide",
                    size.height, size.width, mask->follows->name, input->followed_size.height,
                    input->followed_size.width);
    struct transform_plan plan;
    AUTO(row_memory) struct row_memory row = {0};
    return picture_plan(&picture, field, mask->chain.transform, worker, input->key, &plan, error)
               ?: picture_place_row(field, mask_layout, plan.output, output, &row, error)
 ?: mask_render(&mask->chain, &picture, worker, input->key, &plan, row.data,
                              error);
}

const struct field_type mask_field = {
    .name = "Mask",
    .kind = COLUMN_MASK,
    .other_kinds = 1 << COLUMN_IMAGE | 1 << COLUMN_BYTES | 1 << COLUMN_ARRAY,
    .state_size = sizeof(struct mask_state),
    .configure = configure,
    .link = link_to_image,
    .measure = measure,
    .fill = fill,
    .cleanup = cleanup,
};

/* The Mask field: class indices, moved as the pixels of their image are. */
#include <inttypes.h>

#include "common/util.h"
#include "engine/field_value.h"
#include "engine/mask_indices.h"

#define DEFAULT_FILL 255

static void set_shape(struct field *field, struct image_size size)
{
    field->ndim = 2;
    field->shape[0] = size.height;
    field->shape[1] = field->strides[0] = size.width;
    field->strides[1] = 1;
}

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    int exif_transpose = false;
    const char *dtype = "int64", *follows = NULL;
    json_int_t fill = DEFAULT_FILL;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?s, s?I, s?s, s?b}", "follows", &follows,
                       "fill", &fill, "dtype", &dtype, "exif_transpose", &exif_transpose) < 0)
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
    field->exif_transpose = exif_transpose;
    field->mask_fill = (int32_t)fill;
    return 0;
}

static int link_to_image(struct field *field, struct field *fields,
                         const struct field_context *context, struct error *error)
{
    const json_t *spec = json_array_get(context->specs, context->index);
    const char *name = json_string_value(json_object_get(spec, "follows"));
    unsigned chain = context->index;
    for (unsigned i = 0; !field->follows && i < json_array_size(context->specs); i++) {
        if (fields[i].type == &image_field && (!name || strcmp(fields[i].name, name) == 0)) {
            field->follows = &fields[i];
            chain = i;
        }
    }
    if (name && !field->follows)
        return fail(error, EINVAL, "field '%s' follows '%s', which is not an Image field",
                    field->name, name);
    if (picture_new_chain(context, chain, &field->transform, error) < 0)
        return error->code;
    transform_make_mask(field->transform, 0);
    struct image_size size;
    field->needs_measuring = !transform_fixed_size(field->transform, &size);
    if (!field->needs_measuring)
        set_shape(field, size);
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

static int fill(const struct field *field, struct tools *tools, const struct field_input *input,
                struct field_output output, struct error *error)
{
    AUTO(picture) struct picture picture = {0};
    int result = picture_open(&picture, field, tools, input, error);
    if (result != 0)
        return result;
    struct image_size size = picture.header.size;
    if (field->follows && !same_size(size, input->followed_size))
        return fail(error, EBADMSG, "it is %u high and %u wide, but '%s' is %u high and %u wide",
                    size.height, size.width, field->follows->name, input->followed_size.height,
                    input->followed_size.width);
    struct transform_plan plan;
    if ((result = picture_plan(&picture, field, tools, input->key, &plan, error)) != 0)
        return result;

    return mask_render(field, &picture, tools, input->key, &plan, output.data, error);
}

const struct field_type mask_field = {"Mask",
                                      COLUMN_MASK,
                                      1 << COLUMN_IMAGE | 1 << COLUMN_BYTES | 1 << COLUMN_ARRAY,
                                      configure,
                                      measure,
                                      fill,
                                      .link = link_to_image};

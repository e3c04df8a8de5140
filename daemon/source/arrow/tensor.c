#include "source/arrow/tensor.h"

#include <jansson.h>

static int fail_damaged(struct error *error)
{
    return fail(error, EBADMSG, "the shape of a fixed_shape_tensor is damaged");
}

/* `shape` is that of the stored items. Dimension i of the tensor is their permutation[i]. */
static bool read_dimensions(const json_t *shape, const json_t *permutation, uint32_t items,
                            struct tensor_type *type)
{
    uint32_t sizes[VALUE_MAX_DIMS], strides[VALUE_MAX_DIMS], stride = 1;
    for (size_t i = type->ndim; i-- > 0;) {
        strides[i] = stride;
        if (__builtin_add_overflow(json_integer_value(json_array_get(shape, i)), 0, &sizes[i]) ||
            __builtin_mul_overflow(stride, sizes[i], &stride))
            return false;
    }
    unsigned used = 0;
    for (size_t i = 0; i < type->ndim; i++) {
        size_t from = json_array_size(permutation)
                          ? (size_t)json_integer_value(json_array_get(permutation, i))
                          : i;
        if (from >= type->ndim || used >> from & 1)
            return false;
        used |= 1U << from;
        type->shape[i] = sizes[from];
        type->strides[i] = strides[from];
        type->is_permuted |= from != i;
    }
    return stride == items;
}

int tensor_type_parse(const char *metadata, uint32_t items, struct tensor_type *type,
                      struct error *error)
{
    errno = 0;
    json_auto_t *root = json_loads(metadata, 0, NULL);
    const json_t *shape = json_object_get(root, "shape");
    if (!json_is_array(shape))
        return errno == ENOMEM ? fail_no_memory(error) : fail_damaged(error);
    if ((type->ndim = json_array_size(shape)) > VALUE_MAX_DIMS)
        return 0;
    return read_dimensions(shape, json_object_get(root, "permutation"), items, type)
               ? 0
               : fail_damaged(error);
}

bool tensor_types_equal(const struct tensor_type *left, const struct tensor_type *right)
{
    return left->ndim == right->ndim &&
           memcmp(left->shape, right->shape, sizeof(left->shape)) == 0 &&
           memcmp(left->strides, right->strides, sizeof(left->strides)) == 0;
}

/* Copies the items from dimension `dim` on, and gives the end of what it wrote. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by VALUE_MAX_DIMS
static uint8_t *gather(const struct tensor_type *type, size_t dim, const uint8_t *from,
                       size_t width, uint8_t *out)
{
    size_t step = type->strides[dim] * width;
    for (size_t i = 0; i < type->shape[dim]; i++, from += step) {
        if (dim + 1 < type->ndim)
            out = gather(type, dim + 1, from, width, out);
        else if (width == 1)
            *out++ = *from;
        else if (width == 4) /* a constant size is copied inline */
            out = mempcpy(out, from, 4);
        else
            out = mempcpy(out, from, width);
    }
    return out;
}

int tensor_reshape(const struct tensor_type *type, struct value *value, struct error *error)
{
    value->ndim--;
    for (size_t i = 0; i < type->ndim; i++)
        value->shape[value->ndim++] = type->shape[i];
    if (!type->is_permuted || value->size == 0)
        return 0;
    uint8_t *ordered = malloc(value->size);
    if (!ordered)
        return fail_no_memory(error);
    for (uint8_t *out = ordered; out < ordered + value->size;)
        out = gather(type, 0, value->bytes + (out - ordered), dtype_size(value->dtype), out);
    free(value->owned);
    value->bytes = value->owned = ordered;
    value->origin = 0;
    return 0;
}

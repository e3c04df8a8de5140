/* The fixed_shape_tensor extension type: a fixed-size list of numbers that has a shape. */
#pragma once

#include "base/value.h"
#include "common/error.h"

#define TENSOR_EXTENSION "arrow.fixed_shape_tensor"

struct tensor_type {
    size_t ndim; /* 0 for a plain list. If over VALUE_MAX_DIMS, the rest is zeroed. */
    uint32_t shape[VALUE_MAX_DIMS];
    uint32_t strides[VALUE_MAX_DIMS]; /* in items, as they are stored */
    bool is_permuted;
};

/* Fills a zeroed type from the extension's metadata. `items` is the length of each list. */
int tensor_type_parse(const char *metadata, uint32_t items, struct tensor_type *type,
                      struct error *error);
bool tensor_types_equal(const struct tensor_type *left, const struct tensor_type *right);

/*
 * Replaces the last dimension of `value` with the tensor's, in C order. They must fit in `shape`.
 */
int tensor_reshape(const struct tensor_type *type, struct value *value, struct error *error);

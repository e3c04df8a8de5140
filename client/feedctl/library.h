/* libfeedd's public calls, with this program's errors and cleanups. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"
#include "feedd/feedd.h"

/* Converts a libfeedd result: 0 for any success, or the failure with its message in `error`. */
static inline int check_library(int result, struct error *error)
{
    return result < 0 ? fail(error, -result, "%s", feedd_error_message()) : 0;
}

/* In bytes. */
static inline size_t tensor_size(const struct feedd_tensor *tensor)
{
    size_t size = tensor->dtype.bits / 8;
    for (int32_t axis = 0; axis < tensor->ndim; axis++)
        size *= (size_t)tensor->shape[axis];
    return size;
}

static inline void feedd_loader_cleanup(struct feedd_loader **loader)
{
    feedd_loader_close(*loader);
}

static inline void feedd_batch_cleanup(struct feedd_batch **batch)
{
    feedd_batch_release(*batch);
}

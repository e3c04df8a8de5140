/* Element types. The numbers cross the wire. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum dtype {
    DTYPE_UINT8 = 1,
    DTYPE_INT64 = 2,
    DTYPE_FLOAT32 = 3,
    DTYPE_FLOAT16 = 4,
    DTYPE_BFLOAT16 = 5,
    DTYPE_BOOL = 6,
    DTYPE_INT8 = 7,
    DTYPE_INT16 = 8,
    DTYPE_INT32 = 9,
    DTYPE_UINT16 = 10,
    DTYPE_UINT32 = 11,
    DTYPE_UINT64 = 12,
    DTYPE_FLOAT64 = 13,
};

/* Bytes per element; 0 for a number that names no type. */
static inline size_t dtype_size(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_UINT8:
    case DTYPE_INT8:
    case DTYPE_BOOL:
        return 1;
    case DTYPE_INT16:
    case DTYPE_UINT16:
    case DTYPE_FLOAT16:
    case DTYPE_BFLOAT16:
        return 2;
    case DTYPE_INT32:
    case DTYPE_UINT32:
    case DTYPE_FLOAT32:
        return 4;
    case DTYPE_INT64:
    case DTYPE_UINT64:
    case DTYPE_FLOAT64:
        return 8;
    }
    return 0;
}

static inline bool dtype_is_float(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16 || dtype == DTYPE_FLOAT32 ||
           dtype == DTYPE_FLOAT64;
}

static inline bool dtype_is_signed_integer(enum dtype dtype)
{
    return dtype == DTYPE_INT8 || dtype == DTYPE_INT16 || dtype == DTYPE_INT32 ||
           dtype == DTYPE_INT64;
}

/* As NumPy and PyTorch spell it. */
static inline const char *dtype_text(enum dtype dtype)
{
    static const char *const names[] = {
        [DTYPE_UINT8] = "uint8",     [DTYPE_INT64] = "int64",       [DTYPE_FLOAT32] = "float32",
        [DTYPE_FLOAT16] = "float16", [DTYPE_BFLOAT16] = "bfloat16", [DTYPE_BOOL] = "bool",
        [DTYPE_INT8] = "int8",       [DTYPE_INT16] = "int16",       [DTYPE_INT32] = "int32",
        [DTYPE_UINT16] = "uint16",   [DTYPE_UINT32] = "uint32",     [DTYPE_UINT64] = "uint64",
        [DTYPE_FLOAT64] = "float64",
    };
    return dtype_size(dtype) ? names[dtype] : "unknown";
}

/* The dtype with this name, or 0. */
static inline enum dtype dtype_named(const char *name)
{
    for (enum dtype dtype = 1; dtype_size(dtype); dtype++) {
        if (strcmp(dtype_text(dtype), name) == 0)
            return dtype;
    }
    return (enum dtype){0}; /* NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange) */
}

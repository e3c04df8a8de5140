/* Element types. The numbers cross the wire. */
#pragma once

#include <stddef.h>
#include <stdint.h>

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

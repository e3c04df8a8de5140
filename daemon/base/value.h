/* One column of one sample, as a source hands it to a field. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/dtype.h"

#define VALUE_MAX_DIMS 7

/*
 * If `dtype` is 0, the value is text or the bytes of a file such as a JPEG. Otherwise it is an
 * array in C order and this machine's byte order, perhaps unaligned. A number has no dimensions.
 * Raw pixels are uint8 of height x width, or height x width x channels. A value starts zeroed, and
 * must not be moved because `bytes` may point into it.
 */
struct value {
    const uint8_t *bytes;
    size_t size;
    enum dtype dtype;
    unsigned ndim;
    int64_t shape[VALUE_MAX_DIMS];

    /* Set by fetch_value(). Equal origins mean equal bytes; 0 is unknown. */
    uint64_t origin;
    size_t excerpt_offset; /* where `bytes` starts in the whole value */
    size_t omitted;        /* bytes of the whole value that are not in `bytes` */

    /* RGB that has been through its field's early steps, with IMAGE_ROW_SLACK bytes after it. */
    bool is_prepared;

    bool is_null; /* a table's cell that has no value, and so no bytes */

    uint32_t sample_rate; /* of an array of audio; 0 if nothing states it */

    void *owned;        /* freed with the value */
    uint8_t inline_[8]; /* storage for a single number */
};

static inline void value_set_number(struct value *value, enum dtype dtype, const void *number)
{
    value->dtype = dtype;
    value->size = dtype_size(dtype);
    value->bytes = memcpy(value->inline_, number, value->size);
}

static inline void value_set_text(struct value *value, const char *text)
{
    value->bytes = (const uint8_t *)text;
    value->size = strlen(text);
}

static inline void value_cleanup(struct value *value)
{
    free(value->owned);
    *value = (struct value){0};
}

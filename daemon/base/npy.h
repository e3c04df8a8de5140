/* The header of a NumPy .npy file, versions 1 to 3. */
#pragma once

#include <stdbool.h>

#include "base/value.h"
#include "common/error.h"

/* One more than a value has, for a file whose first dimension counts samples. */
#define NPY_MAX_DIMS (VALUE_MAX_DIMS + 1)

struct npy_header {
    enum dtype dtype;
    unsigned ndim;
    int64_t shape[NPY_MAX_DIMS];
    uint64_t data_offset, data_size; /* their sum fits in 63 bits */
    bool swapped;                    /* the byte order is not this machine's */
    bool fortran_order;              /* false wherever both orders are the same */
};

bool npy_has_magic(const uint8_t *bytes, size_t size);

/*
 * Parses the first `size` bytes of a file, and does not check that the data is there. Fails with
 *
 *   -EAGAIN   if it needs the first `header->data_offset` bytes, which is at most about 1 MiB
 *   -EINVAL   for a sound array that feedd cannot deliver, such as one of objects
 *   -EBADMSG  for anything else
 */
int npy_parse_header(const uint8_t *bytes, size_t size, struct npy_header *header,
                     struct error *error);

/* Reverses the bytes of each element, in place. */
void npy_swap_bytes(uint8_t *data, size_t size, enum dtype dtype);

/*
 * Fills the zeroed `value` with the array in a whole file. The value points into `bytes`, or owns a
 * copy if the byte or element order had to change. Returns 0, -ENOMEM, or -EINVAL or -EBADMSG as
 * above.
 */
int npy_load(const uint8_t *bytes, size_t size, struct value *value, struct error *error);

/* How MDS stores one value. */
#pragma once

#include <endian.h>

#include "source/source.h"

struct mds_encoding {
    enum {
        MDS_AS_IS,
        MDS_NUMBER,
        MDS_NDARRAY
    } form;
    enum dtype dtype; /* 0 if each array stores its own */
    unsigned ndim;    /* 0 if each array stores its own shape */
    int64_t shape[VALUE_MAX_DIMS];
};

static inline uint32_t mds_u32(const uint8_t *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof(number));
    return le32toh(number);
}

/* Fills `encoding`. Returns an unnamed column, with a refusal if the encoding is unsupported. */
struct column mds_parse_encoding(const char *text, struct mds_encoding *encoding);

/* The value may point into `bytes`. Fails with -EBADMSG. */
int mds_decode(const struct mds_encoding *encoding, const uint8_t *bytes, size_t size,
               struct value *value, struct error *error);

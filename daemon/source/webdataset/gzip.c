#include "source/webdataset/gzip.h"

#include <libdeflate.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/util.h"

#define MAX_UNPACKED_SIZE GIB

static void decompressor_cleanup(struct libdeflate_decompressor **decompressor)
{
    libdeflate_free_decompressor(*decompressor);
}

int gunzip_value(const uint8_t *bytes, size_t size, struct value *value, struct error *error)
{
    AUTO(decompressor)
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    AUTO_FREE uint8_t *unpacked = NULL;
    size_t capacity = 0, used = 0;
    /* A gzip file may be several, joined. */
    for (size_t wanted = 4 * size + KIB; size > 0 || !unpacked;) {
        if (!decompressor || array_reserve(&unpacked, &capacity, wanted, 1) < 0)
            return fail_no_memory(error);
        size_t consumed, produced;
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, bytes, size, unpacked + used, capacity - used, &consumed, &produced);
        if (result == LIBDEFLATE_INSUFFICIENT_SPACE && capacity < MAX_UNPACKED_SIZE) {
            wanted = MIN(4 * capacity, MAX_UNPACKED_SIZE);
            continue;
        }
        if (result != LIBDEFLATE_SUCCESS)
            return fail(error, EBADMSG,
                        result == LIBDEFLATE_INSUFFICIENT_SPACE ? "it unpacks to over 1 GiB"
                                                                : "its gzip data is damaged");
        bytes += consumed;
        size -= consumed;
        used += produced;
    }
    value->bytes = value->owned = TAKE(unpacked);
    value->size = used;
    return 0;
}

#include "source/unpack.h"

#include "cache/disk/decompress.h"
#include "source/webdataset/tar.h"

bool is_compressed(const uint8_t *head)
{
    /* A tar file starts with a name, which could look like a compression magic. */
    return decompressor_for(head) && !tar_header_is_sound(head);
}

int unpack_files(const struct source_request *request, const struct source_file *files,
                 const bool *candidates, size_t count, struct unpacked **opened,
                 struct error *error)
{
    struct unpack_request unpack = {source_cache_request(request), files, count, candidates,
                                    .is_compressed = is_compressed};
    return unpacked_open(&unpack, opened, error);
}

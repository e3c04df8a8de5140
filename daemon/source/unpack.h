/* How a format reads shards that may be compressed whole. */
#pragma once

#include "cache/disk/unpack.h"
#include "source/source.h"

/* Whether a file that starts with these SOURCE_HEAD_SIZE bytes needs unpacking. */
bool is_compressed(const uint8_t *head);

/* unpacked_open(), for a request. */
int unpack_files(const struct source_request *request, const struct source_file *files,
                 const bool *candidates, size_t count, struct unpacked **opened,
                 struct error *error);

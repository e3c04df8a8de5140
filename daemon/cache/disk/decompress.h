/* Streams a file that is compressed whole: gzip, zstd, bzip2 or xz. */
#pragma once

#include "store/file.h"

#define CODEC_MAGIC_SIZE 6

struct decompressor;

/* Detects the codec from a file's first CODEC_MAGIC_SIZE bytes. NULL if it is not compressed. */
const struct decompressor *decompressor_for(const uint8_t *head);

typedef int (*decompress_sink)(void *context, const uint8_t *bytes, size_t size,
                               struct error *error);

/*
 * Sends the unpacked bytes to `sink`, through concatenated streams: 1 MiB at a time, and then the
 * rest, which may be nothing. -EBADMSG if the file is cut or damaged.
 */
int decompress_file(const struct decompressor *codec, const struct source_file *file,
                    decompress_sink sink, void *context, struct error *error);

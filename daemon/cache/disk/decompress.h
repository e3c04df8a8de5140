/* Streams compressed data: a whole file in gzip, zstd, bzip2 or xz, or a part of a file. */
#pragma once

#include "store/file.h"

#define CODEC_MAGIC_SIZE 6

struct decompressor;

/* Detects the codec from a file's first CODEC_MAGIC_SIZE bytes. NULL if it is not compressed. */
const struct decompressor *decompressor_for(const uint8_t *head);

/* For formats that name their codec. */
extern const struct decompressor lz4_frame_decompressor, zstd_decompressor;

typedef int (*decompress_sink)(void *context, const uint8_t *bytes, size_t size,
                               struct error *error);

/*
 * Unpacks `size` bytes at `offset`, through concatenated streams, and sends the result to `sink` in
 * pieces. -EBADMSG if the data is cut or damaged.
 */
int decompress_range(const struct decompressor *codec, struct file_reader *reader, uint64_t offset,
                     uint64_t size, decompress_sink sink, void *context, struct error *error);

/* decompress_range() for a whole file. */
int decompress_file(const struct decompressor *codec, const struct source_file *file,
                    decompress_sink sink, void *context, struct error *error);

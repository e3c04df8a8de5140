/*
 * The public interface of JPEG seek tables. The decoder builds a table the first time that it reads
 * a baseline JPEG. With that table, a later read needs only the bytes of the crop's rows, and
 * decodes only the blocks under the crop.
 */
#pragma once

#include <stdbool.h>

#include "base/image.h"

/* Plain bytes, aligned to 4, safe to copy and store. Raise the version if the layout changes. */
struct seek_table;
#define SEEK_TABLE_VERSION 1

/* A table is worth keeping if it, plus 32 bytes of bookkeeping, is at most 1/25 of its file. */
#define SEEK_TABLE_KEEPING_BYTES 32
#define SEEK_TABLE_SHARE 25

static inline size_t seek_table_size_limit(size_t file_size)
{
    size_t share = file_size / SEEK_TABLE_SHARE;
    return share > SEEK_TABLE_KEEPING_BYTES ? share - SEEK_TABLE_KEEPING_BYTES : 0;
}

struct byte_span {
    size_t offset, size;
};

/* Validates stored bytes and returns them as a table that is safe to decode with, or NULL. */
const struct seek_table *seek_table_from(const void *bytes, size_t size);

size_t seek_table_size(const struct seek_table *table);
size_t seek_table_file_size(const struct seek_table *table);
bool seek_table_is_worth_keeping(const struct seek_table *table);

bool seek_table_is_grey(const struct seek_table *table);

/* What decoder_open() would report. */
struct image_size seek_table_image_size(const struct seek_table *table, bool exif_transpose);

/* The bytes of the file that decoder_read() needs for this crop. */
struct byte_span seek_table_span(const struct seek_table *table, bool exif_transpose,
                                 struct image_rect crop);

/*
 * A file that is compressed cannot be read at random in place, so the disk cache keeps an unpacked
 * copy. Each block of a copy is compared with its checksum when the engine first reads it. A read
 * of a damaged copy removes the copy and fails with -EUCLEAN, and the next open unpacks it again.
 */
#pragma once

#include "cache/disk/decompress.h"
#include "cache/disk/disk_cache.h"
#include "store/file.h"

/* Holds the copies until it is freed. */
struct unpacked;

/* For a format whose files have compressed parts, and which lays out their copies itself. */
struct unpack_recipe {
    const char *kind;      /* names the format and the version of the layout */
    const uint64_t *sizes; /* of each file's copy, so that none is begun unless all can fit */
    /* Sends a copy's bytes to `sink`, in pieces of any size. An empty piece tells those who wait
     * that work goes on. Called from several threads at once.
     */
    int (*write)(const void *context, size_t number, decompress_sink sink, void *sink_context,
                 struct error *error);
    const void *context;
};

struct unpack_request {
    struct cache_request cache;
    const struct source_file *files;
    size_t count;
    const bool *candidates;                     /* the files to look at; NULL for all */
    bool (*is_compressed)(const uint8_t *head); /* by a file's first SOURCE_HEAD_SIZE bytes */
    const struct unpack_recipe *recipe; /* instead of `is_compressed`: unpacks every candidate */
};

/* Unpacks the compressed files, in parallel and once for all who ask. Errors name the original. */
int unpacked_open(const struct unpack_request *request, struct unpacked **opened,
                  struct error *error);
void unpacked_free(struct unpacked *unpacked);

/* What to read in place of each file: its copy, or itself. */
const struct source_file *unpacked_files(const struct unpacked *unpacked);

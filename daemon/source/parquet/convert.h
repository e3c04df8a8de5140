/*
 * Decodes a Parquet file into the Arrow file that is its unpacked copy.
 *
 * The copy lists every column, but has values only for the chosen ones. A large value of a text,
 * binary or image column is empty there. Its struct place is in another column, whose name is
 * PLACES_PREFIX and then that column's name. These columns come last.
 */
#pragma once

#include <semaphore.h>

#include "cache/disk/decompress.h"
#include "source/source.h"

#define PLACES_PREFIX "feedd.places."

/* Of the copy's layout. */
#define CONVERT_VERSION 1

struct conversion {
    const struct source_request *request;
    struct strings columns; /* the chosen ones, as text_escape() gives their names */
    sem_t *turns;           /* counts the files that may be converted at once */
};

static inline void conversion_cleanup(struct conversion *conversion)
{
    strings_cleanup(&conversion->columns);
}

bool conversion_has_column(const struct conversion *conversion, const char *name);

/* Converts one of the request's files. `context` is a struct conversion. Blocks. Errors do not name
 * the file. */
int convert_file(const void *context, size_t number, decompress_sink sink, void *sink_context,
                 struct error *error);

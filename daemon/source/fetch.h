/*
 * How a source reads a sample's bytes without blocking. The source asks for a range. If the range
 * has not been read, it is recorded as wanted and the source returns -EAGAIN; the engine reads it
 * and calls the source again. A format that needs a header before its data is thus straight-line
 * code.
 */
#pragma once

#include <sys/queue.h>

#include "base/shared_bytes.h"
#include "base/value.h"
#include "store/file.h"

#define FETCH_MAX_WANTED 16

struct range {
    struct source_file file;
    uint64_t offset, length;
};

struct chunk {
    SLIST_ENTRY(chunk) link;
    struct range range;
    uint64_t version_key; /* of the file when it was read, or 0 */
    const uint8_t *bytes;
    struct shared_bytes *shared; /* holds `bytes`; NULL if they follow this struct */
};

/* The wanted part of a value. It applies only if the value has `whole_size` bytes. */
struct excerpt {
    uint64_t whole_size; /* 0 to want the whole value */
    uint64_t offset, size;
};

/* As `whole_size`, with a `size` of 0: asks only for the value's size. */
#define EXCERPT_OF_ANY UINT64_MAX

/* Starts zeroed. */
struct fetch {
    SLIST_HEAD(, chunk) chunks;
    struct strings named_files;      /* the paths that fetch_named_file() has met */
    struct source_file *corrections; /* of files that have changed since they were listed */
    unsigned correction_count;
    struct range wanted[FETCH_MAX_WANTED];
    unsigned wanted_count;
    struct excerpt excerpt; /* set by the caller, for the value that it asks for next */
    unsigned rounds;        /* reads since the last fetch_move_on() */
    void *memo;             /* the source's state for this sample, from malloc() */
    char *blamed_path;      /* the file that an error is about, if it is not the sample's first */
};

/*
 * Returns 0 with `*bytes` valid until the sample is done; -EAGAIN, without setting `error`, if the
 * range must be read first; or -EBADMSG if the range is past the file's end or over 2 GiB.
 */
int fetch_bytes(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, const uint8_t **bytes, struct error *error);

/*
 * Like fetch_bytes(), for a value that is a range of a file, unchanged. The source must not look at
 * the bytes, which may be only an excerpt.
 */
int fetch_value(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, struct value *value, struct error *error);

/*
 * Like fetch_value(), for the whole of a file whose path is the value of a cell. The first read
 * finds the file's size, so the source must set `has_unchecked_listing`.
 */
int fetch_named_file(struct fetch *fetch, struct store *store, const struct value *path,
                     struct value *value, struct error *error);

/* For a source that copies what it reads: frees all but the latest few chunks. */
void fetch_move_on(struct fetch *fetch);

/* Extends the wanted ranges by up to `bytes`, which the source will need next. */
void fetch_read_ahead(struct fetch *fetch, uint64_t bytes);

/*
 * For scans while a dataset opens: reads one wanted range, with read-ahead. Blocks. Errors name the
 * file.
 */
int fetch_serve(struct fetch *fetch, struct error *error);

/* For the engine: merges nearby wanted ranges, returns one range to read, and clears the list. */
struct range fetch_next_range(struct fetch *fetch);

/* Adds a buffer that a read must fill before the source is called again. NULL if out of memory. */
uint8_t *fetch_add_chunk(struct fetch *fetch, const struct range *range);

/* Adds bytes that were already read, taking a reference to `shared`. False if out of memory. */
bool fetch_add_shared_chunk(struct fetch *fetch, const struct range *range,
                            struct shared_bytes *shared, const uint8_t *bytes);

/* Records the version that the file had when the latest chunk was read. */
void fetch_note_version(struct fetch *fetch, const struct file_version *version);

/* Records a listed file's new size, for later values that are the whole file. */
bool fetch_correct_file(struct fetch *fetch, const struct source_file *file);

/* Removes the latest chunk, after its read failed. */
void fetch_drop_chunk(struct fetch *fetch);

void fetch_cleanup(struct fetch *fetch);

/*
 * How a source gets at a sample's bytes without ever blocking. It asks for a range. If that has not
 * been read, the range is noted and the source returns -EAGAIN; it is called again when the bytes
 * are there. So a format that needs a header before its data is still straight-line code.
 */
#pragma once

#include <sys/queue.h>

#include "shared_bytes.h"
#include "source/file.h"
#include "value.h"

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
    struct shared_bytes *shared; /* which they lie in; NULL if they follow here */
};

/* The only part of a value that is wanted, provided that the value has the expected size. */
struct excerpt {
    uint64_t whole_size; /* 0 for all of any value */
    uint64_t offset, size;
};

/* As a whole_size, with a size of 0: how large the value is, and nothing of it. */
#define EXCERPT_OF_ANY UINT64_MAX

/* Starts zeroed. */
struct fetch {
    SLIST_HEAD(, chunk) chunks;
    struct source_file *corrections; /* of files that have changed since they were listed */
    unsigned correction_count;
    struct range wanted[FETCH_MAX_WANTED];
    unsigned wanted_count;
    struct excerpt excerpt; /* set by the caller, for the value that it asks for next */
    unsigned rounds;        /* reads since the source last moved on */
    void *memo;             /* the source's own work on the sample, from malloc() */
    char *culprit;          /* the file that an error is about, if it is not the sample's first */
};

/*
 * The bytes stay until the sample is done. Fails with -EAGAIN, leaving `error` alone, or with
 * -EBADMSG for a range that is past the file's end or over 2 GiB.
 */
int fetch_bytes(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, const uint8_t **bytes, struct error *error);

/*
 * The same for a value that is a range of a file just as it stands. The source must not look at the
 * bytes, which may be an excerpt.
 */
int fetch_value(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, struct value *value, struct error *error);

/* For a source that copies what it reads: lets all but the latest chunks go. */
void fetch_move_on(struct fetch *fetch);

/* Has the wanted ranges take in up to `bytes` more, which will be wanted next. */
void fetch_read_ahead(struct fetch *fetch, uint64_t bytes);

/* Blocks, and is for scans while a dataset opens. Reads one wanted range and beyond. Errors name
 * the file.
 */
int fetch_serve(struct fetch *fetch, struct error *error);

/* For the engine. Joins wanted ranges that lie close together, gives one such read, and forgets
 * them all.
 */
struct range fetch_next_range(struct fetch *fetch);

/* Room for a read, which must fill it before the source is called again. NULL if memory is short.
 */
uint8_t *fetch_add_chunk(struct fetch *fetch, const struct range *range);

/* The same for bytes that have been read, and lie in a buffer that this then shares. */
bool fetch_add_shared_chunk(struct fetch *fetch, const struct range *range,
                            struct shared_bytes *shared, const uint8_t *bytes);

/* Follows the read into the latest chunk, with the version that its file had. */
void fetch_note_version(struct fetch *fetch, const struct file_version *version);

/* From now on, a value that is all of a listed file has the size given here. */
bool fetch_correct_file(struct fetch *fetch, const struct source_file *file);

/* Takes the latest chunk back, if it was not filled. */
void fetch_drop_chunk(struct fetch *fetch);

void fetch_cleanup(struct fetch *fetch);

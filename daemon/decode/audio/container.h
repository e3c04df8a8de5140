/*
 * Compares the length that an audio file states with the bytes that it has. libsndfile does not: it
 * reads a cut file as a shorter one, a length of 0 as no audio, and often a trailing tag as
 * samples.
 */
#pragma once

#include <ogg/ogg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Bytes that a codec's library reads as a file. A few of them can be replaced without a copy. */
struct memory_file {
    const uint8_t *data;
    size_t size;
    int64_t position;

    /* Reads return `patch` at this offset, to fill in a length that the writer left unset. */
    size_t patch_offset, patch_size;
    uint8_t patch[8];
};

/* As lseek() and read(). */
int64_t memory_file_seek(struct memory_file *file, int64_t offset, int whence);
int64_t memory_file_read(struct memory_file *file, void *out, int64_t count);

struct container {
    struct memory_file file;  /* the bytes for the decoder to read */
    uint64_t stated_frames;   /* 0 unless the decoder must compare its own count with this */
    bool holds_mpeg;          /* `file` is the data chunk of a WAV file, and is MPEG audio */
    bool mpeg_is_whole;       /* the chunk has its stated size, but may end in mid-frame */
    bool must_read_end;       /* only decoding the last frame can show that the file is whole */
    const uint8_t *end;       /* the end of the inspected bytes */
    const uint8_t *next_link; /* the next stream of a chained Ogg file, or NULL */
};

/* Fills `container`. Returns 0, even for an unknown format, or -EBADMSG for a truncated file. */
int container_inspect(const uint8_t *data, size_t size, struct container *container,
                      struct error *error);

/* The step of container_inspect() for a `container->file` that starts as FLAC. */
int flac_inspect(struct container *container, struct error *error);

/* False unless a whole Ogg page starts at `data`. The page points into those bytes. */
bool ogg_view_page(const uint8_t *data, size_t size, ogg_page *page);
bool ogg_checksum_matches(ogg_page page);

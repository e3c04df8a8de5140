/*
 * Compares the length that an audio file states with the bytes that it has. libsndfile does not: it
 * reads a cut file as a shorter one, a length of 0 as no audio, and often a trailing tag as
 * samples.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "decode/audio/memory_file.h"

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

/* The steps of container_inspect() for a `container->file` that starts as FLAC or Ogg. */
int flac_inspect(struct container *container, struct error *error);
int ogg_inspect(struct container *container, struct error *error);

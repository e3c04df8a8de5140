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
    struct memory_file file;  /* what the decoder is to read */
    uint64_t stated_frames;   /* 0 unless the decoder must compare its own count with this */
    bool holds_mpeg;          /* `file` is the data chunk of a WAV file, and is MPEG audio */
    bool mpeg_is_whole;       /* that chunk has its stated size, though it may end in mid-frame */
    bool must_read_end;       /* only decoding the last frame can show that the file is whole */
    const uint8_t *end;       /* of all the bytes that were inspected */
    const uint8_t *next_link; /* of a chain of Ogg files, or NULL */
};

/* Takes any bytes. Fails with -EBADMSG if they are of a known format and cut short. */
int container_inspect(const uint8_t *data, size_t size, struct container *container,
                      struct error *error);

/* Parts of that, for a container whose `file` starts with their format's magic. */
int flac_inspect(struct container *container, struct error *error);
int ogg_inspect(struct container *container, struct error *error);

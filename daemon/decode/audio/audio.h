/* Decodes and resamples audio files and arrays to mono floats, a block at a time. */
#pragma once

#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "decode/audio/bounds.h"
#include "decode/audio/table.h"

struct audio;

/*
 * Opens a file to be read at `rate` Hz: finds its length and checks that it is not truncated.
 * `data` must outlive `*opened`, which the caller frees. Returns 0, -EBADMSG or -ENOMEM.
 */
int audio_open(const uint8_t *data, size_t size, uint32_t rate, struct audio **opened,
               struct error *error);

struct audio_array {
    const float *frames; /* mono */
    size_t length;
    uint32_t rate;
};

/* Like audio_open(), for frames that are already decoded and only need resampling. */
int audio_open_array(struct audio_array array, uint32_t rate, struct audio **opened,
                     struct error *error);

void audio_free(struct audio *audio);
DEFINE_AUTO(audio)

/* The length in frames, at the rate passed to audio_open(). */
uint64_t audio_frames(const struct audio *audio);

struct audio_clip {
    uint64_t start;
    float *frames;
    size_t capacity, length;
};

/*
 * Decodes up to `clip->capacity` frames from `clip->start` on, and sets `clip->length`. The frames
 * equal those of a full decode. Call it at most once. Returns 0, -EBADMSG or -ENOMEM.
 */
int audio_read(struct audio *audio, struct audio_clip *clip, struct error *error);

/* Crops by seek table */

/*
 * Sets `*table`, which the caller frees, if the file can have one: it must be PCM, FLAC, MP3,
 * Vorbis or Opus, and neither unusual nor visibly damaged. PCM and Opus get one only if the caller
 * would keep it, as it does up to `kept_size` bytes. Only Opus is decoded for this. Returns 0 or
 * -ENOMEM.
 */
int audio_build_table(struct audio *audio, size_t kept_size, struct vorbis_setup **vorbis_setup,
                      struct audio_table **table, struct error *error);

/* What audio_frames() would give. */
uint64_t audio_table_frames(const struct audio_table *table, uint32_t rate);

/* The bytes of the file that audio_read_by_table() needs for this clip. */
struct byte_span audio_table_span(const struct audio_table *table, uint32_t rate,
                                  const struct audio_clip *clip);

/* Some or all of a file that has a table. */
struct audio_excerpt {
    const struct audio_table *table;
    const uint8_t *data; /* the byte at `span.offset` */
    struct byte_span span;
};

/*
 * Like audio_open() and audio_read(). Returns 0; -ENOMEM; or -ESTALE if the bytes are not those of
 * the table or do not decode, and the clip must be made without the table.
 */
int audio_read_by_table(const struct audio_excerpt *excerpt, uint32_t rate,
                        struct vorbis_setup **vorbis_setup, struct audio_clip *clip,
                        struct error *error);

/* Decodes and resamples audio files and arrays to mono floats, a block at a time. */
#pragma once

#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"

/* Limits on sample rates, in Hz. They bound the resampler's memory. */
#define AUDIO_MIN_RATE 1000
#define AUDIO_MAX_RATE 768000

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

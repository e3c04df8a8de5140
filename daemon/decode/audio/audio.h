/* Audio files and arrays to mono floats at any rate, a block at a time. */
#pragma once

#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"

/* These bound the resampler's memory. */
#define AUDIO_MIN_RATE 1000
#define AUDIO_MAX_RATE 768000

struct audio;

/*
 * Finds the length, and checks that the file is whole. `data` must outlast the result. Fails with
 * -EBADMSG or -ENOMEM.
 */
int audio_open(const uint8_t *data, size_t size, uint32_t rate, struct audio **opened,
               struct error *error);

struct audio_array {
    const float *frames; /* mono */
    size_t length;
    uint32_t rate;
};

/* The same for frames that need only be resampled. */
int audio_open_array(struct audio_array array, uint32_t rate, struct audio **opened,
                     struct error *error);

void audio_free(struct audio *audio);
DEFINE_AUTO(audio)

/* At the rate that was asked for. */
uint64_t audio_frames(const struct audio *audio);

struct audio_clip {
    uint64_t start;
    float *frames;
    size_t capacity, length;
};

/*
 * Fills the clip as far as the audio goes, with the frames that a whole decode gives. May be called
 * only once. Fails with -EBADMSG or -ENOMEM.
 */
int audio_read(struct audio *audio, struct audio_clip *clip, struct error *error);

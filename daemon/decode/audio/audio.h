/* WAV, FLAC, Ogg and MP3 to mono floats at any rate, a block at a time. */
#pragma once

#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"

/* These bound the resampler's memory. */
#define AUDIO_MIN_RATE 1000
#define AUDIO_MAX_RATE 768000

struct audio;

/* Reads the header. `data` must outlast the result. Fails with -EBADMSG or -ENOMEM. */
int audio_open(const uint8_t *data, size_t size, uint32_t rate, struct audio **opened,
               struct error *error);
void audio_free(struct audio *audio);
DEFINE_AUTO(audio)

/* At the rate that was asked for, going by the header. */
uint64_t audio_frames(const struct audio *audio);

struct audio_clip {
    uint64_t start;
    float *frames;
    size_t capacity, length;
};

/* Once. Fills the clip as far as the audio goes, with the frames that a whole decode gives. */
int audio_read(struct audio *audio, struct audio_clip *clip, struct error *error);

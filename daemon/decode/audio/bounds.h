/* Limits on audio, for files and for their seek tables. */
#pragma once

#include <stdint.h>

/* Sample rates, in Hz. They bound the resampler's memory. */
#define AUDIO_MIN_RATE 1000
#define AUDIO_MAX_RATE 768000

#define AUDIO_MAX_FRAMES (UINT64_C(1) << 40)

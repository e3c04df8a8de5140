/* The interface between audio.c and each audio library. Frames are at the file's own rate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "decode/audio/bounds.h"
#include "decode/audio/container.h"
#include "decode/audio/table.h"

#define AUDIO_BLOCK_SIZE 4096 /* floats; libsndfile allows 1,024 channels */

/* The common part of a decoder, embedded in each library's own struct. */
struct audio_decoder {
    const struct audio_decoder_ops *ops;
    long rate;
    int channels; /* of the frames that were read last */
    uint64_t frames;
    uint64_t frames_in_doubt; /* an intact file may be this much shorter than `frames` */
    bool seeks_exactly;       /* seeking gives the same frames as reading from the start */
};

struct audio_decoder_ops {
    /* Reads up to `*count` interleaved frames into a block, and sets the count: 0 at the end. */
    int (*read)(struct audio_decoder *decoder, float *block, size_t *count, struct error *error);
    /* Needed only if `seeks_exactly`. */
    int (*seek)(struct audio_decoder *decoder, uint64_t frame, struct error *error);
    /* Builds the file's seek table. False if the file is unusual or damaged, and gets none. */
    bool (*survey)(struct audio_decoder *decoder, struct vorbis_setup **vorbis_setup,
                   struct table_builder *builder);
    void (*free)(struct audio_decoder *decoder);
};

/*
 * Both return 0, -ENOENT if they do not recognise the file, -EBADMSG or -ENOMEM. They may set
 * `*decoder` even on failure, and the caller frees it.
 */
int sndfile_decoder_open(const struct container *container, struct audio_decoder **decoder,
                         struct error *error);
int mpeg_decoder_open(const struct container *container, struct audio_decoder **decoder,
                      struct error *error);

/* The survey() of libsndfile's decoder, by codec. */
bool flac_survey(const struct memory_file *file, uint64_t frames, struct table_builder *builder);
bool vorbis_survey(const struct memory_file *file, uint64_t frames, struct vorbis_setup **kept,
                   struct table_builder *builder);

/* Reads `whole`, a decoder of the file, to its end. */
bool opus_survey(const struct memory_file *file, struct audio_decoder *whole,
                 struct table_builder *builder);

/* The bytes between two points of a seek table. */
struct audio_part {
    const struct audio_table *table;
    struct audio_range range;
    const uint8_t *bytes;
    size_t size;
    struct vorbis_setup **vorbis_setup;
};

/*
 * Open a decoder, as above, for a part. `*position` is the frame that the decoder gives first: it
 * comes in as that of the part's first point, and may be advanced as far as the range's first.
 */
int flac_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error);
int mpeg_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error);
int opus_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error);
int pcm_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                  struct error *error);
int vorbis_open_part(const struct audio_part *part, struct audio_decoder **decoder,
                     int64_t *position, struct error *error);

/* Whether the bytes start as a frame of MPEG audio does. */
bool mpeg_has_sync(const uint8_t *data, size_t size);

#define fail_unrecognised(error) \
    fail(error, ENOENT, "it is not audio that libsndfile reads, or its header is damaged")
#define fail_stale_table(error) fail(error, ESTALE, "its seek table does not fit it")
#define fail_cut_short(error, found, stated)                                   \
    fail(error, EBADMSG, "the audio is cut short: it has %llu of %llu frames", \
         (unsigned long long)(found), (unsigned long long)(stated))
#define fail_rate_change(error, from, to)                                              \
    fail(error, EBADMSG, "its sample rate changes from %ld to %ld Hz: split it there", \
         (long)(from), (long)(to))

/*
 * A seek table for audio: the places in one PCM, FLAC, MP3, Vorbis or Opus file at which decoding
 * can start and give exactly the frames of a full decode. A crop then needs only the bytes between
 * two such points.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "decode/seek.h"

/* Raise the version if the layout or the meaning of a point changes. */
#define AUDIO_TABLE_VERSION 1

enum audio_codec {
    AUDIO_FLAC,
    AUDIO_MP3,
    AUDIO_VORBIS,
    AUDIO_OPUS,
    AUDIO_PCM,
    AUDIO_CODECS
};

/* Opus is decoded and checked in whole blocks of this many frames. */
#define OPUS_CHECKED_FRAMES 2048

struct audio_point {
    int64_t frame;     /* how many the earlier bytes give; negative within an encoder's delay */
    uint32_t warm_up;  /* a decoder that starts here is exact from `frame + warm_up` on */
    uint32_t offset;   /* in the file */
    uint64_t checksum; /* of the bytes up to the next point */
};

/* Plain bytes, safe to copy and store. What the codec needs of the header follows the points. */
struct audio_table {
    uint64_t file_size, frames;
    uint32_t codec, rate;
    uint32_t header_size, point_count;
    struct audio_point points[]; /* the last is the end of the audio */
};

/* Validates stored bytes, aligned to 8. Returns them as a table that is safe to use, or NULL. */
const struct audio_table *audio_table_from(const void *bytes, size_t size);

size_t audio_table_size(const struct audio_table *table);
const uint8_t *audio_table_header(const struct audio_table *table);

/* Frames `first` up to `end`, at the file's own rate, and the points that enclose them. */
struct audio_range {
    uint64_t first, end;
    const struct audio_point *from, *to;
};

struct audio_range audio_table_find(const struct audio_table *table, uint64_t first, uint64_t end);

static inline struct byte_span audio_range_span(struct audio_range range)
{
    return (struct byte_span){range.from->offset, range.to->offset - range.from->offset};
}

/* Whether `bytes`, which are the range's span, are those that the table was built from. */
bool audio_range_matches(struct audio_range range, const uint8_t *bytes);

/* The Vorbis codebooks that a thread used last. Each thread keeps a pointer, at first NULL. */
struct vorbis_setup;
void vorbis_setup_free(struct vorbis_setup *setup);

/* Collects a table's points, in order. Starts zeroed but for the file and `kept_size`. */
struct table_builder {
    const uint8_t *file;
    size_t file_size;
    size_t kept_size; /* a larger table would serve only one crop */
    struct audio_table *table;
    size_t spacing; /* the fewest bytes from one point to the next */
};

void table_builder_cleanup(struct table_builder *builder);

/* Makes room for all the points, and for a header. False if out of memory. */
bool table_builder_begin(struct table_builder *builder, enum audio_codec codec, size_t header_size);

/* Adds a point and returns it, or NULL if it is too near the last one. */
struct audio_point *table_builder_add(struct table_builder *builder, const uint8_t *at,
                                      int64_t frame);

/* Adds the end of the audio, and returns the place for the header. */
uint8_t *table_builder_end(struct table_builder *builder, const uint8_t *end, uint64_t frames);

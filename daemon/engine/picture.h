/* What Image, Mask and Array share: one stored image on its way from the decoder. */
#pragma once

#include "decode/raw.h"
#include "engine/field.h"

/* The loader's steps, and then those of the field at `index`. */
int picture_new_chain(const struct field_context *context, unsigned index, struct transform **chain,
                      struct error *error);

/* Whether the sample is turned by its EXIF: as the field says, or else as its format does. */
bool picture_is_turned(const struct field *field, uint64_t id);

/* Of all that decides the field's decoded pixels, besides the files. */
uint64_t picture_options_hash(const struct field *field);

/* One sample's image, opened. Starts zeroed. */
struct picture {
    struct value value;
    struct raw_image raw; /* its pixels are NULL if the decoder has the image */
    struct image_header header;
};

static inline void picture_cleanup(struct picture *picture)
{
    value_cleanup(&picture->value);
}

int picture_open(struct picture *picture, const struct field *field, struct tools *tools,
                 const struct field_input *input, struct error *error);

/* Plans the field's chain. Fails if its result has not the field's size, once that is known. */
int picture_plan(const struct picture *picture, const struct field *field, struct tools *tools,
                 struct draw_key key, struct transform_plan *plan, struct error *error);

/* The size at which the sample leaves the field's chain. */
int picture_measure(const struct field *field, struct tools *tools, const struct field_input *input,
                    struct image_size *size, struct error *error);

/* Waits for this much memory, if a worker may not use it unasked. Gives what to release. */
size_t picture_claim_memory(struct tools *tools, size_t bytes);

/* Sends the crop's rows, of the header's pixel type. Once per picture_open(). */
int picture_read(const struct picture *picture, struct tools *tools, struct image_rect crop,
                 struct row_sink *sink, struct error *error);

/* Runs the planned chain on rows as they are decoded. */
int picture_render(const struct picture *picture, struct tools *tools, struct image_rect crop,
                   uint8_t *output, struct error *error);

/* A decoded part of an image, for more than one chain. It lies in the tools' memory. */
struct held_part {
    struct image_rect rect;
    uint8_t *pixels; /* packed RGB */
};

size_t held_part_bytes(struct image_rect rect);

/* Makes room for the part's rect. Follow with held_part_drop(). */
int held_part_place(struct held_part *part, struct tools *tools, struct error *error);
void held_part_drop(struct tools *tools);

int picture_decode(const struct picture *picture, struct tools *tools, const struct held_part *part,
                   struct error *error);

/* Runs the planned chain on a crop that lies within the part. */
int held_part_render(const struct held_part *part, struct tools *tools, struct image_rect crop,
                     uint8_t *output, struct error *error);

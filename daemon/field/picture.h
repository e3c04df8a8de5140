/* Opens, decodes and transforms one stored image, for the Image, Mask and Array fields. */
#pragma once

#include "decode/raw.h"
#include "field/field.h"

/* Builds a chain of the loader's steps, followed by those of the field at `index`. */
int picture_new_chain(const struct field_context *context, unsigned index, struct transform **chain,
                      struct error *error);

/* How a field decodes its images. */
struct picture_options {
    const struct field *field;
    enum row_form form;
    enum to_8_bits to_8_bits;
    int exif_transpose; /* true, false or EXIF_AS_FORMAT */
};

/* Follow the EXIF orientation if the format's own library does. */
#define EXIF_AS_FORMAT (-1)

/* Whether sample `id` is turned as its EXIF orientation says. */
bool picture_is_turned(const struct picture_options *options, uint64_t id);

/* Hashes everything, besides the files, that decides the decoded pixels. */
uint64_t picture_options_hash(const struct picture_options *options);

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

int picture_open(struct picture *picture, const struct picture_options *options,
                 struct field_worker *worker, const struct field_input *input, struct error *error);

/* The layout of one row of pixels. With `channels` 0, it is H x W. */
struct pixel_layout {
    uint32_t channels;
    bool channels_last;
};

/* Sets the shape and strides of a field whose rows all have `size`. */
void picture_set_shape(struct field *field, struct pixel_layout layout, struct image_size size);

/*
 * Sets the shape if `chain` fixes the size. Otherwise the field needs measuring and, if it
 * `may_vary`, is ragged.
 */
void picture_choose_shape(struct field *field, struct pixel_layout layout,
                          const struct transform *chain, bool may_vary);

/* Finds the memory for the field's row: in its tensor or, if it is ragged, in the pool. */
int picture_place_row(const struct field *field, struct pixel_layout layout, struct image_size size,
                      struct field_output output, struct row_memory *row, struct error *error);

/* Plans `chain`. Fails if the field has one size for all rows, and the result has another. */
int picture_plan(const struct picture *picture, const struct field *field,
                 const struct transform *chain, struct field_worker *worker, struct draw_key key,
                 struct transform_plan *plan, struct error *error);

/* Finds the size at which the sample leaves `chain`. */
int picture_measure(const struct picture_options *options, const struct transform *chain,
                    struct field_worker *worker, const struct field_input *input,
                    struct image_size *size, struct error *error);

/* Waits until the budget has `bytes`, if that is a lot. Pass the result to budget_release(). */
size_t picture_claim_memory(struct field_worker *worker, size_t bytes);

/* Sends the crop's rows to `sink`, in the header's pixel type. Call it once per picture_open(). */
int picture_read(const struct picture *picture, struct field_worker *worker, struct image_rect crop,
                 struct row_sink *sink, struct error *error);

/* Runs the planned chain on rows as they are decoded. Claims the memory that this takes. */
int picture_render(const struct picture *picture, struct field_worker *worker,
                   const struct transform_plan *plan, uint8_t *output, struct error *error);

/* A decoded region of an image, held in the worker's buffer so that several chains can use it. */
struct held_part {
    struct image_rect rect;
    uint8_t *pixels; /* packed RGB */
};

size_t held_part_bytes(struct image_rect rect);

/* Makes room for the part's rect in the worker's buffer. Follow with held_part_drop(). */
int held_part_place(struct held_part *part, struct field_worker *worker, struct error *error);
void held_part_drop(struct field_worker *worker);

/* Decodes the part's rect into its pixels. */
int picture_decode(const struct picture *picture, struct field_worker *worker,
                   const struct held_part *part, struct error *error);

/* Runs the planned chain on a crop that lies within the part. */
int held_part_render(const struct held_part *part, struct field_worker *worker,
                     struct image_rect crop, uint8_t *output, struct error *error);

/*
 * What the engine needs of Image and Mask fields beyond their table. Image fields that decode one
 * column alike are views of one image: the first view reads and decodes it, and fills them all.
 */
#pragma once

#include "field/field.h"
#include "transform/mix/mix.h"

/* These accept a field of any type. Where they do not apply, they return NULL, false or 0. */

/* The first view, if `field` is a later one. */
const struct field *image_field_first_view(const struct field *field);

/* The first view of the image that a Mask follows. Fill that view before the Mask. */
const struct field *mask_field_image(const struct field *field);

/* The normalisation that is left to the client. */
const struct normalization *image_field_deferred(const struct field *field);

/*
 * For the decoded cache: splits a first view's chain into the early steps, whose result is cached,
 * and the rest. Returns 0 or -ENOMEM.
 */
int image_field_split_chain(struct field *field, bool is_followed_by_mask);
bool image_field_is_split(const struct field *field);

/* The rest take only an Image field. */

/*
 * Decodes the image and runs a split chain's early steps, into memory from `allocate`. fill() takes
 * the result in place of the stored value. False on any failure.
 */
bool image_field_prepare(const struct field *field, struct field_worker *worker,
                         const struct field_input *input, void *(*allocate)(void *, size_t),
                         void *allocator, struct value *prepared);

/* The normalisation of the pixels, whether the daemon or the client applies it. */
struct normalization image_field_normalization(const struct field *field);
bool image_field_is_random(const struct field *field);

/* The field's rows in a slot, as the mixer takes them. */
struct mixed_images image_field_rows(const struct field *field, uint8_t *slot);

/* Takes a final RandomErasing out of the chain, and leaves it to image_field_erase(). */
void image_field_defer_erasing(struct field *field);

/* Erases a mixed batch, if erasing was deferred. */
void image_field_erase(const struct field *field, const struct mixed_batch *batch, uint8_t *slot);

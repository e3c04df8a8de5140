/*
 * feedd's own decoder for baseline JPEG. Its pixels equal libjpeg-turbo's, and it declines any
 * unusual file. It always decodes with a seek table, which it builds first if the file has none.
 */
#pragma once

#include "base/simd.h"
#include "decode/codec.h"
#include "decode/seek.h"

/* One thread's tables and buffers, kept from image to image. */
struct baseline;

struct pixel_kernels;

/* The best kernels up to `level`, which the CPU must have. NULL if libjpeg-turbo is faster. */
const struct pixel_kernels *baseline_kernels(enum simd_level level);

struct baseline *baseline_new(const struct pixel_kernels *kernels);
void baseline_free(struct baseline *baseline);

/* Parses the header. False if the file is declined, or does not match `file->table`. */
bool baseline_open(struct baseline *baseline, const struct encoded_image *file,
                   struct stored_image *image);

/*
 * Sends the rows of `crop` to `sink`. Returns 0; -ENOMEM; -ENOTSUP, before any row is sent, if the
 * file is declined after all; or -ESTALE if the given seek table does not match the file.
 */
int baseline_read(struct baseline *baseline, struct image_rect crop, struct row_sink *sink);

/* The seek table that the last read built, or NULL. Valid until the next baseline_open(). */
const struct seek_table *baseline_new_table(const struct baseline *baseline);

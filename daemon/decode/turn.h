/* Turns and mirrors decoded pixels to make an image upright. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"
#include "decode/orientation.h"
#include "image.h"

struct image_size turned_size(struct image_size stored, enum orientation orientation);

/* Where a part of the turned image lies in the stored one. */
struct image_rect stored_rect(struct image_rect turned, struct image_size stored,
                              enum orientation orientation);

/* Collects a part of the stored image through its sink, then sends it on turned. */
struct turner;

struct turner *turner_new(struct image_rect stored, enum orientation orientation,
                          size_t pixel_bytes);
void turner_free(struct turner *turner);
DEFINE_AUTO(turner)

struct row_sink *turner_sink(struct turner *turner);
int turner_send(const struct turner *turner, struct row_sink *sink, struct error *error);

/* The most that a turner allocates for any part of an image of this size. */
size_t turner_bytes(struct image_size turned, size_t pixel_bytes);

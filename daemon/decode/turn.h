/* Rotates and mirrors decoded pixels to make an image upright. */
#pragma once

#include "base/image.h"
#include "common/cleanup.h"
#include "common/error.h"
#include "decode/orientation.h"

struct image_size turned_size(struct image_size stored, enum orientation orientation);

/* Maps a rectangle of the upright image to the stored image. */
struct image_rect stored_rect(struct image_rect turned, struct image_size stored,
                              enum orientation orientation);

/* Buffers the stored rows that turner_sink() receives. turner_send() sends them on upright. */
struct turner;

struct turner *turner_new(struct image_rect stored, enum orientation orientation,
                          size_t pixel_bytes);
void turner_free(struct turner *turner);
DEFINE_AUTO(turner)

struct row_sink *turner_sink(struct turner *turner);
int turner_send(const struct turner *turner, struct row_sink *sink, struct error *error);

/* The most that a turner allocates for any part of an image of this size. */
size_t turner_bytes(struct image_size turned, size_t pixel_bytes);

/*
 * The image that a client's Dataset is working on, from which recorded chains are rendered. Seek
 * tables are kept by a hash of the file's bytes, since a Dataset may get those from anywhere.
 */
#pragma once

#include "field/picture.h"

/* Larger images are decoded again for each view. */
#define RECORDED_IMAGE_MAX_HELD (16 * MIB)

struct recorded_image;

/* Where seek tables are kept. */
struct table_place {
    struct disk_cache *disk_cache; /* NULL to keep none */
    uint64_t key;                  /* identifies the dataset */
    uint64_t samples;              /* 0 if unknown */
};

int recorded_image_new(struct table_place place, struct budget *large_images,
                       struct recorded_image **created, struct error *error);
void recorded_image_free(struct recorded_image *image);
DEFINE_AUTO(recorded_image)

/*
 * Copies a JPEG, and proves the whole of it sound, so that no crop can fail later. Fails with
 * -EBADMSG for a file that is damaged or that needs libjpeg-turbo. Either way, the last image is
 * gone.
 */
int recorded_image_take_jpeg(struct recorded_image *image, const uint8_t *bytes, size_t size,
                             struct error *error);

/* Borrows packed RGB, until the next image or recorded_image_drop(). */
void recorded_image_take_pixels(struct recorded_image *image, const uint8_t *pixels,
                                struct image_size size);

void recorded_image_drop(struct recorded_image *image);

/* 0 by 0 if there is no image. */
struct image_size recorded_image_size(const struct recorded_image *image);

/* The channels that its file has: 1 or 3. */
uint32_t recorded_image_channels(const struct recorded_image *image);

struct render_target {
    uint8_t *pixels;
    struct image_size size; /* the chain must give exactly this */
    bool has_more_views;    /* so a JPEG is decoded whole, once for all of them */
};

/* Adds the part of its time that was not decoding to `*transform_ns`. */
int recorded_image_render(struct recorded_image *image, const struct transform *chain,
                          struct render_target target, uint64_t *transform_ns, struct error *error);

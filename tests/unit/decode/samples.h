/* Makes image files for the tests, and decodes them to memory. */
#pragma once

#include "decode/decode.h"
#include "tests/unit/unit.h"

struct blob {
    uint8_t *data;
    size_t size;
};

static inline void blob_release(struct blob *blob)
{
    free(blob->data);
}
#define AUTO_BLOB __attribute__((cleanup(blob_release)))

/* Check reports each passed assertion to its parent process, which is slow in a tight loop. */
#define REQUIRE(condition, ...)        \
    do {                               \
        if (!(condition))              \
            ck_abort_msg(__VA_ARGS__); \
    } while (0)

void seed_random(unsigned seed);
uint32_t random_below(uint32_t limit);
struct image_size random_size(uint32_t longest);
struct image_rect random_crop(struct image_size size);
struct blob random_bytes(size_t size);

/* A copy of exactly `size` bytes, so that a sanitizer sees any read past them. Pads with zeros. */
struct blob resized(struct blob blob, size_t size);

enum scans {
    SCANS_ONE,
    SCANS_PROGRESSIVE,
    SCANS_UNFINISHED,
    SCANS_PER_COMPONENT,
    SCANS_HUNDREDS
};

enum content {
    CONTENT_NOISE,
    CONTENT_PATCHES, /* flat, sloping and noisy, so that rows differ in their cost */
    CONTENT_STRIPES, /* upright, so that blocks have nothing below their top row */
    CONTENTS
};

struct jpeg_options {
    int components; /* 1, 3 or 4 */
    int sampling;   /* an index below JPEG_SAMPLINGS; 0 is none */
    enum scans scans;
    int restart_interval;
    int quality; /* 0 is the default */
    enum content content;
    bool arithmetic, without_tables, optimised, three_tables;
    uint8_t orientation;
};
#define JPEG_SAMPLINGS 10

struct blob make_jpeg(struct image_size size, struct jpeg_options options);

/* Each draws a variant of its format at random. */
struct blob random_jpeg(struct image_size size);
struct blob random_png(struct image_size size);
struct blob random_webp(struct image_size size);
struct blob random_tiff(struct image_size size);
struct blob random_bmp(struct image_size size);
struct blob random_pnm(struct image_size size);
struct blob random_gif(struct image_size size);
struct blob random_pillow(struct image_size size);

enum {
    FORMAT_JPEG,
    FORMAT_PNG,
    FORMAT_WEBP,
    FORMAT_TIFF,
    FORMAT_BMP,
    FORMAT_PNM,
    FORMAT_GIF,
    FORMAT_PILLOW,
    FORMATS
};
struct blob random_file(int format, struct image_size size);

struct decoded {
    struct row_sink sink;
    struct image_header header;
    struct image_rect crop;
    uint32_t rows, puts;
    struct blob pixels;
    struct error error;
};

static inline void decoded_release(struct decoded *decoded)
{
    free(decoded->pixels.data);
}
#define AUTO_DECODED __attribute__((cleanup(decoded_release)))

/* What decode() and request_for() ask for from now on. At first it is RGB. */
void choose_random_request(void);

/* The chosen form and mode, turned as the file's EXIF says. */
struct encoded_image request_for(struct blob file);

/* A NULL crop means all of the image. `error.code` is the result. */
struct decoded decode(struct decoder *decoder, struct blob file, const struct image_rect *crop);

/* Fails the test unless both succeeded and `part` equals its place in `whole`. */
void require_part_of(const struct decoded *part, const struct decoded *whole);

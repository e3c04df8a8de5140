/* Converts decoded rows to another mode, as Pillow's convert() does, and deep grey to 8 bits. */
#pragma once

#include "decode/codec.h"
#include "decode/strip.h"

enum conversion_kind {
    CONVERT_NOTHING,
    CONVERT_ADD_ALPHA,     /* RGB to RGBA */
    CONVERT_FIRST_CHANNEL, /* grey of any dtype */
    CONVERT_LUMA,          /* colour to grey, rounded */
    CONVERT_FLOAT_LUMA,    /* colour to grey for mode F, not rounded */
};

struct conversion {
    enum row_form form;     /* what to ask the codec for */
    struct pixel_type from; /* what the codec then delivers */
    struct pixel_type to;
    enum conversion_kind kind;
};

/*
 * Chooses the conversion to the form and mode that `file` asks for. Returns 0, or -EINVAL with a
 * message that says which option to change.
 */
int conversion_plan(const struct encoded_image *file, const struct stored_image *image,
                    struct conversion *conversion, struct error *error);

/* A sink that converts rows of `width` pixels, and adds them to the caller's strip. */
struct converter {
    struct row_sink sink;
    struct conversion conversion;
    uint32_t width;
    struct strip *strip;
};

struct converter converter_for(struct conversion conversion, uint32_t width, struct strip *strip);

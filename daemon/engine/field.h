/* Fields: each takes one column of a sample through the stages into one output of a batch. */
#pragma once

#include "decode/decode.h"
#include "engine/budget.h"
#include "engine/cpu_mark.h"
#include "engine/ragged_pool.h"
#include "engine/stored_rate.h"
#include "source/source.h"
#include "storage/reader.h"
#include "transform/transform.h"

/* What one thread needs to fill fields. */
struct tools {
    struct decoder *decoder;
    struct transformer *transformer;
    struct budget *large_images;
    uint8_t *held; /* room for decoded pixels */
    size_t held_bytes;
    struct kept_file kept_file;
    uint64_t transform_ns; /* added to by each fill */
    struct cpu_mark cpu_mark;
};

int tools_init(struct tools *tools, struct budget *large_images);
void tools_cleanup(struct tools *tools);

struct field {
    const struct field_type *type;
    char *name;
    char *key;                     /* as it was given, such as "jpg;png" */
    struct strings columns;        /* its alternatives: a sample gives the first that it has */
    const struct column *column;   /* the first that the source lists, or NULL */
    const struct mixture *mixture; /* NULL unless the source is one */

    enum dtype dtype;
    unsigned ndim;
    int64_t shape[RING_MAX_DIMS], strides[RING_MAX_DIMS]; /* of one row */
    bool ragged;
    bool is_whole_file;
    bool needs_measuring; /* its shape is that of the first sample */
    char *measured_on;    /* that sample's path */
    char *length_name;    /* of a second output, if the first dimension is padded or cut */

    uint64_t row_size, offset, extents_offset, lengths_offset, count_offset; /* in a slot */

    /* Image and Mask */
    struct transform *transform;
    bool exif_transpose, exif_was_given, channels_last;
    enum to_8_bits to_8_bits;
    struct split_transform halves; /* zeroed unless decoded pixels are cached */
    struct seek_store *seek_store; /* NULL if tables are not kept */
    struct normalization deferred; /* its dtype is 0 if nothing is left to the client */
    bool erased_after_mixing;
    const struct field *first_view; /* which reads and fills for this one; NULL in itself */
    const struct field *next_view;

    /* Mask */
    const struct field *follows; /* NULL if there is no Image */
    int32_t mask_fill;

    /* Array */
    bool dtype_was_given;
    struct value padding; /* one element; zeroed to pad with zeros */

    /* Audio */
    uint32_t sample_rate, crop_draws;
    bool random_crop;
    struct stored_rate stored_rate;
};

/* What the loader asks of all its fields. */
struct field_context {
    const struct source *source;
    const json_t *transform, *specs;
    bool channels_last, defer_normalization;
    unsigned index;
};

struct field_input {
    const struct value *value;
    struct draw_key key;
    const struct seek_hint *hint;    /* may be NULL */
    struct image_size followed_size; /* of a Mask's image, as it is stored */
    uint64_t id;                     /* of the sample */
};

struct field_output {
    uint8_t *data;
    int64_t *length; /* before padding */

    /* Instead, for a ragged row. */
    struct ragged_pool *pool;
    struct ring_extent *extent;

    /* For an Image, which fills its other views too. */
    uint8_t *slot;
    uint32_t row;
    struct image_size *stored_size;
};

struct field_type {
    const char *name;
    enum column_kind kind; /* that it is the natural type of */
    unsigned other_kinds;  /* a bit for each that it can also take */
    /* Takes the options that are this type's own, and sets the dtype and the shape. */
    int (*configure)(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error);
    /* Sets the shape, if `configure` could not. */
    int (*measure)(struct field *field, struct tools *tools, const struct field_input *input,
                   struct error *error);
    int (*fill)(const struct field *field, struct tools *tools, const struct field_input *input,
                struct field_output output, struct error *error);
    /* Optional. Finds its partners, once all `fields` are configured. */
    int (*link)(struct field *field, struct field *fields, const struct field_context *context,
                struct error *error);
    /* Optional. Makes one vector of a finished batch's rows, and gives its length. */
    uint64_t (*join)(const struct field *field, uint8_t *slot, uint32_t rows);
};

extern const struct field_type image_field, mask_field, int_field, float_field, array_field,
    str_field, bytes_field, audio_field, offsets_field, multi_hot_field;

/* Builds a zeroed field from {"name": ..., "type": ..., "key": ...}. May empty `spec`. */
int field_init(struct field *field, json_t *spec, const struct source *source,
               const struct field_context *context, struct error *error);
void field_cleanup(struct field *field);

/* The part of that which sets the key and the columns of a field that has its type. */
int field_find_columns(struct field *field, const struct source *source, const char *key,
                       struct error *error);

static inline uint8_t *field_row(const struct field *field, uint8_t *slot, uint32_t row)
{
    return slot + field->offset + row * field->row_size;
}

/* Of a field whose last two dimensions are a height and a width. */
static inline struct image_size field_image_size(const struct field *field)
{
    const int64_t *end = field->shape + field->ndim;
    return (struct image_size){.width = (uint32_t)end[-1], .height = (uint32_t)end[-2]};
}

/* Has an Int give a float32 for each class: 1 for its own, and 0 for the others. */
void field_make_one_hot(struct field *field, uint32_t classes);

/* Names the field in an error about its value, unless that is the whole of a file. */
int field_blame(const struct field *field, struct error *error);

/*
 * The specs for rows of tokens, or for an image with at most a label and a mask. Fails, listing
 * what is there, for anything else.
 */
int field_default_specs(const struct source *source, json_t **specs, struct error *error);

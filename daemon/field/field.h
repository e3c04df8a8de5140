/*
 * A field turns one column of each sample into one output of the batch. To add a type, write a
 * file that defines its struct field_type, and list that here and in setup.c.
 */
#pragma once

#include <string.h>

#include "base/numbers.h"
#include "decode/decode.h"
#include "field/budget.h"
#include "field/ragged_pool.h"
#include "source/source.h"
#include "transform/transform.h"

struct seek_hint;

/* The state that each worker thread needs to fill fields. */
struct field_worker {
    struct decoder *decoder;
    struct transformer *transformer;
    struct vorbis_setup *vorbis_setup;
    struct budget *large_images; /* shared by all workers */
    uint8_t *held;               /* a buffer for decoded pixels */
    size_t held_bytes;
    uint64_t transform_ns; /* each fill adds the time that it spent transforming */
};

/* Call field_worker_cleanup() even if this fails. */
int field_worker_init(struct field_worker *worker, struct budget *large_images);
void field_worker_cleanup(struct field_worker *worker);

struct field {
    const struct field_type *type;
    void *state; /* private to the type */
    const struct source *source;
    char *name;
    char *key;                   /* as the user gave it, such as "jpg;png" */
    struct strings columns;      /* the key's alternatives: a sample gives the first that it has */
    const struct column *column; /* the first alternative that the source lists, or NULL */
    struct seek_store *seek_store; /* NULL if seek tables are not kept */

    enum dtype dtype;
    unsigned ndim;
    int64_t shape[RING_MAX_DIMS], strides[RING_MAX_DIMS]; /* of one row */
    bool ragged;
    bool takes_null;      /* for other fields, a null is a damaged sample */
    bool needs_measuring; /* the shape, or the room for ragged rows, comes from samples */
    char *measured_on;    /* that sample's path */
    char *length_name;    /* of a second output, if the first dimension is padded or cut */

    uint64_t row_size, offset, extents_offset, lengths_offset, count_offset; /* in a slot */
};

/* The loader's settings, which apply to all its fields. */
struct field_context {
    const struct source *source;
    const json_t *transform, *specs;
    bool channels_last, defer_normalization, ragged;
    unsigned index; /* of the field that is being set up, in `specs` */
};

struct field_input {
    const struct value *value;
    struct draw_key key;
    const struct seek_hint *hint;    /* may be NULL */
    struct image_size followed_size; /* the stored size of the image that a Mask follows */
    uint64_t id;                     /* of the sample */
};

struct field_output {
    uint8_t *data;
    int64_t *length; /* before padding */

    struct ragged_pool *pool; /* a ragged row goes here instead of to `data` */

    /* An Image also fills the rows of its later views, and reports the image's stored size. */
    uint8_t *slot;
    uint32_t row;
    struct image_size *stored_size;
};

/* A column whose values fill part of a field's row, by no more than a conversion of elements. */
struct field_copy {
    const char *column;
    unsigned ndim; /* of the values; those of any other shape need the type's fill() */
    const int64_t *shape;
    size_t first, count; /* elements of the row */
    enum rounding rounding;
    bool refuses_floats;
};

bool field_copy_takes(const struct field_copy *copy, const struct records *records);

/* Only `configure` and `fill` are required. */
struct field_type {
    const char *name;
    enum column_kind kind; /* the kind of column that this type is meant for */
    unsigned other_kinds;  /* a bit for each other kind that it accepts */
    size_t state_size;     /* of `field->state`, which starts zeroed */

    /* Parses the type's own options, and sets the dtype and the shape. */
    int (*configure)(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error);
    /* Connects the field to related ones, once all `fields` are configured. */
    int (*link)(struct field *field, struct field *fields, const struct field_context *context,
                struct error *error);
    /* Sets the shape from a sample, if the field `needs_measuring`. */
    int (*measure)(struct field *field, struct field_worker *worker,
                   const struct field_input *input, struct error *error);
    /*
     * For a type that reads all its `columns`, which are then not alternatives: gets the value.
     * Fails as a format's get() does. After -EAGAIN it is given `value` again as it left it.
     */
    int (*gather)(const struct field *field, uint64_t id, struct fetch *fetch, struct value *value,
                  struct error *error);
    /* Adds to `value` what the sample's other columns say of it. Fails as a format's get() does. */
    int (*annotate)(const struct field *field, uint64_t id, struct fetch *fetch,
                    struct value *value, struct error *error);
    /* Sets the field's `seek_store`, if it has use for one. May add to the source's warnings. */
    int (*open_seek_store)(struct field *field, struct source *source, struct disk_cache *cache,
                           struct error *error);
    /* Sets the hint's table from its record, and its excerpt. False if the record is of no use. */
    bool (*plan_excerpt)(const struct field *field, struct seek_hint *hint, struct draw_key key);
    /* Writes one row. Any worker thread may call it. */
    int (*fill)(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error);
    /*
     * Lets the engine fill many rows at once from records. Describes the `index`th of the copies
     * that together do all that fill() does. False past the last; so for 0 if copies cannot.
     */
    bool (*describe_copy)(const struct field *field, unsigned index, struct field_copy *copy);
    /*
     * Joins a finished batch's rows into one vector, and returns its length. For a field with a
     * `length_name`, it packs the rows instead, and returns their new first dimension.
     */
    uint64_t (*join)(const struct field *field, uint8_t *slot, uint32_t rows);
    /* Hashes the options that change what the sample cache keeps for the field. */
    uint64_t (*hash_options)(const struct field *field, uint64_t seed);
    /* Frees what the state points to. The field may be only partly set up. */
    void (*cleanup)(struct field *field);
};

extern const struct field_type image_field, mask_field, int_field, float_field, array_field,
    str_field, bytes_field, audio_field, offsets_field, multi_hot_field, matrix_field;

void field_cleanup(struct field *field);

/* Lets the field keep seek tables in `cache`, which may be NULL. */
int field_open_seek_store(struct field *field, struct source *source, struct disk_cache *cache,
                          struct error *error);

/* The field's column in the part that holds sample `id`. NULL if that part does not list one. */
const struct column *field_column_of(const struct field *field, uint64_t id);

/* How many copies describe_copy() gives. 0 if the field needs more work than copying. */
size_t field_count_copies(const struct field *field);

/* Fields with equal hashes can share their values in the sample cache. */
uint64_t field_hash(const struct field *field, uint64_t seed);

/* Puts the field's name before an error about its value, unless the value is a whole file. */
int field_blame(const struct field *field, struct error *error);

/* Makes an Int field give a float32 for each class: 1 for the sample's, and 0 for the others. */
void field_make_one_hot(struct field *field, uint32_t classes);

static inline uint8_t *field_row(const struct field *field, uint8_t *slot, uint32_t row)
{
    return slot + field->offset + row * field->row_size;
}

/* Tells the client where a ragged field's row lies. */
static inline void field_set_extent(const struct field *field, struct field_output output,
                                    const struct ring_extent *extent)
{
    memcpy(output.slot + field->extents_offset + output.row * sizeof(*extent), extent,
           sizeof(*extent));
}

/* For a field whose last two dimensions are a height and a width. */
static inline struct image_size field_image_size(const struct field *field)
{
    const int64_t *end = field->shape + field->ndim;
    return (struct image_size){.width = (uint32_t)end[-1], .height = (uint32_t)end[-2]};
}

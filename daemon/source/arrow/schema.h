/* An Arrow schema, flattened in the order in which batches list their arrays: parents first. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/dtype.h"
#include "common/error.h"
#include "source/arrow/flatbuffer.h"
#include "source/arrow/tensor.h"

/* Where a type keeps its values. */
enum arrow_layout {
    LAYOUT_OTHER, /* unsupported: only skipped */
    LAYOUT_NULL,
    LAYOUT_NUMBER,
    LAYOUT_BYTES,
    LAYOUT_FIXED_BYTES,
    LAYOUT_LIST,
    LAYOUT_FIXED_LIST,
    LAYOUT_STRUCT,
};

struct arrow_field {
    char *name;
    const char *type_name;
    enum arrow_layout layout;
    enum dtype dtype;
    unsigned offset_size;      /* of the layouts that have offsets */
    uint32_t width;            /* of the fixed layouts */
    unsigned buffers;          /* not counting those that a view adds */
    struct tensor_type tensor; /* of a fixed list */
    bool is_text, is_view;
    bool is_json;      /* text of the extension type arrow.json */
    bool had_validity; /* one more buffer, before version 5 of the metadata */
    size_t end;        /* of its descendants, which follow it */

    /*
     * If not 0, the field is dictionary-encoded: batches hold keys, and the above describes the
     * values.
     */
    enum dtype key_dtype;
    uint64_t dictionary_id;
};

/* Starts zeroed. */
struct arrow_schema {
    struct arrow_field *fields;
    size_t count, capacity;
    json_t *features; /* what Hugging Face says of each column, or NULL */
};

int arrow_schema_parse(struct flat_table table, struct arrow_schema *schema, struct error *error);
void arrow_schema_cleanup(struct arrow_schema *schema);

/* Fails unless `schema` has the columns and types of `first`. */
int arrow_schema_compare(const struct arrow_schema *schema, const struct arrow_schema *first,
                         struct error *error);

/* The position of a struct's child, or 0. */
size_t arrow_schema_child(const struct arrow_schema *schema, size_t parent, const char *name);

/* Fails unless `features` and `first` agree on the schema's columns. */
int arrow_schema_compare_features(const struct arrow_schema *schema, const json_t *features,
                                  const json_t *first, struct error *error);

/* Queries Hugging Face's `features`, a JSON object that describes each column. It may be NULL. */

/* Whether the column's feature has this type, such as "Image". */
bool feature_is(const json_t *features, const char *column, const char *type);

/* The Pillow mode that an Image column is converted to, or NULL. */
const char *feature_image_mode(const json_t *features, const char *column);

/* The names of a ClassLabel column, or of lists of ClassLabel. NULL for any other. */
const json_t *feature_classes(const json_t *features, const char *column);

/* Matches fields to the columns of a source. */
#pragma once

#include "field/field.h"

/* Sets the `key`, `columns` and `column` of a field whose type and source are set. */
int field_find_columns(struct field *field, const char *key, struct error *error);

/* Fails unless each part of a mix has a column for the field. */
int field_check_parts(const struct field *field, struct error *error);

/* The field's column in the part that holds sample `id`. NULL if that part does not list one. */
const struct column *field_column_of(const struct field *field, uint64_t id);

/* Writes the source's columns and their default types into `list`, for errors. Returns `list`. */
const char *field_list_columns(const struct source *source, char *list, size_t size);

/*
 * The specs of the fields that a loader gets if it names none: rows of tokens, a single column, or
 * an image with at most a label and a mask. For any other source it fails, listing the columns.
 */
int field_default_specs(const struct source *source, json_t **specs, struct error *error);

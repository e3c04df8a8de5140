/* Sets up a field from its spec: finds its type, and its columns in the source. */
#pragma once

#include "field/field.h"

/* The type that a column gets unless the user chooses one. */
const struct field_type *field_type_for(const struct column *column);

/*
 * Builds a zeroed field from {"name": ..., "type": ..., "key": ...}, and may empty `spec`. Call
 * field_cleanup() even if this fails.
 */
int field_init(struct field *field, json_t *spec, const struct field_context *context,
               struct error *error);

/* Fails unless each part of a mix has a column for the field. */
int field_check_parts(const struct field *field, struct error *error);

/* Writes the source's columns and their default types into `list`, for errors. Returns `list`. */
const char *field_list_columns(const struct source *source, char *list, size_t size);

/*
 * The specs of the fields that a loader gets if it names none: rows of tokens, a single column, a
 * table of plain columns, or an image with at most a label and a mask. For any other source it
 * fails, listing the columns.
 */
int field_default_specs(const struct source *source, json_t **specs, struct error *error);

/* Fits a pipeline to a source that may be a mix of parts, each with columns of its own. */
#pragma once

#include "engine/pipeline.h"

/* The sample that the built-in order has at a position. */
uint64_t parts_sample_at(const struct pipeline *pipeline, struct draw_key key);

/* What to try in place of a damaged sample, from the same part. */
uint64_t parts_substitute(const struct source *source, uint64_t id, struct draw_key key,
                          uint32_t failures);

/* As field_default_specs(), with keys that find each field in every part. */
int parts_default_specs(const struct source *source, json_t **specs, struct error *error);

/* Fails unless every part can serve the field. Sets the field's `mixture`. */
int parts_check_field(struct source *source, struct field *field, struct error *error);

/* The field's column in the part that holds sample `id`. NULL if the part lists no such name. */
const struct column *parts_column_of(const struct field *field, uint64_t id);

/* Records: fields whose rows are byte ranges of a file, and so can go straight to a GPU. */
#pragma once

#include "engine/pipeline.h"

/* A bit for each such field. If there is none, `obstacle` says why. */
uint64_t records_find_fields(const struct pipeline *pipeline, struct error *obstacle);

/* The record of sample `id`, which must exist, for a field from records_find_fields(). */
struct record record_of(const struct pipeline *pipeline, const struct field *field, uint64_t id);

/* These two block, and check the file as a worker's read does. Errors omit the file's name. */

/* Returns a descriptor opened with O_DIRECT, or a negative errno. */
int record_open_direct(const struct pipeline *pipeline, const struct record *record,
                       struct error *error);

int record_read_on_host(const struct pipeline *pipeline, const struct record *record,
                        uint8_t *target, struct error *error);

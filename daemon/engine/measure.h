/* Learns from a few samples what a field's options do not say. */
#pragma once

#include "engine/pipeline.h"

/* Sets the field's shape, or for a ragged field the room to allow for a row. Blocks on storage. */
int measure_field(const struct pipeline *pipeline, struct field *field, struct error *error);

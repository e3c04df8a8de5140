/* Reads a few samples to find the sizes that a field's options leave open. */
#pragma once

#include "engine/pipeline.h"

/* Sets the field's shape, or for a ragged field the room to allow for a row. Blocks on storage. */
int measure_field(const struct pipeline *pipeline, struct field *field, struct error *error);

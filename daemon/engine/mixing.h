/* Joins a pipeline's fields to its batch_transform, which mixes the rows of each finished batch. */
#pragma once

#include "engine/pipeline.h"

/* Sets the pipeline's mixer from an array of at most one step. Needs no dataset. */
int mixing_parse(struct pipeline *pipeline, const json_t *steps, struct error *error);

/* Call once the fields have their shapes. Checks them, and makes an Int label one-hot. */
int mixing_prepare(struct pipeline *pipeline, struct error *error);

/* Mixes a slot whose rows are all filled. */
void mixing_run(const struct pipeline *pipeline, const struct ring_request *request, uint8_t *slot);

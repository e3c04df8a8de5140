/* Finds the columns of a batch that are records (source/records.h). */
#pragma once

#include "source/arrow/span.h"

/*
 * Fills in all but `first_id`. False unless the field has numbers, or lists of a fixed size, and no
 * nulls. A compressed buffer must already be in the memory cache.
 */
bool batch_find_records(const struct batch *batch, size_t field, struct records *records);

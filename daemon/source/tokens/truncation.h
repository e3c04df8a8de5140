/* Stops the padded layout from truncating too many of the targets. */
#pragma once

#include "source/tokens/row.h"

/* Blocks. Fails with -EINVAL if the rows lose more than max_truncated_share of the targets. */
int truncation_check(const struct rows *rows, const struct source_request *request,
                     struct error *error);

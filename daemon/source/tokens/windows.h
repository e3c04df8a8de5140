/* Finds the windows of tokens that are records (source/records.h). */
#pragma once

#include "source/tokens/row.h"

/* As a format's find_records(). Serves the inputs and targets of windows that lie in one file. */
bool windows_find_records(const struct rows *rows, uint64_t id, enum token_output output,
                          struct records *records);

/* The JSON files that describe datasets. */
#pragma once

#include <jansson.h>

#include "store/file.h"

/* Blocks. Fails with -EINVAL if the file is over `max_size`. Errors do not name the file. */
int source_file_read_json(const struct source_file *file, size_t max_size, json_t **json,
                          struct error *error);

/* Names what a file is when no codec takes it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Always fails with -EBADMSG. */
int fail_foreign_file(const uint8_t *data, size_t size, struct error *error);

/* Gzipped values. */
#pragma once

#include "base/value.h"
#include "common/error.h"

/* Unpacks into `value`, which owns the result. Returns 0, -EBADMSG or -ENOMEM. */
int gunzip_value(const uint8_t *bytes, size_t size, struct value *value, struct error *error);

/* Gzipped values. */
#pragma once

#include "common/error.h"
#include "value.h"

/* Makes `value` the unpacked bytes. Fails with -EBADMSG or -ENOMEM. */
int gunzip_value(const uint8_t *bytes, size_t size, struct value *value, struct error *error);

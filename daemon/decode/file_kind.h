/*
 * Tells a file from a buffer of raw numbers. A short magic is not enough, since numbers may start
 * with "BM" too, so the header that follows it must be plausible.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the bytes are an image in a format of the decoder's, whole or damaged. */
bool is_image_file(const uint8_t *data, size_t size);

/* Names another kind of file, such as "a WAV file". NULL if the bytes may be raw numbers. */
const char *other_file_kind(const uint8_t *data, size_t size);

/* Whether the bytes are text between [ and ], or { and }. */
bool looks_like_json(const uint8_t *data, size_t size);

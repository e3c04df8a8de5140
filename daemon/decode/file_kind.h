/*
 * Distinguishes encoded files from buffers of raw numbers. Numbers can start with a short magic
 * such as "BM" too, so the header after the magic must also be plausible.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Whether the bytes are an image, intact or not, in a format that the decoder supports. */
bool is_image_file(const uint8_t *data, size_t size);

/* Names another kind of file, such as "a WAV file". NULL if the bytes may be raw numbers. */
const char *other_file_kind(const uint8_t *data, size_t size);

/* Whether the bytes are text between [ and ], or { and }. */
bool looks_like_json(const uint8_t *data, size_t size);

/* For a file that no codec takes: fails with -EBADMSG, and says what the file is. */
int fail_foreign_file(const uint8_t *data, size_t size, struct error *error);

/* ID3, APE and Lyrics3 tags and zero padding, which taggers put around audio of any format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The offset after the leading tags. Zeros before a tag are skipped with it. */
size_t skip_tags(const uint8_t *data, size_t size);

/* The offset of the first byte that is not zero, or `size`. */
size_t skip_zeros(const uint8_t *data, size_t size);

/* The offset after the leading tags and the zeros that follow them. */
size_t skip_tags_and_zeros(const uint8_t *data, size_t size);

/* The size without trailing tags. */
size_t trim_tags(const uint8_t *data, size_t size);

/* The size without trailing zeros. */
size_t trim_zeros(const uint8_t *data, size_t size);

/* Holds our JPEG decoder to libjpeg-turbo, for the property test and for the fuzzer. */
#pragma once

#include "decode/baseline/baseline.h"

struct verdict {
    bool declined;
    const char *fault; /* NULL if there is none */
};

/*
 * Decodes a crop without a table and others with it, and then with the table or the file damaged.
 * The seed chooses those. Images of more than `max_pixels` count as declined.
 *
 * Set `may_overflow` unless an encoder wrote the file from pixels. Our decoder overflows as the
 * library's x86 code does, so on other CPUs the crops of such a file are held to our own whole
 * image.
 */
struct verdict check_baseline(struct baseline *baseline, const uint8_t *data, size_t size,
                              uint64_t seed, uint64_t max_pixels, bool may_overflow);

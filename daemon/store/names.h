/* The order of file names. */
#pragma once

#include <stddef.h>

/*
 * Compares as Python's sorted() does, which labels follow: by code point, with each byte that is
 * not UTF-8 standing for U+DC00 plus its value. For valid UTF-8 that is the order of the bytes.
 */
int names_compare(const char *left, size_t left_size, const char *right, size_t right_size);

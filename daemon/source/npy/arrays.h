/* The part of the .npy format that other formats reuse. */
#pragma once

#include "base/npy.h"
#include "store/file.h"

/* Blocks. Reads the header, and checks that the file is exactly one array. Errors omit the path. */
int arrays_read_header(const struct source_file *file, struct npy_header *header,
                       struct error *error);

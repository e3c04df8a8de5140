/*
 * The index files of NVIDIA DALI's wds2idx, version 1.2. The first line is "v1.2 <samples>". Each
 * sample then has a line, with "<extension> <offset> <size> <name>" for each member.
 *
 * wds2idx takes the names from `tar --list`, so they have its backslash escapes. feedd also writes
 * a space as \040, which keeps the file readable for DALI.
 */
#pragma once

#include <stdio.h>

#include "source/webdataset/tar.h"

/*
 * Blocks. Fills `listed` with the file's members, sorted by offset. Fails with -EBADMSG if it is no
 * such index. Errors do not name the file.
 */
int dali_index_read(const struct source_file *file, struct tar *listed, struct error *error);

void dali_index_write_header(FILE *out, uint64_t samples);

/* Writes no space before the member, or after it. */
void dali_index_write_member(FILE *out, const char *key, const char *field, uint64_t offset,
                             uint64_t size);

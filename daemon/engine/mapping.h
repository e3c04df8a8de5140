/*
 * Maps a ring or a dataset's file so that no one can crash us by truncating it. Touching a page
 * that has gone turns the whole mapping into private zeroes and marks it broken.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

struct mapping;

/* How many datasets' files callers may map at once. Rings have places of their own. */
#define MAX_MAPPED_FILES 8192

int mapping_new(int fd, size_t size, struct mapping **created, struct error *error);

/* Maps a dataset's file. A page fault reads no more than its page. NULL on any failure. */
struct mapping *mapping_for_reading(int fd, size_t size);

void mapping_free(struct mapping *mapping);

/* Replaces the mapping with private zeroes, so that its addresses stay usable. */
void mapping_detach(struct mapping *mapping);

void *mapping_base(const struct mapping *mapping);
bool mapping_is_broken(const struct mapping *mapping);

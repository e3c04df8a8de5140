/*
 * Maps a client's file so that the client cannot crash us by truncating it. Touching a page that
 * has gone turns the whole mapping into private zeroes and marks it broken.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"

struct mapping;

int mapping_new(int fd, size_t size, struct mapping **created, struct error *error);
void mapping_free(struct mapping *mapping);

/* Replaces the mapping with private zeroes, so that its addresses stay usable. */
void mapping_detach(struct mapping *mapping);

void *mapping_base(const struct mapping *mapping);
bool mapping_is_broken(const struct mapping *mapping);

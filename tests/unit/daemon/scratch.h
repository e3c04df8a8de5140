/* A directory that lasts for one test. Names are relative to it. */
#pragma once

#include <stddef.h>

#include "tests/unit/unit.h"

void scratch_add_fixture(TCase *tests);

const char *scratch_directory(void);

/* Valid until the next call. */
const char *scratch_path(const char *name);

/* Makes the directories on the way. */
void scratch_write(const char *name, const void *bytes, size_t size);

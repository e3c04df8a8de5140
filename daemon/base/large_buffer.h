/* Memory for a whole file or image. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/util.h"

/*
 * As malloc(). A buffer of megabytes is fresh memory each time, and faulting it in by small pages
 * costs more than copying into it. So this asks for huge pages where a whole one fits.
 */
static inline void *large_buffer_new(size_t size)
{
    const size_t huge_page = 2 * MIB;
    uint8_t *buffer = malloc(size);
    size_t skipped = -(uintptr_t)buffer % huge_page;
    if (buffer && size >= skipped + huge_page)
        madvise(buffer + skipped, (size - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
    return buffer;
}

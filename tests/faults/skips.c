/* Finds the engine's calls that the orders may skip. */
#include <jansson.h>

#include "source/source.h"
#include "tests/faults/inject.h"

/* A stream's start-up ends where its dataset is first looked at. */
WRAP(int, source_open,
     (struct source_request request, const struct strings *patterns, struct source **opened,
      struct error *error))
{
    orders->skips_start_up = false;
    return real_source_open(request, patterns, opened, error);
}

static json_malloc_t engines_allocator;

/* The engine's allocator tries again, so jansson and its callers never see a failure. */
static void *allocate_json(size_t size)
{
    spared = orders->skips_json;
    void *block = engines_allocator(size);
    spared = false;
    return block;
}

WRAP(void, json_set_alloc_funcs, (json_malloc_t allocate, json_free_t release))
{
    engines_allocator = allocate;
    real_json_set_alloc_funcs(allocate_json, release);
}

#include "engine/json_memory.h"

#include <jansson.h>
#include <unistd.h>

#include "base/log.h"

#define TRIES 100
#define PAUSE_US 10000

static void *allocate(size_t size)
{
    for (unsigned tries = 0; tries < TRIES; usleep(tries++ ? PAUSE_US : 0)) {
        void *block = malloc(size);
        if (block)
            return block;
    }
    log_fault(BLAME_SYSTEM, "out of memory for JSON, which ends this engine");
    _exit(EXIT_FAILURE);
}

void json_insist_on_memory(void)
{
    json_set_alloc_funcs(allocate, free);
}

/* feedd's command line. The supervisor hands the same one to its engine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define MAX_WORKERS 1024

/* Where an engine finds its connection to the supervisor. */
#define ENGINE_CONTROL_FD 3

struct options {
    const char *runtime_dir;
    const char *cache_dir;                 /* NULL if there is no home to put one in */
    uint64_t cache_size;                   /* for unpacked shards; 0: the default */
    unsigned workers;                      /* 0: one for each usable CPU */
    const char *io, *simd;                 /* NULL: the best there is */
    double idle_exit_seconds;              /* 0: never */
    uint64_t pinned_memory, device_memory; /* budgets in bytes; 0: the default */
    bool private_daemon;
    bool engine;
    int argc;
    char **argv;
};

/* 1 if there is nothing more to do, as after --help. */
int options_parse(struct options *options, int argc, char **argv, struct error *error);

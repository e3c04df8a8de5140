/* Collects what goes wrong in one batch, from any thread, to be written into its slot. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define REPORT_MAX_SKIPPED 128

struct fault {
    uint32_t row;
    int code;          /* 0 in an unused entry */
    char *text, *path; /* NULL if memory was short */
};

/* Zero it, then initialise `lock`. */
struct report {
    pthread_mutex_t lock;
    struct fault fatal; /* of the lowest row, whichever thread failed first */
    struct fault *skipped;
    uint32_t skipped_count;
};

/* `path` may be NULL. */
void report_fatal(struct report *report, uint32_t row, const char *path, const struct error *error);
void report_skipped(struct report *report, uint32_t row, const char *path,
                    const struct error *error);

/* Packs the report into `buffer`, once no thread adds to it. Returns the size, 0 if empty. */
size_t report_pack(struct report *report, uint8_t *buffer, size_t capacity);
void report_clear(struct report *report);

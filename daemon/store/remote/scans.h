/*
 * Serves the small reads by which a format opens an object. Each request to a server takes tens of
 * milliseconds, so reads that move forward through an object are taken for a scan: the store
 * fetches ahead of it if it can keep the bytes, and otherwise a window of memory grows.
 */
#pragma once

#include <pthread.h>

#include "store/store.h"

/* Two or more for each thread that opens a dataset. */
#define SCAN_WINDOWS 40

struct scans {
    pthread_mutex_t lock; /* guards the windows that are not in use */
    uint64_t uses;
    struct scan_window {
        uint64_t name, last_use;
        bool is_in_use;
        uint64_t offset, length;
        struct file_version version;
        uint8_t *bytes;
        size_t capacity;
    } windows[SCAN_WINDOWS];
};

#define SCANS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}

/* As `store`'s read(). Any thread. */
int scans_read(struct scans *scans, struct store *store, struct read_request *request);

/* Frees the windows, none of which may be in use. */
void scans_cleanup(struct scans *scans);

/*
 * The mirror: a store that keeps local copies of another store's files. Small files are kept as
 * they are read, and large ones are copied in the background.
 *
 * A loader uses a copy only after the original has been opened during that loader's life and found
 * unchanged. So each loader notices a changed file, and is held to the file's permissions.
 */
#pragma once

#include "base/disk_quota.h"
#include "store/store.h"

struct mirror_options {
    const struct disk_quota *quota; /* must outlive the store */
    uint64_t key;                   /* stores with one key share their copies */
    const char *label;
    bool is_direct;
    uint64_t opened_ns; /* when the loader opened, by now_ns() */
};

/* Blocks. The new store takes a reference to `lower`. Freeing the last one ends the copying. */
int mirror_open(struct store *lower, const struct mirror_options *options, struct store **opened,
                struct error *error);

struct copy_order {
    const char *path;
    uint64_t size;
    struct file_version version;
    uint64_t since_ns;  /* a copy whose original has been checked since then is good */
    bool awaits_others; /* wait if another thread is already copying the file */
    /* Called as the copy goes on, with the number of pieces copied since the last call. */
    int (*advance)(void *context, uint64_t pieces, struct error *error);
    void *context;
};

/* For a store from mirror_open(). Copies a file in the calling thread. */
int mirror_copy_now(struct store *store, const struct copy_order *order, struct error *error);

/* For any mirror's store. Blocks until the copies made so far would survive a kill. */
void mirror_flush(struct store *store);

/* Waits up to 2 s for closed mirrors to record their last copies. Call before exiting. */
void mirrors_wait(void);

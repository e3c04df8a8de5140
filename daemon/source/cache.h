/* The cache folder. Its files are made under a lock and renamed into place, so none is ever
 * partial. */
#pragma once

#include "source/source.h"

/* The right to make one file, against all other threads and processes. */
struct cache_claim {
    int lock_fd; /* its holder may write a count to it, which waiters report as their progress */
    int fd;      /* an empty temporary file */
    char path[PATH_MAX], temporary[PATH_MAX + 8];
};

#define CACHE_CLAIM_INIT {.lock_fd = -1, .fd = -1}

/* Makes the folders above a file. Returns -1 and sets errno if it cannot. */
int cache_make_folders(char *path);

/* Where a file of this kind and key is kept. Fails with -ENOSPC if there is no usable cache. */
int cache_locate(const struct source_request *request, const char *kind, uint64_t key,
                 struct cache_claim *claim, struct error *error);

/* Waits for the lock, so look again for the file afterwards. Fails as above, or with -ECANCELED. */
int cache_claim(const struct source_request *request, struct cache_claim *claim,
                struct error *error);

/* Puts the temporary file in place. Fails with -ENOSPC. */
int cache_commit(struct cache_claim *claim, struct error *error);
void cache_claim_cleanup(struct cache_claim *claim);

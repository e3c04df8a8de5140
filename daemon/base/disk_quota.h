/* Lets the mirror keep its packs in the disk cache, which is a layer above it. Any thread. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/error.h"

/* The calls block, and fail with -ENOSPC. */
struct disk_quota {
    const char *cache_dir;
    /* Keeps the pack with this key from eviction, makes its folder, and gives its path. */
    int (*hold)(const struct disk_quota *quota, uint64_t key, char path[PATH_MAX],
                struct error *error);
    /* Undoes one hold, and marks the pack as just used. */
    void (*release)(const struct disk_quota *quota, uint64_t key);
    /* Lengthens a held pack to `size` bytes, evicting unused entries if need be. */
    int (*grow)(const struct disk_quota *quota, int fd, uint64_t size, struct error *error);
};

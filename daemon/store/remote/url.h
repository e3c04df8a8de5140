/* A path as an object store wants it. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

struct object_url {
    char text[PATH_MAX];
    size_t folder_length; /* of the part before the last slash; 0 for a bucket or a host */
    uint64_t hash, folder_hash;
};

/* Resolves "." and "..", which stores take as letters of a key, and drops slashes at the end. */
void object_url_init(struct object_url *url, const char *path);

/* The hash of the URL of a name in a folder. */
uint64_t object_url_hash_in(uint64_t folder_hash, const void *name, size_t size);

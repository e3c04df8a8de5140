/* What is recorded of an entry of the disk cache: its kind and its seal. */
#pragma once

#include <stdint.h>

enum cache_kind {
    CACHE_INDEXES,
    CACHE_SHARDS,
    CACHE_SEEK_TABLES,
    CACHE_STAGED,
    CACHE_TEXT,
    CACHE_MANIFESTS,
    CACHE_KINDS
};

/* Kept in the sidecar of an entry that is too large to be read at each open. */
struct cache_seal {
    uint64_t checksum; /* XXH3 of the entry's bytes */
    uint64_t version;  /* of the entry's file, when it last had that checksum */
};

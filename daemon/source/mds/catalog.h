/* What the index.json files of an MDS dataset say: its shards, and the columns of each. */
#pragma once

#include "source/mds/encoding.h"

#define MDS_INDEX_NAME "index.json"
#define MDS_VARIABLE UINT64_MAX

struct mds_column {
    struct column column;
    struct mds_encoding encoding;
    uint64_t size; /* or MDS_VARIABLE */
};

/* Shared by all the shards that declare the same columns. */
struct mds_layout {
    SLIST_ENTRY(mds_layout) link;
    json_t *declaration; /* owns the names */
    size_t count, variable_count;
    struct mds_column columns[];
};

struct mds_shard {
    struct source_file file; /* the plain one if it exists, or else the compressed one */
    bool is_compressed;
    uint64_t samples, plain_size;
    const struct mds_layout *layout;
};

/* Starts zeroed. */
struct mds_catalog {
    struct mds_shard *shards;
    size_t count, capacity;
    SLIST_HEAD(, mds_layout) layouts;
    struct strings paths;
    uint64_t version; /* changes when any file does */
};

/* `given` is an index.json or its folder. Adds to the source's fingerprint. */
int mds_catalog_add(struct mds_catalog *catalog, const struct source_request *request,
                    const struct source_file *given, struct source *source, struct error *error);
void mds_catalog_cleanup(struct mds_catalog *catalog);

/* Whether a folder's index.json is MDS's, and not just any file of that name. */
int mds_is_in_folder(const struct source_file *folder, struct error *error);

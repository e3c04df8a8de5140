/* Lists directories beneath a client's root, following symbolic links. */
#pragma once

#include "source/source.h"

struct walk_file {
    char *path;         /* relative to the walk's base */
    size_t name_offset; /* where its last component starts */
    struct listed_file listed;
};

/* Set the first four members, zero the rest. */
struct walk {
    const struct source_request *request; /* its path is the base */
    bool (*wants)(void *context, const char *path, const char *name);
    /* Called after each folder's listing. `version` changes when it gains or loses a name. */
    void (*listed)(void *context, const char *path, uint64_t version);
    void *context;

    struct walk_file *files;
    size_t count, capacity;
};

/* Adds the wanted files directly in the base, and lists its subfolders. Both are sorted by name. */
int walk_top(struct walk *walk, struct strings *folders, struct error *error);

/* Adds the wanted files at any depth below `folder`, ordered by directory and then by name. */
int walk_tree(struct walk *walk, const char *folder, struct error *error);

/* The version that `listed` would be given for a folder, without looking at any of its files. */
int walk_folder_version(const struct source_request *request, const char *path, uint64_t *version,
                        struct error *error);

/* Forgets the files. The walk can be used again. */
void walk_cleanup(struct walk *walk);

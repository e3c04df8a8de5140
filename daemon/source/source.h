/* Datasets: a source turns a sample id into a byte range, and those bytes into values. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "common/list.h"

enum column_kind {
    COLUMN_IMAGE,
    COLUMN_INT,
    COLUMN_TEXT,
};

struct column {
    const char *name;
    enum column_kind kind;
    bool stored;     /* its value needs the sample's bytes */
    bool by_default; /* delivered when the client names no fields */
};

struct location {
    char path[PATH_MAX];
    uint64_t offset, length;
    uint64_t file_size; /* when the dataset was opened */
};

struct value {
    const uint8_t *bytes;
    size_t size;
    int64_t integer;
};

/* Read-only once open, so threads share it. Each format embeds one. */
struct source {
    const struct source_format *format;
    uint64_t samples;
    const struct column *columns;
    size_t column_count;
    struct strings classes;
    struct strings warnings;
    /* Of relative names and of sizes: equal for a copy of the dataset, in every release. */
    uint64_t names_hash, sizes_hash;
};

/* Lets another thread follow a slow open, and stop it. */
struct source_progress {
    _Atomic uint64_t files;
    atomic_bool cancelled;
};

struct source_request {
    int root_fd;
    const char *path; /* absolute */
    json_t *options;  /* an object, or NULL */
    struct source_progress *progress;
};

struct source_format {
    bool (*recognises)(const char *path, const struct stat *status);
    int (*open)(const struct source_request *request, const struct stat *status,
                struct source **source, struct error *error);
    void (*free)(struct source *source);
    void (*locate)(const struct source *source, uint64_t id, struct location *location);
    /* `bytes` are those located, or NULL if the column is not stored. */
    struct value (*value)(const struct source *source, uint64_t id, size_t column,
                          const uint8_t *bytes);
};

extern const struct source_format image_folder_format;

/* Detects the format. Blocks for as long as listing the dataset takes. Never gives an empty one. */
int source_open(const struct source_request *request, struct source **source, struct error *error);
void source_free(struct source *source);
DEFINE_AUTO(source)

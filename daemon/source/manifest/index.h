/* The index of one or more manifests: the samples, and after them a record for each class name. */
#pragma once

#include "source/index.h"

struct manifest_entry {
    const char *path; /* as it is listed */
    struct listed_file listed;
    uint64_t line;
    size_t manifest;
    int64_t label;
};

struct manifest_summary {
    uint64_t samples;
    bool has_labels, is_audio;
};

/* Lists the manifests again if any file that they name has gone, or has changed. */
int manifest_index_open(const struct source_request *request, const struct source_file *folders,
                        struct strings *warnings, struct index **opened, struct error *error);

struct manifest_summary manifest_summarise(const struct index *index);
struct manifest_entry manifest_entry(const struct index *index, uint64_t id);

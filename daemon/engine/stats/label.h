/* The names and numbers by which operators know a loader. */
#pragma once

#include "proto/feedd.pb-c.h"

struct loader_label {
    char name[256], job[256], source[1024]; /* escaped */
    uint32_t rank, world_size, job_rank, job_size, batch_size;
};

void label_set_names(struct loader_label *label, const char *name, const char *job,
                     const char *source);

/* `status` then borrows from the label. */
void label_describe(struct loader_label *label, Wire__StreamStatus *status);

/* Writes the stream's name for a log line. Returns `text`. */
const char *label_for_log(const struct loader_label *label, uint64_t id, char *text, size_t size);

/*
 * A *subject* is a part of a Status that has metrics, such as a disk or a stream, with its labels.
 */
#pragma once

#include <stdbool.h>

#include "proto/feedd.pb-c.h"

/* Further streams are only counted, so that no user can flood Prometheus or hold up the daemon. */
#define METRICS_STREAMS_PER_USER 128

#define MAX_LABELS 12

struct labels {
    size_t count;
    struct label {
        const char *name;
        const char *text; /* NULL if the value is `own` */
        char own[24];
    } items[MAX_LABELS];
};

static inline const char *label_value(const struct label *label)
{
    return label->text ?: label->own;
}

/* Each is named for its message. */
enum subject_kind {
    OF_STATUS,
    OF_BUDGET,
    OF_NODE_ALERT,
    OF_NODE,
    OF_CPU,
    OF_PRESSURE,
    OF_DISK,
    OF_GPU,
    OF_ENGINE,
    OF_USAGE,
    OF_STREAM,
    OF_TRAINER,
    OF_RECORDING,
    OF_REMOTE,
    OF_TRAFFIC,
    OF_STREAM_ALERT,
    OF_JOB,     /* a struct job_skew */
    OF_OMITTED, /* a uint64_t: the streams that are left out */
    /* For the "_info" metrics, whose extra labels would bloat every other series. */
    OF_STATUS_INFO,
    OF_ENGINE_INFO,
    OF_STREAM_INFO,
    SUBJECT_KINDS
};

struct subject {
    const void *message;
    struct labels labels;
};

struct subjects {
    struct subject_list {
        struct subject *items;
        size_t count, capacity;
    } lists[SUBJECT_KINDS];
    bool names, lacked_memory;
    uint64_t omitted_streams;
    struct job_skew *jobs;
};

/* The subjects borrow from `status`. Returns 0 or -ENOMEM; call subjects_cleanup() either way. */
int subjects_gather(struct subjects *subjects, const Wire__Status *status, bool names);
void subjects_cleanup(struct subjects *subjects);

/* Adds a label, unless `text` is empty: Prometheus treats an empty label as absent. */
struct labels labels_with(struct labels labels, const char *name, const char *text);
struct labels labels_with_number(struct labels labels, const char *name, double number);

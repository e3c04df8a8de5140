/* A file of Chrome's JSON trace events. Times are cut to whole microseconds. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

struct trace_file {
    FILE *out;
    const char *path;
    bool has_events;
    int failure; /* the first errno */
};

/* A line of the timeline. Perfetto groups them by process. */
struct track {
    unsigned process, thread;
};

/* Creates the file. Fails with -EEXIST if `path` exists and is not a trace. */
int trace_file_open(struct trace_file *file, const char *path, struct error *error);

/* Finishes and closes the file. Returns the first write error since it was opened. */
int trace_file_close(struct trace_file *file, struct error *error);

void trace_name_process(struct trace_file *file, unsigned process, const char *name);
void trace_name_track(struct trace_file *file, struct track track, const char *name);

/* Takes ownership of `arguments`, which may be NULL. Write a slice before those it encloses. */
void trace_slice(struct trace_file *file, struct track track, const char *name, uint64_t begin_ns,
                 uint64_t end_ns, json_t *arguments);

/* The value holds from `time_ns` on. The counter is called "<name> <unit>". */
void trace_counter(struct trace_file *file, unsigned process, const char *name, const char *unit,
                   uint64_t time_ns, double value);

/* A Status as Prometheus metrics, for both `feedctl metrics` and the HTTP endpoint. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "metrics/subjects.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Gets each family once, and then its samples, if it has any. */
struct metrics_sink {
    void (*family)(void *context, const char *name, const char *type, const char *help);
    void (*sample)(void *context, const char *name, const struct labels *labels, double value);
    void *context;
};

/*
 * Sends every metric to `sink`. Without `names`, labels omit uids and all text that users chose.
 * Returns 0 or -ENOMEM.
 */
int metrics_walk(const Wire__Status *status, bool names, const struct metrics_sink *sink);

/* Like metrics_walk(), in Prometheus's text format. The caller checks `out` for write errors. */
int metrics_write_text(const Wire__Status *status, bool names, FILE *out);

/* Every metric except the histograms. Never rename one: dashboards and rules use the names. */
#pragma once

#include "metrics/subjects.h"

/* A metric is a counter if its name ends in "_total", and otherwise a gauge. */
struct metric {
    const char *name, *help; /* NULL for a further series of the metric above */
    enum subject_kind kind;
    double (*read)(const void *at);
    size_t offset;             /* of the value in the subject's message */
    const char *label, *value; /* distinguish the series of one metric; may be NULL */
};

/* Ends with a row whose `read` is NULL. */
extern const struct metric metrics_catalog[];

/* An accepted setting, and all that is needed to measure it again. FILE.previous is older. */
#pragma once

#include "client/feedctl/tune/report.h"

struct accepted {
    json_t *json;
    struct spec spec;
    struct tune_plan plan;
    struct setting setting;
    struct outcome outcome; /* its rate, spread and p99 wait */
};

/* Loads into a zeroed `accepted`. Errors name the file. */
int baseline_load(struct accepted *accepted, const char *path, struct error *error);
void accepted_cleanup(struct accepted *accepted);

/* Fails if `path` exists and is not a baseline. */
int baseline_check_path(const char *path, struct error *error);
int baseline_save(const struct findings *findings, const char *path, struct error *error);

/* Swaps `path` with `path`.previous, and loads the restored baseline. */
int baseline_roll_back(const char *path, struct accepted *restored, struct error *error);

/*
 * Repeats the baseline's measurement on `spec` and prints the outcome. Returns 1 if the baseline
 * holds, 0 if not, or a negative errno.
 */
int canary_run(const struct accepted *accepted, const struct spec *spec, bool as_json,
               struct error *error);

/* The figures from an accepted `feedctl tune` run, which a stream's alerts compare against. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

struct baseline {
    bool is_set;
    json_int_t dataset_samples, batch_size;
    double samples_per_second, wait_p99_seconds, step_seconds;
};

int baseline_parse(const char *text, struct baseline *baseline, struct error *error);

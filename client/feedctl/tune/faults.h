/* Whether a setting survives a killed engine and a damaged sample. */
#pragma once

#include "client/feedctl/tune/bench.h"

#define FAULT_CHECKS 2

struct fault_check {
    const char *key, *title;
    bool passed;
    struct error outcome; /* its text says what was seen, either way */
};

/* Fills `checks`. Fails only if interrupted. The bench cannot be used afterwards. */
int faults_check(struct bench *bench, const struct setting *setting,
                 struct fault_check checks[FAULT_CHECKS], struct error *error);

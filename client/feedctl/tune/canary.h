/* tune --compare: does an accepted setting still hold? */
#pragma once

#include "client/feedctl/tune/baseline.h"

/*
 * Repeats the baseline's measurement on `spec` and prints the outcome. Returns 1 if the baseline
 * holds, 0 if not, or a negative errno.
 */
int canary_run(const struct accepted *accepted, const struct spec *spec, bool as_json,
               struct error *error);

/* Measurements in words: what they hold for, what they show, and reasons to doubt them. */
#pragma once

#include "client/feedctl/tune/sweep.h"

/* An object of printable strings by title, in display order. Call bench_prime() first. */
json_t *conditions_json(const struct bench *bench);

/* Adds a sentence for each condition, except the date, that differs from `earlier`. */
int conditions_compare(const json_t *earlier, const json_t *now, struct strings *differences);

/* The rest add sentences to a list, and fail only for a lack of memory. */

/* The choice, why it was made, and how to apply it. */
int summarize_sweep(const struct bench *bench, const struct sweep *sweep, struct strings *verdict);

/* What to change so that a job runs with this setting. */
int summarize_setting(const struct spec *spec, const struct setting *setting,
                      struct strings *advice);

/* Reasons to doubt this trial's figures. `cold` may be NULL. */
int summarize_caveats(const struct bench *bench, const struct trial *trial,
                      const struct trial *cold, struct strings *caveats);

__attribute__((format(printf, 2, 3))) int say(struct strings *sentences, const char *format, ...);

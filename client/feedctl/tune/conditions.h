/* What a measurement holds for: the machine, the data and the method. */
#pragma once

#include "client/feedctl/tune/bench.h"

/* An object of printable strings by title, in display order. Call bench_prime() first. */
json_t *conditions_json(const struct bench *bench);

/* Adds a sentence for each condition, except the date, that differs from `earlier`. */
int conditions_compare(const json_t *earlier, const json_t *now, struct strings *differences);

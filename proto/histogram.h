/* Buckets for durations: one for 0, one up to about 1 us, then eight for each doubling. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_BUCKETS_PER_DOUBLING 8
#define HISTOGRAM_BUCKETS (2 + 30 * HISTOGRAM_BUCKETS_PER_DOUBLING) /* the last has no end */

unsigned histogram_bucket(uint64_t ns);

/* The bucket holds times below this. */
uint64_t histogram_end_ns(unsigned bucket);

/* The `share` quantile of the counts, to within 6%. 0 if there are none. */
double histogram_quantile_seconds(const uint64_t *counts, size_t buckets, double share);

/* Standard normal values that cost one look-up each, and are the same on every machine. */
#pragma once

#define NOISE_BITS 12
#define NOISE_VALUES (1 << NOISE_BITS)

/* The medians of NOISE_VALUES equally likely slices of the distribution. Thread-safe. */
const float *noise_table(void);

/* The errors that the simulator returns, or that a test is likely to inject. */
#pragma once

#include <stdbool.h>

struct error_names {
    int code; /* the driver and the runtime number these alike */
    const char *driver, *runtime, *text;
};

/* NULL for an unknown code. */
const struct error_names *error_names(int code);

/* After one of these, the process cannot use CUDA again. */
bool error_is_sticky(int code);

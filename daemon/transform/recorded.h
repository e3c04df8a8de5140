/*
 * Chains of recorded Pillow calls. The script has made every random draw already, so each step has
 * only concrete arguments. docs/protocol.md lists the steps.
 */
#pragma once

#include "transform/transform.h"

#define RECORDED_MAX_STEPS 255

struct recorded_step {
    const char *name;
    const double *numbers;
    size_t count;
};

struct recording {
    const struct recorded_step *steps;
    size_t count;
    struct normalization values; /* for uint8, the gains must be 1 and the biases 0 */
    uint32_t channels;           /* 3, or 1 for the first alone */
    bool channels_last;
};

/* Checks the recording, and makes a chain that borrows it. Returns 0, -EINVAL or -ENOMEM. */
int transform_from_recording(const struct recording *recording, struct transform **created,
                             struct error *error);

/* The inside of a parsed chain. */
#pragma once

#include "transform/format.h"
#include "transform/op.h"
#include "transform/transform.h"

/* A chain starts with one pass, and a step adds one at most. */
#define CHAIN_MAX_STEPS (GEOMETRY_MAX_PASSES - 1)

struct step {
    const struct op *op;
    void *params;
    uint32_t number;    /* for messages: its place, from 1, in the array that it came in */
    uint32_t operation; /* for draws, if the step is random */
};

struct transform {
    struct chain_state state; /* after the last step */
    struct format format;
    uint32_t step_count;
    struct step steps[CHAIN_MAX_STEPS];
};

/* Makes one sample's draws, and folds the steps into passes. */
int chain_plan(const struct transform *transform, struct draw_key key, struct image_size input,
               struct geometry *geometry, struct error *error);

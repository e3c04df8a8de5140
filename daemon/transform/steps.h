/* A list of steps: part of a chain, or the children of a step such as RandomApply. */
#pragma once

#include "transform/op.h"

/* Limits for a whole chain, including nested steps. */
#define CHAIN_MAX_STEPS 255
#define CHAIN_MAX_DEPTH 8

struct step {
    const struct op *op;
    void *params;
    uint32_t number;    /* for messages: 1-based position in its JSON array */
    uint32_t operation; /* for draws, if the step is random */
    bool is_patched;    /* chain_state.is_patched after this step */
    uint64_t text_hash; /* of its JSON, if it is not random */
};

struct steps {
    uint32_t count;
    struct step *items;
};

/*
 * Parses and appends steps, numbering the random ones from `draw_base` up. Returns 0, or -EINVAL or
 * -ENOMEM with no step added.
 */
int steps_append(struct steps *steps, const json_t *array, uint32_t draw_base,
                 struct chain_state *state, struct error *error);
void steps_cleanup(struct steps *steps);

/* Makes one sample's draws, and adds the steps to its geometry. */
int steps_plan(const struct steps *steps, struct draw_key key, struct geometry *geometry,
               struct error *error);

/* Cuts an epoch into steps, and a step into the ranks' batches. Pure functions. */
#pragma once

#include "feedd/feedd.h"
#include "proto/ring.h"

struct place {
    uint64_t epoch;
    uint64_t position; /* samples delivered to all ranks together */
};

struct sharing {
    uint32_t batch_size, rank, world_size;
    enum feedd_last_step last_step;
    bool take_turns; /* ranks alternate rows, so a sample's repeats go to different ranks */
};

struct step {
    struct place place;
    uint64_t next_position;
    struct ring_request request; /* this rank's part */
};

/* This rank's part of the step at `place`, in an epoch of `samples`. False if the epoch is over. */
bool step_in_epoch(const struct sharing *sharing, uint64_t samples, struct place place,
                   struct step *step);

/* Like step_in_epoch(), for a rank with `remaining` caller-supplied indices from `place` on. */
bool step_in_own_indices(const struct sharing *sharing, uint64_t remaining, struct place place,
                         struct step *step);

uint64_t steps_in(uint64_t samples, uint64_t step_size, enum feedd_last_step last_step);

static inline bool same_place(struct place left, struct place right)
{
    return left.epoch == right.epoch && left.position == right.position;
}

/* The steps that a loader takes: from the built-in order, or from its caller's indices. */
#pragma once

#include "common/error.h"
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

struct plan {
    struct sharing sharing;
    uint64_t samples, epoch_size;
    bool own_indices;

    /* The caller's indices for one pass. Those numbered from `first` up to `supplied` are kept. */
    int64_t *indices;
    size_t capacity;
    uint64_t first, supplied;
    bool complete;
};

enum plan_answer {
    PLAN_STEP,
    PLAN_PASS_OVER,
    PLAN_NEEDS_INDICES,
};

void plan_cleanup(struct plan *plan);

enum plan_answer plan_step(const struct plan *plan, struct place place, struct step *step);

/* Like plan_step(), but continues into the next epoch if its order is known. */
bool plan_step_ahead(const struct plan *plan, struct place place, struct step *step);

/* Writes a step's caller-supplied ids. Filler rows repeat its real rows. */
void plan_write_ids(const struct plan *plan, const struct step *step, int64_t *ids);

/* Forgets the indices, for a pass that will start at `position`. */
void plan_restart(struct plan *plan, uint64_t position);

/* How many more indices it takes to know `steps` steps from `position` on. */
uint64_t plan_indices_wanted(const struct plan *plan, uint64_t position, unsigned steps);

/* Adds indices. Those before `position` may be forgotten. */
int plan_supply(struct plan *plan, uint64_t position, const int64_t *indices, size_t count,
                bool last, struct error *error);

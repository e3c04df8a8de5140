/*
 * A run: consecutive rows of a batch that one worker fills together, column by column, from records
 * (source/records.h). It makes no system call, clock read or allocation for a row.
 *
 * A run reports no errors. It leaves any row that is cold, odd or from a changed file unfilled, and
 * an ordinary job then reads that row, and reports what is wrong.
 */
#pragma once

#include "engine/batch.h"

#define RUN_MAX_ROWS 4096

/* A stream's state for its runs. */
struct run_plan;

/* Sets `*created` to NULL if the pipeline cannot have runs. `pipeline` must outlive the plan. */
int run_plan_new(const struct pipeline *pipeline, struct run_plan **created, struct error *error);
void run_plan_free(struct run_plan *plan);

/*
 * For the thread that is claiming. The most rows for the next claim as a run, or 0 if it should be
 * of ordinary jobs. Runs grow while they succeed, and are only tried now and then while they fail.
 */
uint32_t run_plan_next_rows(struct run_plan *plan);

/* Accepts NULL. */
uint64_t run_plan_mapped_bytes(const struct run_plan *plan);

struct run {
    uint32_t first_row, rows;
    uint32_t unfilled_count;
    uint64_t unfilled[RUN_MAX_ROWS / 64]; /* a bit for each row, from `first_row` on */
};

/* A worker's memory for runs. It is NULL until the first run, and is freed with free(). */
struct run_scratch;

/* For a worker. Sets the run's unfilled rows, and adds the others to `work`. */
void run_fill(struct run *run, const struct batch *batch, struct run_scratch **scratch,
              struct kept_file *kept, struct work *work);

/* Removes the first unfilled row, of which there must be one. Returns its row in the batch. */
uint32_t run_take_unfilled(struct run *run);

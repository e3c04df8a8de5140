/* A stand-in for the ranks of a job on this node: they all take a batch, and then all compute. */
#pragma once

#include "client/feedctl/library.h"
#include "client/feedctl/tune/plan.h"
#include "client/feedctl/tune/uploader.h"
#include "common/error.h"

/* Has SIGINT, SIGTERM, SIGHUP and SIGPIPE fail the work with -EINTR, so that cleanup runs. */
void interrupt_catch(void);

/* Returns -EINTR if a signal was caught, else 0. */
int interrupt_check(struct error *error);

/* Re-raises a caught signal, so that the shell sees the process die of it. */
void interrupt_deliver(void);

/* The caller sets `ranks`, `step_seconds` and `uploaders`, and zeroes the rest. */
struct trainer {
    unsigned ranks;
    double step_seconds;
    struct uploader *const *uploaders; /* one for each rank, or NULL without a GPU */

    bool copies_batches, has_sampler;
    struct feedd_loader *loaders[MAX_RANKS];
    uint64_t position_per_step;
    uint64_t steps_since_seek;
};

struct training_step {
    double rows; /* for each rank */
    double seconds, wait_seconds;
    bool began_epoch;
};

/* The spec's options under this setting, for one rank. A shuffle stands in for a sampler. */
struct feedd_options trainer_options(const struct spec *spec, const struct setting *setting);

/* The rank's GPU: the spec's if there is one rank, else the GPU with the rank's number. */
int trainer_gpu(const struct feedd_options *options, unsigned rank, unsigned ranks);

int trainer_open(struct trainer *trainer, const struct spec *spec, struct feedd_options options,
                 struct error *error);
void trainer_cleanup(struct trainer *trainer);

/* Runs on from one epoch into the next. */
int trainer_step(struct trainer *trainer, struct training_step *step, struct error *error);

/* Moves all ranks to `step` of epoch 0. */
int trainer_seek(struct trainer *trainer, uint64_t step, struct error *error);

/* Like feedd_loader_next() with no timeout, but Ctrl-C ends the wait. */
int next_batch(struct feedd_loader *loader, struct feedd_batch **batch, struct error *error);

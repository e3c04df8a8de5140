#include "client/feedctl/tune/trainer.h"

#include <signal.h>

#include "client/feedctl/dataset.h"
#include "common/util.h"

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    caught = number;
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction before;
        /* Under nohup, a hangup stays harmless. */
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    }
}

int interrupt_check(struct error *error)
{
    return caught ? fail(error, EINTR, "interrupted: nothing was written") : 0;
}

void interrupt_deliver(void)
{
    if (caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
}

#define INTERRUPT_CHECK_MS 100

static bool is_interrupted(void *context)
{
    return interrupt_check(&(struct error){0}) < 0;
}

struct feedd_options trainer_options(const struct spec *spec, const struct setting *setting)
{
    struct feedd_options options = spec->options;
    options.shuffle |= options.own_indices;
    options.own_indices = false;
    options.rank = 0;
    options.world_size = 1;
    options.prefetch = setting->prefetch;
    options.pin_memory = setting->memory == MEMORY_PINNED;
    options.device_type = setting->memory == MEMORY_DEVICE ? FEEDD_DEVICE_CUDA : FEEDD_DEVICE_CPU;
    options.handoff = setting->memory == MEMORY_DEVICE ? options.handoff : FEEDD_HANDOFF_AUTO;
    options.baseline = ""; /* and not $FEEDD_BASELINE */
    options.interrupted = is_interrupted;
    options.detailed_progress = show_progress;
    return options;
}

int trainer_gpu(const struct feedd_options *options, unsigned rank, unsigned ranks)
{
    return ranks > 1 ? (int)rank : MAX(options->device_id, 0);
}

int trainer_open(struct trainer *trainer, const struct spec *spec, struct feedd_options options,
                 struct error *error)
{
    trainer->has_sampler = spec->options.own_indices;
    trainer->copies_batches = trainer->uploaders && options.device_type == FEEDD_DEVICE_CPU;
    trainer->position_per_step = (uint64_t)options.batch_size * trainer->ranks;
    options.world_size = trainer->ranks;
    for (unsigned rank = 0; rank < trainer->ranks; rank++) {
        options.rank = rank;
        options.device_id = trainer_gpu(&spec->options, rank, trainer->ranks);
        if (check_library(feedd_loader_open(&options, &trainer->loaders[rank]), error) < 0)
            return error->code;
    }
    if (feedd_loader_length(trainer->loaders[0], 0) == 0)
        return fail(error, EINVAL, "the epoch has no batch: its samples do not fill one step");
    return 0;
}

void trainer_cleanup(struct trainer *trainer)
{
    for (unsigned rank = 0; rank < trainer->ranks; rank++)
        feedd_loader_close(TAKE(trainer->loaders[rank]));
}

int next_batch(struct feedd_loader *loader, struct feedd_batch **batch, struct error *error)
{
    for (;;) {
        if (interrupt_check(error) < 0)
            return error->code;
        int result = feedd_loader_next(loader, INTERRUPT_CHECK_MS, batch);
        if (result != -EAGAIN)
            return check_library(result, error) ?: result;
    }
}

/* A sampler's next epoch cannot be prefetched, so skip to an epoch that was not. */
static int forget_next_epoch(struct feedd_loader *loader, struct error *error)
{
    struct feedd_state state = {.size = sizeof(state)};
    return check_library(feedd_loader_save(loader, &state)
                             ?: feedd_loader_set_epoch(loader, state.epoch + 1),
                         error);
}

static int take(struct trainer *trainer, unsigned rank, struct feedd_batch **batch,
                struct training_step *step, bool *has_waited, struct error *error)
{
    struct feedd_loader *loader = trainer->loaders[rank];
    for (;;) {
        int result = feedd_loader_next(loader, 0, batch);
        *has_waited |= result == -EAGAIN;
        result = result == -EAGAIN ? next_batch(loader, batch, error)
                                   : check_library(result, error) ?: result;
        if (result != 0)
            return MIN(result, 0);
        step->began_epoch = true;
        if (trainer->has_sampler && forget_next_epoch(loader, error) < 0)
            return error->code;
    }
}

static int take_all(struct trainer *trainer, struct feedd_batch **batches,
                    struct training_step *step, struct error *error)
{
    uint64_t asked_ns = now_ns();
    bool has_waited = false;
    for (unsigned rank = 0; rank < trainer->ranks; rank++) {
        if (take(trainer, rank, &batches[rank], step, &has_waited, error) < 0)
            return error->code;
        step->rows += (double)feedd_batch_rows(batches[rank]) / trainer->ranks;
    }
    /* As in the daemon's figures, taking a batch that is ready is no wait. */
    step->wait_seconds = has_waited ? (double)(now_ns() - asked_ns) / NS_PER_S : 0;
    return 0;
}

/* Real ranks copy side by side, so the step loses the longest copy and not their sum. */
static int copy_all(struct trainer *trainer, struct feedd_batch **batches, uint64_t *longest_ns,
                    struct error *error)
{
    for (unsigned rank = 0; trainer->copies_batches && rank < trainer->ranks; rank++) {
        uint64_t began_ns = now_ns();
        if (uploader_copy(trainer->uploaders[rank], trainer->loaders[rank], batches[rank], error) <
            0)
            return error->code;
        uint64_t elapsed_ns = now_ns() - began_ns;
        *longest_ns = MAX(*longest_ns, elapsed_ns);
    }
    return 0;
}

static int compute(struct trainer *trainer, struct feedd_batch **batches,
                   struct training_step *step, struct error *error)
{
    uint64_t began_ns = now_ns(), copy_ns = 0;
    if (copy_all(trainer, batches, &copy_ns, error) < 0)
        return error->code;
    step->wait_seconds += (double)copy_ns / NS_PER_S;
    struct timespec end =
        timespec_of(began_ns + copy_ns + (uint64_t)(trainer->step_seconds * NS_PER_S));
    while (trainer->step_seconds > 0 && interrupt_check(error) == 0 &&
           clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
    return interrupt_check(error);
}

int trainer_step(struct trainer *trainer, struct training_step *step, struct error *error)
{
    uint64_t began_ns = now_ns();
    struct feedd_batch *batches[MAX_RANKS] = {0};
    *step = (struct training_step){0};
    int result = take_all(trainer, batches, step, error) ?: compute(trainer, batches, step, error);
    for (unsigned rank = 0; rank < trainer->ranks; rank++) {
        if (trainer->uploaders)
            feedd_batch_release_on(batches[rank], uploader_stream(trainer->uploaders[rank]));
        else
            feedd_batch_release(batches[rank]);
    }
    step->seconds = (double)(now_ns() - began_ns) / NS_PER_S;
    trainer->steps_since_seek++;
    return result;
}

int trainer_seek(struct trainer *trainer, uint64_t step, struct error *error)
{
    trainer->steps_since_seek = 0;
    for (unsigned rank = 0; rank < trainer->ranks; rank++) {
        struct feedd_state state = {.size = sizeof(state)};
        int result = feedd_loader_save(trainer->loaders[rank], &state);
        state.epoch = 0;
        state.position = step * trainer->position_per_step;
        if (check_library(result ?: feedd_loader_load(trainer->loaders[rank], &state), error) < 0)
            return error->code;
    }
    return 0;
}

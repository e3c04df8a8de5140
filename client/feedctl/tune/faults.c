#include "client/feedctl/tune/faults.h"

#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "client/feedctl/tune/trainer.h"
#include "common/util.h"

/* prefetch + this exceeds the ring's slots, so the last batch must come from a new engine. */
#define EXTRA_BATCHES 5

#define SAMPLES 4
#define DAMAGED_SAMPLE 1
#define DAMAGED_NAME "1.ppm"
#define SIDE 8

static uint64_t hash_tensor(const struct feedd_tensor *tensor, uint64_t seed)
{
    return XXH3_64bits_withSeed(tensor->data, tensor_size(tensor), seed);
}

static uint64_t hash_batch(const struct feedd_loader *loader, const struct feedd_batch *batch)
{
    uint64_t hash = hash_tensor(feedd_batch_ids(batch), 0);
    for (size_t field = 0; feedd_loader_field_name(loader, field); field++) {
        const struct feedd_tensor *dense = feedd_batch_field(batch, field);
        hash = dense ? hash_tensor(dense, hash) : hash;
        for (uint32_t row = 0; !dense && row < feedd_batch_rows(batch); row++) {
            struct feedd_tensor ragged;
            if (feedd_batch_ragged_row(batch, field, row, &ragged) == 0)
                hash = hash_tensor(&ragged, hash);
        }
    }
    return hash;
}

struct sequence {
    uint64_t hashes[MAX_PREFETCH + EXTRA_BATCHES];
    struct feedd_stats stats;
};

/* Kills the engine of `victim`, if there is one, after the first batch. */
static int read_sequence(const struct feedd_options *options, const struct own_daemon *victim,
                         struct sequence *sequence, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (check_library(feedd_loader_open(options, &loader), error) < 0)
        return error->code;
    for (unsigned count = 0; count < options->prefetch + EXTRA_BATCHES;) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        if (next_batch(loader, &batch, error) < 0)
            return error->code;
        if (!batch)
            continue;
        sequence->hashes[count++] = hash_batch(loader, batch);
        if (victim && count == 1 && own_daemon_kill_engine(victim, error) < 0)
            return error->code;
    }
    sequence->stats.size = sizeof(sequence->stats);
    return check_library(feedd_loader_stats(loader, &sequence->stats), error);
}

static int check_killed_engine(struct bench *bench, struct setting setting, struct error *outcome)
{
    setting.memory = MEMORY_PAGEABLE; /* to be hashed; check-gpu tests the ways to a GPU */
    struct feedd_options options = trainer_options(bench->spec, &setting);
    struct sequence undisturbed = {0}, disturbed = {0};
    if (bench_start_daemon(bench, &setting, RUN_WARM, outcome) < 0 ||
        read_sequence(&options, NULL, &undisturbed, outcome) < 0 ||
        read_sequence(&options, &bench->daemon, &disturbed, outcome) < 0)
        return outcome->code;
    if (disturbed.stats.recoveries == 0)
        return fail(outcome, EPROTO, "the loader never noticed");
    if (memcmp(undisturbed.hashes, disturbed.hashes, sizeof(undisturbed.hashes)) != 0)
        return fail(outcome, EPROTO, "the batches differ from those of an undisturbed run");
    error_format(outcome, 0, "the same %u batches came, after a recovery of %.0f ms",
                 setting.prefetch + EXTRA_BATCHES, 1e3 * disturbed.stats.recovery_seconds);
    return 0;
}

/* The user's data is never written to, so the damage is done to a few pictures of our own. */
static int write_damaged_dataset(const char *folder, struct error *error)
{
    if (mkdir(folder, 0700) < 0)
        return fail(error, errno, "cannot create %s: %m", folder);
    for (int index = 0; index < SAMPLES; index++) {
        char path[PATH_MAX + 16];
        snprintf(path, sizeof(path), "%s/%d.ppm", folder, index);
        AUTO(file) FILE *file = fopen(path, "we");
        int bytes = (index == DAMAGED_SAMPLE ? 1 : SIDE) * SIDE * 3;
        if (!file || fprintf(file, "P6 %d %d 255\n%*s", SIDE, SIDE, bytes, "") < 0 || fflush(file))
            /* NOLINTNEXTLINE(clang-analyzer-unix.Stream): it cannot see AUTO */
            return fail(error, errno, "cannot write %s: %m", path);
    }
    return 0;
}

/* The damaged sample, and no other, must be named: as skipped, or in an error. */
static int meet_damage(const struct feedd_options *options, struct error *error)
{
    AUTO(feedd_loader) struct feedd_loader *loader = NULL;
    if (check_library(feedd_loader_open(options, &loader), error) < 0)
        return error->code;
    for (int index = 0; index < SAMPLES; index++) {
        AUTO(feedd_batch) struct feedd_batch *batch = NULL;
        int result = next_batch(loader, &batch, error);
        bool is_damaged = index == DAMAGED_SAMPLE;
        if (result < 0 && (result != -EBADMSG || !is_damaged || options->skip_damaged))
            return result;
        if (result == 0)
            return fail(error, EPROTO, "the pass ended after %d of %d samples", index, SAMPLES);
        const char *blame = result < 0 ? error->text : feedd_batch_skipped(batch, 0);
        if (is_damaged != (blame && strstr(blame, DAMAGED_NAME)))
            return fail(error, EPROTO, "sample %d was %sblamed", index, is_damaged ? "not " : "");
    }
    return 0;
}

static int check_damaged_sample(struct bench *bench, struct setting setting, struct error *outcome)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s/damaged", bench->daemon.directory);
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.source = folder;
    options.batch_size = 1;
    options.prefetch = setting.prefetch;
    options.skip_damaged = bench->spec->options.skip_damaged;
    options.baseline = "";
    /* Keep the test dataset's index out of the user's cache. */
    if (setenv("FEEDD_CACHE_DIR", bench->daemon.directory, true) < 0)
        return fail_no_memory(outcome);
    if (write_damaged_dataset(folder, outcome) < 0 ||
        bench_start_daemon(bench, &setting, RUN_WARM, outcome) < 0 ||
        meet_damage(&options, outcome) < 0)
        return outcome->code;
    error_format(outcome, 0, "a truncated test picture was %s, and the pass went on",
                 options.skip_damaged ? "named and skipped" : "named in an error");
    return 0;
}

int faults_check(struct bench *bench, const struct setting *setting,
                 struct fault_check checks[FAULT_CHECKS], struct error *error)
{
    fputs("feedctl: checking faults\n", stderr);
    checks[0] = (struct fault_check){.key = "killed_engine", .title = "Killed engine"};
    checks[0].passed = check_killed_engine(bench, *setting, &checks[0].outcome) == 0;
    checks[1] = (struct fault_check){.key = "damaged_sample", .title = "Damaged sample"};
    checks[1].passed = check_damaged_sample(bench, *setting, &checks[1].outcome) == 0;
    return interrupt_check(error);
}

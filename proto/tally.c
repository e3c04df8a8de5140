#include "proto/tally.h"

#include "common/util.h"

static uint64_t get(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static void set(_Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_relaxed);
}

/*
 * For the values of a recent step, which a later step overwrites. A reader that gets a new value
 * then also gets a count of steps that shows the old step to be gone.
 */
static uint64_t get_recent(const _Atomic uint64_t *value)
{
    return atomic_load_explicit(value, memory_order_acquire);
}

static void set_recent(_Atomic uint64_t *value, uint64_t to)
{
    atomic_store_explicit(value, to, memory_order_release);
}

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    set(counter, get(counter) + amount);
}

static void raise_to(_Atomic uint64_t *counter, uint64_t value)
{
    set(counter, MAX(get(counter), value));
}

void tally_add_time(struct tally *tally, enum tally_time kind, uint64_t ns)
{
    add(&tally->ns[kind], ns);
}

void tally_add_delivery(struct tally *tally, const struct delivery *delivery)
{
    uint64_t steps = get(&tally->steps);
    struct tallied_step *step = &tally->recent[steps % TALLY_RECENT_STEPS];
    set_recent(&step->asked_ns, delivery->asked_ns);
    set_recent(&step->given_ns, delivery->given_ns);
    set_recent(&step->wait_ns, delivery->stall_ns);
    set_recent(&step->depth, delivery->depth);
    add(&tally->samples, delivery->rows);
    set(&tally->epoch, delivery->epoch);
    add(&tally->depth_counts[MIN(delivery->depth, TALLY_DEPTHS - 1)], 1);
    add(&tally->wait_counts[histogram_bucket(delivery->stall_ns)], 1);
    raise_to(&tally->longest_wait_ns, delivery->stall_ns);
    if (delivery->follows_a_pass) {
        add(&tally->epoch_gaps, 1);
        add(&tally->epoch_gap_ns, delivery->stall_ns);
        raise_to(&tally->longest_epoch_gap_ns, delivery->stall_ns);
    }
    /* Releases the step. */
    atomic_store_explicit(&tally->steps, steps + 1, memory_order_release);
}

static double seconds_in(const _Atomic uint64_t *ns)
{
    return (double)get(ns) / NS_PER_S;
}

/* Copies the counts. Returns their number, without trailing zeroes. */
static size_t copy_counts(uint64_t *copy, const _Atomic uint64_t *counts, size_t size)
{
    size_t used = 0;
    for (size_t i = 0; i < size; i++)
        used = (copy[i] = get(&counts[i])) ? i + 1 : used;
    return used;
}

Wire__Trainer *tally_report(const struct tally *tally, struct trainer_report *report)
{
    Wire__Trainer *trainer = &report->message;
    wire__trainer__init(trainer);
    trainer->steps = get(&tally->steps);
    trainer->samples = get(&tally->samples);
    trainer->epoch = get(&tally->epoch);
    trainer->gpu_busy_wait_seconds = seconds_in(&tally->ns[TALLY_GPU_BUSY_WAIT]);
    trainer->wait_seconds = seconds_in(&tally->ns[TALLY_WAIT]);
    trainer->client_seconds = seconds_in(&tally->ns[TALLY_CLIENT]);
    trainer->step_seconds = seconds_in(&tally->ns[TALLY_STEP]);
    trainer->longest_wait_seconds = seconds_in(&tally->longest_wait_ns);
    trainer->epoch_gaps = get(&tally->epoch_gaps);
    trainer->epoch_gap_seconds = seconds_in(&tally->epoch_gap_ns);
    trainer->longest_epoch_gap_seconds = seconds_in(&tally->longest_epoch_gap_ns);
    trainer->depth_counts = report->depth_counts;
    trainer->n_depth_counts = copy_counts(report->depth_counts, tally->depth_counts, TALLY_DEPTHS);
    trainer->wait_counts = report->wait_counts;
    trainer->n_wait_counts =
        copy_counts(report->wait_counts, tally->wait_counts, HISTOGRAM_BUCKETS);
    return trainer;
}

size_t tally_trace(const struct tally *tally, uint64_t since_ns, Wire__StepTrace *steps)
{
    uint64_t end = atomic_load_explicit(&tally->steps, memory_order_acquire);
    size_t count = 0;
    for (uint64_t number = end - MIN(end, TALLY_RECENT_STEPS); number < end; number++) {
        const struct tallied_step *kept = &tally->recent[number % TALLY_RECENT_STEPS];
        Wire__StepTrace *step = &steps[count];
        wire__step_trace__init(step);
        step->number = number;
        step->asked_ns = get_recent(&kept->asked_ns);
        step->given_ns = get_recent(&kept->given_ns);
        step->wait_ns = get_recent(&kept->wait_ns);
        step->depth = (uint32_t)get_recent(&kept->depth);
        bool may_be_overwritten = get(&tally->steps) - number >= TALLY_RECENT_STEPS;
        count += step->given_ns > since_ns && !may_be_overwritten;
    }
    return count;
}

double trainer_stall_ratio(const Wire__Trainer *trainer)
{
    double lost = trainer->wait_seconds + trainer->client_seconds;
    double all = lost + trainer->step_seconds;
    return all > 0 ? MAX(lost - trainer->gpu_busy_wait_seconds, 0) / all : 0;
}

double trainer_wait_quantile(const Wire__Trainer *trainer, double share)
{
    double seconds =
        histogram_quantile_seconds(trainer->wait_counts, trainer->n_wait_counts, share);
    return MIN(seconds, trainer->longest_wait_seconds);
}

double trainer_mean_depth(const Wire__Trainer *trainer)
{
    double steps = 0, batches = 0;
    for (size_t depth = 0; depth < trainer->n_depth_counts; depth++) {
        steps += (double)trainer->depth_counts[depth];
        batches += (double)trainer->depth_counts[depth] * (double)depth;
    }
    return steps > 0 ? batches / steps : 0;
}

static void subtract_counts(uint64_t *now, size_t size, const uint64_t *then, size_t then_size)
{
    for (size_t i = 0; i < MIN(size, then_size); i++)
        now[i] -= MIN(now[i], then[i]);
}

void trainer_subtract(Wire__Trainer *now, const Wire__Trainer *then)
{
    SUBTRACT_TOTAL(now, then, steps);
    SUBTRACT_TOTAL(now, then, samples);
    SUBTRACT_TOTAL(now, then, wait_seconds);
    SUBTRACT_TOTAL(now, then, gpu_busy_wait_seconds);
    SUBTRACT_TOTAL(now, then, client_seconds);
    SUBTRACT_TOTAL(now, then, step_seconds);
    SUBTRACT_TOTAL(now, then, epoch_gaps);
    SUBTRACT_TOTAL(now, then, epoch_gap_seconds);
    subtract_counts(now->wait_counts, now->n_wait_counts, then->wait_counts, then->n_wait_counts);
    subtract_counts(now->depth_counts, now->n_depth_counts, then->depth_counts,
                    then->n_depth_counts);
    if (now->longest_wait_seconds <= then->longest_wait_seconds)
        now->longest_wait_seconds = trainer_wait_quantile(now, 1);
    now->longest_epoch_gap_seconds = MIN(now->longest_epoch_gap_seconds, now->epoch_gap_seconds);
}

#include "client/lib/stopwatch.h"

#include "common/util.h"

static struct tally *shared_tally(const struct stopwatch *watch)
{
    return watch->link->slots ? &watch->link->slots->ring->tally : NULL;
}

static void add_time(struct stopwatch *watch, enum tally_time kind, uint64_t ns)
{
    tally_add_time(&watch->tally, kind, ns);
    if (shared_tally(watch))
        tally_add_time(shared_tally(watch), kind, ns);
}

/* Adds the time since the last lap to `kind`, and returns that time. */
static uint64_t lap(struct stopwatch *watch, enum tally_time kind)
{
    uint64_t now = now_ns(), elapsed = watch->counted_ns ? now - watch->counted_ns : 0;
    add_time(watch, kind, elapsed);
    watch->counted_ns = now;
    return elapsed;
}

void stopwatch_ask(struct stopwatch *watch, unsigned depth)
{
    if (watch->is_asking)
        return;
    lap(watch, TALLY_STEP);
    watch->is_asking = true;
    watch->next = (struct delivery){watch->counted_ns, .depth = depth,
                                    .follows_a_pass = watch->next.follows_a_pass};
}

void stopwatch_wait(struct stopwatch *watch, bool gpu_is_busy)
{
    if (!watch->is_asking) /* a peek is not timed */
        return;
    uint64_t elapsed = lap(watch, watch->is_waiting ? TALLY_WAIT : TALLY_CLIENT);
    if (watch->is_waiting && gpu_is_busy)
        add_time(watch, TALLY_GPU_BUSY_WAIT, elapsed);
    else if (watch->is_waiting)
        watch->next.stall_ns += elapsed;
    watch->is_waiting = true;
}

void stopwatch_give_up(struct stopwatch *watch)
{
    lap(watch, TALLY_CLIENT);
    watch->is_asking = watch->is_waiting = false;
}

void stopwatch_deliver(struct stopwatch *watch, uint64_t epoch, uint32_t rows)
{
    stopwatch_give_up(watch);
    struct delivery *delivery = &watch->next;
    delivery->given_ns = watch->counted_ns;
    delivery->epoch = watch->has_shown_epoch ? watch->shown_epoch : epoch;
    delivery->rows = rows;
    tally_add_delivery(&watch->tally, delivery);
    if (shared_tally(watch))
        tally_add_delivery(shared_tally(watch), delivery);
    delivery->follows_a_pass = false;
}

void stopwatch_end_pass(struct stopwatch *watch)
{
    watch->is_asking = watch->is_waiting = false;
    watch->counted_ns = 0;
    watch->next.follows_a_pass = watch->tally.steps > 0;
}

void stopwatch_begin_step(struct stopwatch *watch)
{
    if (watch->counted_ns && !watch->is_asking)
        lap(watch, TALLY_CLIENT);
}

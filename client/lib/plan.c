#include "client/lib/plan.h"

#include <inttypes.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/util.h"

/* Bounds the caller's buffer while a resumed pass skips what was delivered. */
#define MAX_INDICES_WANTED 65536

static uint64_t own_number(const struct plan *plan, uint64_t position)
{
    return position / plan->sharing.world_size;
}

void plan_cleanup(struct plan *plan)
{
    free(TAKE(plan->indices));
}

enum plan_answer plan_step(const struct plan *plan, struct place place, struct step *step)
{
    if (!plan->own_indices)
        return step_in_epoch(&plan->sharing, plan->epoch_size, place, step) ? PLAN_STEP
                                                                            : PLAN_PASS_OVER;
    uint64_t remaining = plan->supplied - MIN(own_number(plan, place.position), plan->supplied);
    if (remaining < plan->sharing.batch_size && !plan->complete)
        return PLAN_NEEDS_INDICES;
    return step_in_own_indices(&plan->sharing, remaining, place, step) ? PLAN_STEP : PLAN_PASS_OVER;
}

bool plan_step_ahead(const struct plan *plan, struct place place, struct step *step)
{
    enum plan_answer answer = plan_step(plan, place, step);
    if (answer == PLAN_PASS_OVER && !plan->own_indices)
        answer = plan_step(plan, (struct place){place.epoch + 1, 0}, step);
    return answer == PLAN_STEP;
}

void plan_write_ids(const struct plan *plan, const struct step *step, int64_t *ids)
{
    const int64_t *own = plan->indices + (own_number(plan, step->place.position) - plan->first);
    for (uint32_t row = 0; row < step->request.rows; row++)
        ids[row] = own[row % step->request.real_rows];
}

void plan_restart(struct plan *plan, uint64_t position)
{
    plan->first = own_number(plan, position);
    plan->supplied = 0;
    plan->complete = false;
}

uint64_t plan_indices_wanted(const struct plan *plan, uint64_t position, unsigned steps)
{
    uint64_t end = own_number(plan, position) + (uint64_t)steps * plan->sharing.batch_size;
    if (!plan->own_indices || plan->complete || plan->supplied >= end)
        return 0;
    return MIN(end - plan->supplied, MAX_INDICES_WANTED);
}

static size_t count_kept(const struct plan *plan)
{
    return plan->supplied - MIN(plan->first, plan->supplied);
}

static void forget_before(struct plan *plan, uint64_t number)
{
    size_t kept = count_kept(plan), spent = MIN(number - MIN(plan->first, number), kept);
    /* Compact only when half are spent, to keep the total time linear. */
    if (spent == 0 || spent < kept / 2)
        return;
    memmove(plan->indices, plan->indices + spent, (kept - spent) * sizeof(*plan->indices));
    plan->first += spent;
}

int plan_supply(struct plan *plan, uint64_t position, const int64_t *indices, size_t count,
                bool last, struct error *error)
{
    if (!plan->own_indices || plan->complete)
        return fail(error, EINVAL, "the loader takes no more indices for this pass");
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)indices[i] >= plan->samples)
            return fail(error, EINVAL,
                        "the sampler gave index %" PRId64 ", but the dataset has %" PRIu64
                        " samples",
                        indices[i], plan->samples);
    }
    forget_before(plan, own_number(plan, position));
    size_t kept = count_kept(plan);
    size_t delivered = MIN(plan->first - MIN(plan->supplied, plan->first), count);
    if (array_reserve(&plan->indices, &plan->capacity, kept + count - delivered, sizeof(*indices)))
        return fail_no_memory(error);
    if (count > delivered)
        memcpy(plan->indices + kept, indices + delivered, (count - delivered) * sizeof(*indices));
    plan->supplied += count;
    plan->complete = last;
    return 0;
}

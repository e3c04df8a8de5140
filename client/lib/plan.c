#include "client/lib/plan.h"

#include <inttypes.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/util.h"

/* Cuts an epoch into steps, and a step into the ranks' batches. Pure functions. */

uint64_t steps_in(uint64_t samples, uint64_t step_size, enum feedd_last_step last_step)
{
    return last_step == FEEDD_LAST_DROP ? samples / step_size : div_round_up(samples, step_size);
}

static void split_evenly(const struct sharing *sharing, uint64_t remaining,
                         struct ring_request *request)
{
    uint64_t each = remaining / sharing->world_size, extra = remaining % sharing->world_size;
    request->real_rows = (uint32_t)(each + (sharing->rank < extra));
    request->rows = MAX(request->real_rows, 1);
    request->position += each ? sharing->rank * each + MIN(sharing->rank, extra) : sharing->rank;
}

static void take_turns(const struct sharing *sharing, uint64_t remaining,
                       struct ring_request *request)
{
    uint64_t turns = div_round_up(remaining - MIN(sharing->rank, remaining), sharing->world_size);
    request->position += sharing->rank;
    request->stride = sharing->world_size;
    request->real_rows = (uint32_t)MIN(turns, sharing->batch_size);
    request->rows =
        sharing->last_step == FEEDD_LAST_SPLIT ? MAX(request->real_rows, 1) : sharing->batch_size;
}

bool step_in_epoch(const struct sharing *sharing, uint64_t samples, struct place place,
                   struct step *step)
{
    uint64_t step_size = (uint64_t)sharing->batch_size * sharing->world_size;
    uint64_t remaining = samples - MIN(place.position, samples);
    uint64_t steps = steps_in(remaining, step_size, sharing->last_step);
    if (steps == 0)
        return false;

    /* The last step ends the epoch even if it drops samples, so the state suits any batch size. */
    *step = (struct step){place,
                          steps == 1 ? samples : place.position + step_size,
                          {.epoch = place.epoch, .position = place.position, .stride = 1}};
    struct ring_request *request = &step->request;
    if (sharing->take_turns) {
        take_turns(sharing, remaining, request);
    } else if (remaining < step_size && sharing->last_step == FEEDD_LAST_SPLIT) {
        split_evenly(sharing, remaining, request);
    } else {
        uint64_t before = (uint64_t)sharing->rank * sharing->batch_size;
        request->position += before;
        request->rows = sharing->batch_size;
        request->real_rows = (uint32_t)MIN(remaining - MIN(before, remaining), request->rows);
    }
    return true;
}

bool step_in_own_indices(const struct sharing *sharing, uint64_t remaining, struct place place,
                         struct step *step)
{
    if (remaining == 0 || steps_in(remaining, sharing->batch_size, sharing->last_step) == 0)
        return false;
    uint32_t real_rows = (uint32_t)MIN(remaining, sharing->batch_size);
    uint64_t first = place.position - place.position % sharing->world_size;
    /* Positions are strided over the ranks, so a sample's draws do not depend on the world size. */
    *step = (struct step){
        place,
        first + (uint64_t)real_rows * sharing->world_size,
        {
            .epoch = place.epoch,
            .position = first + sharing->rank,
            .stride = sharing->world_size,
            .rows = sharing->last_step == FEEDD_LAST_PAD ? sharing->batch_size : real_rows,
            .real_rows = real_rows,
            .flags = RING_REQUEST_HAS_IDS,
        },
    };
    return true;
}

/* The plan: which step comes next. */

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

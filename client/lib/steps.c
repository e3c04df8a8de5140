#include "client/lib/steps.h"

#include "common/util.h"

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
    if (steps_in(remaining, sharing->batch_size, sharing->last_step) == 0)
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

/* Every small case of cutting an epoch into steps, and a few huge ones. */
#include "client/lib/plan.h"
#include "common/util.h"
#include "tests/unit/unit.h"

/* Checks all ranks' parts of one step. Returns how many samples they deliver. */
static uint64_t check_step(struct sharing sharing, uint64_t samples, struct place place,
                           uint64_t next_position)
{
    uint64_t delivered = 0;
    uint32_t fewest = UINT32_MAX, most = 0;
    for (sharing.rank = 0; sharing.rank < sharing.world_size; sharing.rank++) {
        struct step step;
        ck_assert(step_in_epoch(&sharing, samples, place, &step));
        const struct ring_request *request = &step.request;
        bool splits = sharing.last_step == FEEDD_LAST_SPLIT;
        uint32_t rows = splits ? MAX(request->real_rows, 1) : sharing.batch_size;
        bool follows_on = !request->real_rows || request->position == place.position + delivered;
        ck_assert(step.next_position == next_position && request->epoch == place.epoch &&
                  request->rows == rows && request->real_rows <= rows &&
                  rows <= sharing.batch_size && follows_on);
        delivered += request->real_rows;
        fewest = MIN(fewest, request->real_rows);
        most = MAX(most, request->real_rows);
    }
    ck_assert(sharing.last_step == FEEDD_LAST_PAD || most - fewest <= 1);
    return delivered;
}

static void check_rest_of_epoch(struct sharing sharing, uint64_t samples, uint64_t start)
{
    uint64_t step_size = (uint64_t)sharing.batch_size * sharing.world_size;
    uint64_t steps = 0, delivered = 0, remaining = samples - start;
    struct place place = {3, start};
    for (struct step step; step_in_epoch(&sharing, samples, place, &step); steps++) {
        ck_assert_uint_eq(place.position, start + delivered);
        delivered += check_step(sharing, samples, place, step.next_position);
        place.position = step.next_position;
    }
    uint64_t dropped = sharing.last_step == FEEDD_LAST_DROP ? remaining % step_size : 0;
    ck_assert_uint_eq(delivered, remaining - dropped);
    ck_assert_uint_eq(steps, steps_in(remaining, step_size, sharing.last_step));
    ck_assert(steps == 0 || place.position == samples);
}

START_TEST(ranks_deliver_each_position_once_and_in_order)
{
    for (uint32_t world_size = 1; world_size <= 5; world_size++) {
        for (uint32_t batch_size = 1; batch_size <= 4; batch_size++) {
            struct sharing sharing = {batch_size, 0, world_size, .last_step = _i};
            for (uint64_t samples = 1; samples <= 42; samples++) {
                check_rest_of_epoch(sharing, samples, 0);
                check_rest_of_epoch(sharing, samples, samples / 3 + 1);
            }
        }
    }
}
END_TEST

START_TEST(nothing_overflows_far_into_a_huge_epoch)
{
    uint64_t samples = UINT64_C(1) << 62;
    struct sharing sharing = {1 << 20, 0, 5000, .last_step = _i};
    check_rest_of_epoch(sharing, samples, samples - (UINT64_C(3) << 32) - 17);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ranks_deliver_each_position_once_and_in_order, 0,
                        FEEDD_LAST_PAD + 1);
    tcase_add_loop_test(tests, nothing_overflows_far_into_a_huge_epoch, 0, FEEDD_LAST_PAD + 1);
}

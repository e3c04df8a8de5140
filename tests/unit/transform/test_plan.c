#include <malloc.h>
#include <math.h>
#include <string.h>

#include "tests/unit/unit.h"

#include "common/util.h"
#include "tests/unit/transform/support.h"
#include "transform/chain.h"
#include "transform/exact_math.h"

static int try_plan(const char *steps, struct image_size input, struct transform_plan *plan,
                    struct error *error)
{
    AUTO(transform) struct transform *transform = chain_from(steps, false);
    AUTO(transformer) struct transformer *transformer = transformer_new();
    return transformer_plan(transformer, transform, (struct draw_key){0}, input, plan, error);
}

#define EVALUATION "[{'op': 'Resize', 'size': 256}, {'op': 'CenterCrop', 'size': 224}]"

static const struct {
    const char *steps;
    struct image_size input, output;
    struct image_rect crop;
} plans[] = {
    {"[]", {5, 7}, {5, 7}, {0, 0, 5, 7}},
    {"[{'op': 'Resize', 'size': 256}]", {500, 334}, {383, 256}, {0, 0, 500, 334}},
    {"[{'op': 'Resize', 'size': 4}]", {3, 5}, {4, 6}, {0, 0, 3, 5}},
    {"[{'op': 'Resize', 'size': 50, 'max_size': 60}]", {10, 70}, {8, 60}, {0, 0, 10, 70}},
    {"[{'op': 'Resize', 'size': null, 'max_size': 60}]", {9, 7}, {60, 46}, {0, 0, 9, 7}},
    /* Offsets of 2.5 and 1.5 both round to 2. */
    {"[{'op': 'CenterCrop', 'size': 4}]", {9, 7}, {4, 4}, {2, 2, 4, 4}},
    {"[{'op': 'CenterCrop', 'size': [2, 20]}]", {9, 8}, {20, 2}, {0, 3, 9, 2}},
    /* Halving reads one pixel beyond the kept ones on each side. */
    {EVALUATION, {1024, 512}, {224, 224}, {287, 31, 450, 450}},
    /* No try can fit, so the box is the central one of ratio 4/3. */
    {"[{'op': 'RandomResizedCrop', 'size': 8}]", {1000, 3}, {8, 8}, {498, 0, 4, 3}},
    {"[{'op': 'RandomResizedCrop', 'size': 8, 'ratio': [9, 9]}]", {1, 1}, {8, 8}, {0, 0, 1, 1}},
};

START_TEST(asks_for_only_what_it_needs)
{
    struct transform_plan plan;
    struct error error;
    ck_assert_int_eq(try_plan(plans[_i].steps, plans[_i].input, &plan, &error), 0);
    ck_assert_mem_eq(&plan.output, &plans[_i].output, sizeof(plan.output));
    ck_assert_mem_eq(&plan.crop, &plans[_i].crop, sizeof(plan.crop));
}
END_TEST

static const struct {
    const char *steps;
    struct image_size input;
    const char *message;
} misfits[] = {
    {"[]", {0, 5}, "0 wide"},
    {"[{'op': 'RGB'}, {'op': 'RandomCrop', 'size': 8, 'padding': 1}]",
     {20, 5},
     "step 2 (RandomCrop): a crop 8 wide and 8 high does not fit an image 20 wide and 5 high"},
    {"[{'op': 'Resize', 'size': 8, 'max_size': 9}]", {1000, 2}, "too thin"},
    {"[{'op': 'Resize', 'size': 60000}]", {1, 60000}, "too thin"},
    {"[{'op': 'Resize', 'size': 60000}]", {9, 9}, "over 2^30 pixels"},
    {"[{'op': 'ToTensor'}, {'op': 'Normalize', 'mean': 0.5, 'std': 1}, "
     "{'op': 'CenterCrop', 'size': 8}]",
     {9, 7},
     "cannot follow Normalize"},
};

START_TEST(refuses_an_image_that_does_not_fit)
{
    struct transform_plan plan;
    struct error error;
    ck_assert_int_eq(try_plan(misfits[_i].steps, misfits[_i].input, &plan, &error), -EINVAL);
    ck_assert_msg(strstr(error.text, misfits[_i].message), "got: %s", error.text);
}
END_TEST

static size_t scratch_for(const char *steps, struct image_size input)
{
    struct transform_plan plan;
    struct error error;
    ck_assert_int_eq(try_plan(steps, input, &plan, &error), 0);
    return plan.scratch_bytes;
}

START_TEST(only_unfused_steps_need_a_whole_image)
{
    ck_assert_uint_le(scratch_for(EVALUATION, (struct image_size){8000, 6000}), MIB);
    ck_assert_uint_le(scratch_for(EVALUATION, (struct image_size){1, 65000}), MIB);
    ck_assert_uint_le(scratch_for("[{'op': 'RandomHorizontalFlip'}, {'op': 'Resize', 'size': 2000},"
                                  "{'op': 'RandomCrop', 'size': 2000, 'padding': 99}]",
                                  (struct image_size){3000, 3000}),
                      MIB);
    ck_assert_uint_ge(scratch_for("[{'op': 'Resize', 'size': 2000}, {'op': 'Resize', 'size': 8}]",
                                  (struct image_size){9, 9}),
                      2000 * 2000 * IMAGE_CHANNELS);
}
END_TEST

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Begins and ends a sample, and returns what its plan allows it. */
static size_t run_empty(struct transformer *transformer, const struct transform *transform,
                        struct image_size input, size_t *heap_during)
{
    static uint8_t output[224 * 224 * IMAGE_CHANNELS];
    struct transform_plan plan;
    struct row_sink *sink;
    struct error error;
    REQUIRE(transformer_plan(transformer, transform, (struct draw_key){0}, input, &plan, &error) ==
                    0 &&
                transformer_begin(transformer, output, &sink, &error) == 0,
            "%s", error.text);
    *heap_during = heap_in_use();
    transformer_end(transformer);
    return plan.scratch_bytes;
}

START_TEST(keeps_small_scratch_and_frees_large)
{
    AUTO(transform) struct transform *usual = chain_from(EVALUATION, false);
    AUTO(transform)
    struct transform *large =
        chain_from("[{'op': 'Resize', 'size': 2000}, {'op': 'Resize', 'size': 8}]", false);
    AUTO(transformer) struct transformer *transformer = transformer_new();
    size_t empty = heap_in_use(), during;
    run_empty(transformer, usual, (struct image_size){100, 100}, &during);
    size_t kept = heap_in_use();
    ck_assert(kept > empty && kept == during);

    kept = heap_in_use();
    run_empty(transformer, usual, (struct image_size){4000, 3000}, &during);
    ck_assert(during == kept);

    size_t allowed = run_empty(transformer, large, (struct image_size){9, 9}, &during);
    size_t allocator_overhead = 128 * KIB;
    ck_assert_uint_le(during, empty + allowed + allocator_overhead);
    ck_assert_uint_le(heap_in_use(), empty + MIB);
}
END_TEST

static uint64_t hash_axis(uint64_t hash, const struct axis *axis)
{
    const int64_t words[] = {axis->source.start, axis->source.length,
                             axis->kept.start + axis->origin, axis->flipped};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        hash = mix64(hash + 1) ^ (uint64_t)words[i];
    return hash;
}

static uint64_t hash_draws(const char *steps)
{
    AUTO(transform) struct transform *transform = chain_from(steps, false);
    static struct geometry geometry;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < 5000; i++) {
        struct draw_key key = {.seed = i % 3, .epoch = i % 5, .position = i};
        struct image_size input = {20 + i % 701, 20 + i % 499};
        struct error error;
        ck_assert_int_eq(chain_plan(transform, key, input, &geometry, &error), 0);
        ck_assert_uint_eq(geometry.pass_count, 1);
        hash = hash_axis(hash_axis(hash, &geometry.passes[0].x), &geometry.passes[0].y);
    }
    return hash;
}

#define RESIZED_CROP "{'op': 'RandomResizedCrop', 'size': 777}"
#define OTHER_DRAWS                                                                     \
    "{'op': 'RandomCrop', 'size': 770, 'padding': 4}, {'op': 'RandomHorizontalFlip'}, " \
    "{'op': 'RandomVerticalFlip', 'p': 0.25}"

/* If this changes, so does every user's data: it takes a new ORDER_VERSION. */
#define GOLDEN_DRAWS UINT64_C(17204593450881771138)

START_TEST(draws_never_change)
{
    ck_assert_uint_eq(hash_draws("[" RESIZED_CROP ", " OTHER_DRAWS "]"), GOLDEN_DRAWS);
}
END_TEST

START_TEST(steps_without_draws_move_no_draw)
{
    ck_assert_uint_eq(hash_draws("[{'op': 'ToImage'}, " RESIZED_CROP
                                 ", {'op': 'CenterCrop', 'size': 777}, " OTHER_DRAWS "]"),
                      GOLDEN_DRAWS);
}
END_TEST

START_TEST(exp_and_log_agree_with_the_c_library)
{
    for (int i = -1400; i <= 1400; i++) {
        double x = i / 100.0;
        ck_assert_double_eq_tol(exact_exp(x) / exp(x), 1, 1e-14);
        ck_assert_double_eq_tol(exact_log(exp(x)), x, 1e-14);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, asks_for_only_what_it_needs, 0, ARRAY_SIZE(plans));
    tcase_add_loop_test(tests, refuses_an_image_that_does_not_fit, 0, ARRAY_SIZE(misfits));
    tcase_add_test(tests, only_unfused_steps_need_a_whole_image);
    if (heap_in_use() > 0) /* a sanitizer's allocator keeps no such count */
        tcase_add_test(tests, keeps_small_scratch_and_frees_large);
    tcase_add_test(tests, draws_never_change);
    tcase_add_test(tests, steps_without_draws_move_no_draw);
    tcase_add_test(tests, exp_and_log_agree_with_the_c_library);
}

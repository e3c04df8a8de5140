#include <string.h>

#include "tests/unit/unit.h"

#include "common/util.h"
#include "tests/unit/transform/support.h"

#define CROP "{'op': 'CenterCrop', 'size': 3}"
#define NORMALIZE "{'op': 'Normalize', 'mean': [0.485, 0.456, 0.406], 'std': [0.2, 0.2, 0.2]}"

static const struct {
    const char *steps, *message;
} refusals[] = {
    {"{'op': 'Resize', 'size': 8}", "must be an array of steps"},
    {"['Resize']", "step 1: must be an object"},
    {"[{'size': 8}]", "step 1: must be an object"},
    {"[{'op': 'RGB'}, {'op': 'Blur'}]", "step 2: unknown operation \"Blur\": use one of Resize, "},
    {"[{'op': 'Resize', 'sise': 8}]", "(Resize): unknown argument \"sise\": it takes size, "},
    {"[{'op': 'ToImage', 'size': 8}]", "it takes none"},
    {"[{'op': 'Resize'}]", "size is missing"},
    {"[{'op': 'Resize', 'size': 0}]", "size must be an integer from 1 to 65535"},
    {"[{'op': 'Resize', 'size': -1}]", "not -1"},
    {"[{'op': 'Resize', 'size': 65536}]", "not 65536"},
    {"[{'op': 'Resize', 'size': 8.5}]", "not 8.5"},
    {"[{'op': 'Resize', 'size': '8'}]", "not \"8\""},
    {"[{'op': 'Resize', 'size': []}]", "not []"},
    {"[{'op': 'Resize', 'size': [1, 2, 3]}]", "not [1, 2, 3]"},
    {"[{'op': 'Resize', 'size': 8, 'max_size': 8}]", "max_size must be greater than size"},
    {"[{'op': 'Resize', 'size': 8, 'max_size': 0}]", "max_size must be an integer"},
    {"[{'op': 'Resize', 'size': [8, 8], 'max_size': 9}]", "max_size cannot go with"},
    {"[{'op': 'Resize', 'size': 8, 'interpolation': 'lanczos'}]", "one of bilinear, bicubic"},
    {"[{'op': 'Resize', 'size': 8, 'antialias': 1}]", "antialias must be true or false"},
    {"[{'op': 'ToImage'}, {'op': 'Resize', 'size': 8, 'antialias': false}]", "always antialiased"},
    {"[{'op': 'ToTensor'}, {'op': 'Resize', 'size': 8, 'interpolation': 'bicubic'}]", "overshoots"},
    {"[{'op': 'Resize', 'size': 8, 'mask_interpolation': 'bilinear'}]", "one of nearest, nearest-"},
    {"[{'op': 'RandomCrop', 'size': 8, 'padding': -1}]", "padding must be"},
    {"[{'op': 'RandomCrop', 'size': 8, 'padding': [1, 2, 3]}]", "padding must be"},
    {"[{'op': 'RandomCrop', 'size': 8, 'padding_mode': 'wrap'}]", "one of constant, edge"},
    {"[{'op': 'RandomCrop', 'size': 8, 'padding': 1, 'fill': 256}]", "from 0 to 255"},
    {"[{'op': 'RandomCrop', 'size': 8, 'padding': 1, 'fill': [1, 2]}]", "one number or three"},
    {"[{'op': 'ToTensor'}, {'op': 'RandomCrop', 'size': 8, 'padding': 1, 'fill': 0.5}]",
     "move the step before"},
    {"[{'op': 'CenterCrop', 'size': 7}, {'op': 'RandomCrop', 'size': 8}]", "set pad_if_needed"},
    {"[{'op': 'ToTensor'}, " NORMALIZE
     ", {'op': 'CenterCrop', 'size': 7}, {'op': 'CenterCrop', 'size': 8}]",
     "step 4 (CenterCrop): an image 7 wide and 7 high needs padding"},
    {"[{'op': 'RandomResizedCrop', 'size': 8, 'scale': [1, 0.5]}]", "scale must be [low, high]"},
    {"[{'op': 'RandomResizedCrop', 'size': 8, 'scale': 0.5}]", "scale must be [low, high]"},
    {"[{'op': 'RandomResizedCrop', 'size': 8, 'ratio': [0, 1]}]", "ratio must be [low, high]"},
    {"[{'op': 'RandomHorizontalFlip', 'p': 1.5}]", "p must be a number from 0 to 1"},
    {"[{'op': 'RandomVerticalFlip', 'p': true}]", "p must be a number from 0 to 1"},
    {"[{'op': 'ToDtype'}]", "dtype is missing"},
    {"[{'op': 'ToDtype', 'dtype': 'float64'}]", "one of float32, float16, bfloat16, uint8"},
    {"[{'op': 'ToTensor'}, {'op': 'ToDtype', 'dtype': 'uint8'}]", "cannot go back to uint8"},
    {"[{'op': 'ToImage'}, {'op': 'ToTensor'}]", "a tensor already"},
    {"[" NORMALIZE "]", "still uint8"},
    {"[{'op': 'ToTensor'}, {'op': 'Normalize', 'mean': 0}]", "std is missing"},
    {"[{'op': 'ToTensor'}, {'op': 'Normalize', 'mean': 0, 'std': [1, 0, 1]}]", "other than 0"},
    {"[{'op': 'ToTensor'}, {'op': 'Normalize', 'mean': 0, 'std': 1e-60}]", "overflow"},
    {"[{'op': 'ColorJitter', 'brightness': -1}]", "brightness must be a number from 0"},
    {"[{'op': 'ColorJitter', 'hue': [0.2, 0.1]}]", "-0.5 <= low <= high <= 0.5"},
    {"[{'op': 'ToDtype', 'dtype': 'float32'}, {'op': 'RandomInvert'}]", "floats from 0 to 1"},
    {"[{'op': 'Grayscale', 'num_output_channels': 2}]", "1 or 3"},
    {"[{'op': 'GaussianBlur', 'kernel_size': [3, 257]}]", "odd integer from 1 to 255"},
    {"[{'op': 'GaussianBlur', 'kernel_size': 3, 'sigma': 0}]", "sigma must be"},
    {"[{'op': 'RandomSolarize'}]", "threshold is missing"},
    {"[{'op': 'ToTensor'}, {'op': 'RandomSolarize', 'threshold': 128}]", "from 0 to 1"},
    {"[{'op': 'RandomPosterize', 'bits': 9}]", "from 0 to 8"},
    {"[{'op': 'RandomErasing', 'value': 'noise'}]", "numbers or \"random\""},
    {"[{'op': 'RandomErasing', 'value': 0.5}]", "whole numbers"},
    {"[{'op': 'TimmRandomErasing', 'min_count': 3, 'max_count': 2}]", "max_count must be"},
    {"[{'op': 'RandomApply'}]", "transforms is missing"},
    {"[{'op': 'RandomApply', 'transforms': [{'op': 'ToTensor'}]}]", "differ in type"},
    {"[{'op': 'RandomChoice', 'transforms': []}]", "1 to 255 steps"},
    {"[{'op': 'RandomChoice', 'transforms': [[], []], 'p': [1]}]", "a weight for each"},
    {"[{'op': 'RandomChoice', 'transforms': [[{'op': 'RandomApply', 'transforms': []}], 7]}]",
     "(RandomChoice): choice 2: transform step 1: must be an object"},
};

START_TEST(refuses_and_says_why)
{
    AUTO(transform) struct transform *transform = transform_new(false);
    json_auto_t *steps = json_from(refusals[_i].steps);
    struct error error;
    ck_assert_int_eq(transform_append(transform, steps, 0, &error), -EINVAL);
    ck_assert_msg(strstr(error.text, refusals[_i].message), "got: %s", error.text);

    struct image_size size;
    ck_assert_int_eq(transform_dtype(transform), DTYPE_UINT8);
    ck_assert(!transform_fixed_size(transform, &size));
}
END_TEST

static const struct {
    const char *steps;
    enum dtype dtype;
    struct image_size size; /* 0 if it varies */
} outputs[] = {
    {"[]", DTYPE_UINT8, {0, 0}},
    {"[{'op': 'Resize', 'size': 8, 'max_size': null, 'antialias': false}]", DTYPE_UINT8, {0, 0}},
    {"[{'op': 'Resize', 'size': [8]}, {'op': 'ToTensor'}]", DTYPE_FLOAT32, {0, 0}},
    {"[{'op': 'Resize', 'size': [8, 9]}, {'op': 'RandomVerticalFlip'}]", DTYPE_UINT8, {9, 8}},
    {"[{'op': 'CenterCrop', 'size': [3, 5]}, {'op': 'Resize', 'size': 4}]", DTYPE_UINT8, {6, 4}},
    {"[{'op': 'RandomCrop', 'size': 5}, {'op': 'ConvertImageDtype'}]", DTYPE_FLOAT32, {5, 5}},
    {"[{'op': 'ToTensor'}, {'op': 'ToDtype', 'dtype': 'bfloat16'}]", DTYPE_BFLOAT16, {0, 0}},
    {"[{'op': 'ToDtype', 'dtype': 'uint8', 'scale': true}]", DTYPE_UINT8, {0, 0}},
    {"[{'op': 'ToTensor'}, " NORMALIZE ", {'op': 'RandomCrop', 'size': 2}]", DTYPE_FLOAT32, {2, 2}},
    {"[{'op': 'RandomApply', 'transforms': [" CROP "]}]", DTYPE_UINT8, {0, 0}},
    {"[{'op': 'RandomChoice', 'transforms': [" CROP ", [" CROP "]]}]", DTYPE_UINT8, {3, 3}},
    {"[{'op': 'RandomChoice', 'transforms': [[], " CROP "]}]", DTYPE_UINT8, {0, 0}},
};

START_TEST(knows_its_output)
{
    AUTO(transform) struct transform *transform = chain_from(outputs[_i].steps, false);
    struct image_size size = {0, 0};
    ck_assert_int_eq(transform_dtype(transform), outputs[_i].dtype);
    ck_assert_int_eq(transform_fixed_size(transform, &size), outputs[_i].size.width != 0);
    ck_assert_mem_eq(&size, &outputs[_i].size, sizeof(size));
}
END_TEST

START_TEST(a_second_array_carries_on_from_the_first)
{
    AUTO(transform) struct transform *transform = chain_from("[{'op': 'ToTensor'}]", false);
    json_auto_t *steps = json_from("[" NORMALIZE "]");
    struct error error;
    ck_assert_int_eq(transform_append(transform, steps, DRAW_FIELD_CHAIN, &error), 0);
}
END_TEST

START_TEST(the_longest_chain_plans_and_takes_no_more)
{
    json_auto_t *steps = json_array();
    for (int i = 0; i < 255; i++)
        json_array_append_new(steps, json_pack("{ss si}", "op", "Resize", "size", 2 + i % 2));
    AUTO(transform) struct transform *transform = chain_from_json(steps, false);
    AUTO(transformer) struct transformer *transformer = transformer_new();
    struct transform_plan plan;
    struct error error;
    ck_assert_int_eq(transformer_plan(transformer, transform, (struct draw_key){0},
                                      (struct image_size){9, 9}, &plan, &error),
                     0);

    json_auto_t *more = json_from("[{'op': 'Identity'}]");
    ck_assert_int_eq(transform_append(transform, more, 0, &error), -EINVAL);
    ck_assert_ptr_nonnull(strstr(error.text, "255 steps at most"));
}
END_TEST

static json_t *repeated(const char *step, size_t count)
{
    json_t *steps = json_array();
    while (json_array_size(steps) < count)
        json_array_append_new(steps, json_from(step));
    return steps;
}

static json_t *nested(json_t *steps, int depth)
{
    while (depth-- > 0)
        steps = json_pack("[{ss so}]", "op", "RandomApply", "transforms", steps);
    return steps;
}

static int append_result(json_t *given)
{
    json_auto_t *steps = given;
    AUTO(transform) struct transform *transform = transform_new(false);
    struct error error;
    return transform_append(transform, steps, 0, &error);
}

START_TEST(nested_steps_count_towards_the_limits)
{
    ck_assert_int_eq(append_result(nested(repeated(CROP, 247), 8)), 0);
    ck_assert_int_eq(append_result(nested(repeated(CROP, 248), 8)), -EINVAL);
    ck_assert_int_eq(append_result(nested(repeated(CROP, 1), 9)), -EINVAL);
}
END_TEST

START_TEST(a_sample_with_too_many_effects_is_refused)
{
    json_auto_t *steps = repeated("{'op': 'ColorJitter', 'hue': 0.1, 'contrast': 0.1}", 129);
    AUTO(transform) struct transform *transform = chain_from_json(steps, false);
    AUTO(transformer) struct transformer *transformer = transformer_new();
    struct transform_plan plan;
    struct error error;
    ck_assert_int_eq(transformer_plan(transformer, transform, (struct draw_key){0},
                                      (struct image_size){9, 9}, &plan, &error),
                     -EINVAL);
    ck_assert_ptr_nonnull(strstr(error.text, "use fewer steps"));
}
END_TEST

START_TEST(limits_the_simd_level_by_name)
{
    struct error error;
    enum simd_level level;
    ck_assert_int_eq(simd_choose("avx2", &level, &error), 0);
    ck_assert_int_eq(level, MIN(simd_supported(), SIMD_AVX2));
    ck_assert_int_eq(simd_choose("neon", &level, &error), 0);
    ck_assert_int_eq(level, simd_supported() == SIMD_NEON ? SIMD_NEON : SIMD_SCALAR);
    ck_assert_int_eq(simd_choose("scalar", &level, &error), 0);
    transform_select_kernels(level);
    ck_assert_str_eq(transform_kernels_name(), "scalar");
    ck_assert_int_eq(simd_choose("sse2", &level, &error), -EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, refuses_and_says_why, 0, ARRAY_SIZE(refusals));
    tcase_add_loop_test(tests, knows_its_output, 0, ARRAY_SIZE(outputs));
    tcase_add_test(tests, a_second_array_carries_on_from_the_first);
    tcase_add_test(tests, the_longest_chain_plans_and_takes_no_more);
    tcase_add_test(tests, nested_steps_count_towards_the_limits);
    tcase_add_test(tests, a_sample_with_too_many_effects_is_refused);
    tcase_add_test(tests, limits_the_simd_level_by_name);
}

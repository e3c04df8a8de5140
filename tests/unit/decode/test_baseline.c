/* Our JPEG decoder against libjpeg-turbo, with every set of kernels that can run here. */
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "decode/baseline/kernels.h"
#include "tests/unit/decode/baseline_check.h"
#include "tests/unit/decode/samples.h"

#define OUR_SAMPLINGS 3 /* the first of JPEG_SAMPLINGS */
#define MIN_WIDTH 5

static const struct pixel_kernels *kernel_sets[SIMD_LEVELS];
static struct baseline *baseline;
static bool may_overflow; /* set by the tests that change values in a file */

static void begin(int kernel_set)
{
    seed_random(kernel_set);
    may_overflow = false;
    ck_assert_ptr_nonnull(baseline = baseline_new(kernel_sets[kernel_set]));
}

static void tear_down(void)
{
    baseline_free(TAKE(baseline));
}

static struct jpeg_options random_options(void)
{
    static const int intervals[] = {0, 0, 0, 1, 2, 5, 8, 33};
    struct jpeg_options options = {.components = random_below(5) ? 3 : 1};
    options.sampling = (int)random_below(OUR_SAMPLINGS);
    options.quality = random_below(4) ? 1 + (int)random_below(100) : 100;
    options.content = random_below(CONTENTS);
    options.restart_interval = intervals[random_below(ARRAY_SIZE(intervals))];
    options.optimised = random_below(2);
    options.three_tables = random_below(8) == 0;
    options.orientation = random_below(9);
    return options;
}

static struct blob random_baseline(uint32_t longest)
{
    struct image_size size = random_size(longest);
    size.width = MAX(size.width, MIN_WIDTH);
    AUTO_BLOB struct blob file = make_jpeg(size, random_options());
    return resized(file, file.size);
}

/* Whether our decoder took the file. */
static bool check(struct blob file)
{
    uint32_t seed = random_below(UINT32_MAX);
    struct verdict verdict =
        check_baseline(baseline, file.data, file.size, seed, 4 * MIB, may_overflow);
    REQUIRE(!verdict.fault, "%s (seed %u, %zu bytes)", verdict.fault, seed, file.size);
    return !verdict.declined;
}

static void require_taken(struct blob file)
{
    REQUIRE(check(file), "an ordinary file of %zu bytes was declined", file.size);
}

static uint8_t *find_marker(struct blob file, char marker)
{
    uint8_t *found = memmem(file.data, file.size, (char[]){'\xff', marker}, 2);
    REQUIRE(found, "no such marker");
    return found;
}

START_TEST(equals_the_library_on_random_files)
{
    begin(_i);
    for (int i = 0; i < 400; i++) {
        AUTO_BLOB struct blob file = random_baseline(i % 8 ? 70 : 300);
        require_taken(file);
    }
}
END_TEST

/* These pass the window's size many times over, and have more MCUs across than a survey notes. */
START_TEST(equals_the_library_on_long_rows)
{
    begin(_i);
    for (int i = 0; i < 12; i++) {
        struct jpeg_options options = random_options();
        options.restart_interval *= 9;
        uint32_t width = i == 0 ? 65500 : 1000 + random_below(3000);
        AUTO_BLOB struct blob file =
            make_jpeg((struct image_size){width, 1 + random_below(i == 0 ? 9 : 50)}, options);
        require_taken(file);
    }
}
END_TEST

START_TEST(overflows_as_the_library_does)
{
    begin(_i);
    may_overflow = true;
    for (int i = 0; i < 200; i++) {
        AUTO_BLOB struct blob file = random_baseline(40);
        uint8_t *quantiser = find_marker(file, '\xdb') + 5;
        for (uint32_t k = 0, limit = 1 + random_below(256); k < BLOCK_VALUES; k++)
            quantiser[k] = random_below(limit);
        require_taken(file);
    }
}
END_TEST

START_TEST(takes_a_damaged_file_only_where_the_library_agrees)
{
    begin(_i);
    may_overflow = true;
    int taken = 0, trials = 1500;
    for (int i = 0; i < trials; i++) {
        AUTO_BLOB struct blob file = random_baseline(30);
        uint32_t at = random_below(file.size);
        file.data[at] = i % 3 ? file.data[at] ^ 1 << random_below(8) : 0xff;
        taken += check(file);
    }
    ck_assert_int_gt(taken, trials / 10);
    ck_assert_int_lt(taken, trials * 9 / 10);
}
END_TEST

START_TEST(declines_a_file_that_ends_early)
{
    begin(_i);
    AUTO_BLOB struct blob file = make_jpeg((struct image_size){24, 24}, random_options());
    for (size_t size = 0; size < file.size; size++) {
        AUTO_BLOB struct blob start = resized(file, size);
        REQUIRE(!check(start), "%zu of %zu bytes were taken", size, file.size);
    }
}
END_TEST

START_TEST(takes_the_quirks_of_cameras)
{
    static const char *const endings[] = {"\xff\xff\xd9", "\xff\xd3\xff\xd9", "pad\xff\xd9",
                                          "\xff\xd9 a trailer"};
    begin(_i);
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        AUTO_BLOB struct blob plain = make_jpeg((struct image_size){40, 24}, random_options());
        AUTO_BLOB struct blob file = resized(plain, plain.size - 2 + strlen(endings[i]));
        memcpy(file.data + plain.size - 2, endings[i], file.size - plain.size + 2);
        uint8_t *scan = find_marker(file, '\xda');
        memset(scan + scan[3] - 1, 0, 3); /* the range of coefficients */
        require_taken(file);
    }
}
END_TEST

static void compare_colours(const uint8_t *rgb, int luma, int cb)
{
    for (int cr = -128; cr < 128; cr++, rgb += IMAGE_CHANNELS) {
        int sums[] = {91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb};
        for (int c = 0; c < IMAGE_CHANNELS; c++) {
            int level = luma + ((sums[c] + 32768) >> 16);
            REQUIRE(rgb[c] == MIN(MAX(level, 0), 255), "Y %d, Cb %d, Cr %d", luma, cb, cr);
        }
    }
}

/* Files reach few of the pairs. The factors are JFIF's, in libjpeg's 16 bits. */
START_TEST(converts_every_pair_of_chroma)
{
    uint8_t luma[256], cb[256], cr[256], rgb[256 * IMAGE_CHANNELS];
    for (int i = 0; i < 256; i++)
        cr[i] = i;
    for (int level = 0; level < 256; level += 51) {
        for (int blue = 0; blue < 256; blue++) {
            memset(luma, level, sizeof(luma));
            memset(cb, blue, sizeof(cb));
            kernel_sets[_i]->full_chroma(&(struct sample_row){luma, .chroma = {cb, cr}}, 256, rgb);
            compare_colours(rgb, level, blue - 128);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    int count = 0;
    for (enum simd_level level = SIMD_NEON; level < SIMD_LEVELS; level++) {
        if (simd_has(level))
            kernel_sets[count++] = baseline_kernels(level);
    }
#ifdef HAVE_EMULATED_AVX512
    extern const struct pixel_kernels emulated_avx512_pixel_kernels;
    if (simd_supported() == SIMD_AVX2)
        kernel_sets[count++] = &emulated_avx512_pixel_kernels;
#endif
    if (count == 0) {
        puts("skipped: on this CPU libjpeg-turbo decodes every JPEG");
        exit(77);
    }
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, equals_the_library_on_random_files, 0, count);
    tcase_add_loop_test(tests, equals_the_library_on_long_rows, 0, count);
    tcase_add_loop_test(tests, overflows_as_the_library_does, 0, count);
    tcase_add_loop_test(tests, takes_a_damaged_file_only_where_the_library_agrees, 0, 1);
    tcase_add_loop_test(tests, declines_a_file_that_ends_early, 0, 1);
    tcase_add_loop_test(tests, takes_the_quirks_of_cameras, 0, 1);
    tcase_add_loop_test(tests, converts_every_pair_of_chroma, 0, count);
}

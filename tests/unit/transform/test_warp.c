/* Warps on buffers of just the promised sizes, so that a sanitizer sees any step outside them. */
#include <math.h>
#include <string.h>

#include "common/util.h"
#include "support.h"
#include "tests/unit/unit.h"
#include "transform/args.h"
#include "transform/exact_math.h"
#include "transform/warp/kernels.h"
#include "transform/warp/warp.h"

#define CASES 1500

/* Often just 0 or 1, which have paths of their own, and now and then absurdly large or small. */
static double random_entry(struct draws *draws, double plain, double reach)
{
    double value = draw_within(draws, (struct range){-reach, reach});
    switch (pick(draws, 0, 15)) {
    case 0:
        return value * 1e17;
    case 1:
        return plain + value * 1e-17;
    case 2:
        return round(value * 2) / 2;
    default:
        return draw_below(draws, 2) ? plain : value;
    }
}

static struct warp random_warp(struct draws *draws, enum warp_filter filter)
{
    struct warp warp = {.filter = filter, .fill = {1, 2, 3}};
    double entries[6];
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
        entries[i] = random_entry(draws, i % 4 == 0, i % 3 == 2 ? 12 : 1.5);
    memcpy(&warp.map, entries, sizeof(entries));
    uint32_t sides[4];
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
        sides[i] = pick(draws, 1, i % 2 ? 12 : 40);
    warp.input = (struct image_size){sides[0], sides[1]};
    warp.output = (struct image_size){sides[2], sides[3]};
    return warp;
}

static uint8_t *filled(size_t size, uint8_t byte)
{
    uint8_t *bytes = malloc(size);
    REQUIRE(bytes, "out of memory");
    return memset(bytes, byte, size);
}

/* Whatever the warp does not write, or reads and should not use, is `junk`. */
static uint8_t *run(const struct warp *warp, const struct warp_kernels *kernels,
                    struct picture picture, uint8_t junk)
{
    size_t bytes = pixel_count(warp->input) * IMAGE_CHANNELS;
    AUTO_FREE uint8_t *input = memcpy(filled(bytes + IMAGE_ROW_SLACK, junk), picture.pixels, bytes);
    AUTO_FREE uint8_t *scratch = filled(warp_scratch_bytes(warp), junk);
    uint8_t *output = filled(pixel_count(warp->output) * IMAGE_CHANNELS, junk);
    warp_run(warp, kernels, input, output, scratch);
    return output;
}

START_TEST(every_kernel_set_gives_the_same_bytes)
{
    const struct warp_kernels *best = &scalar_warp_kernels;
#ifdef __x86_64__
    if (simd_supported() >= SIMD_AVX2)
        best = &avx2_warp_kernels;
#endif
    struct draws draws = {.key = (uint64_t)_i};
    for (int i = 0; i < CASES; i++) {
        struct warp warp = random_warp(&draws, (enum warp_filter)_i);
        warp.edge = (struct warp_edge){.fades = i % 2, .has_fill = i % 4 == 1};
        struct picture picture = picture_random(&draws, warp.input);
        AUTO_FREE uint8_t *expected = run(&warp, &scalar_warp_kernels, picture, 0x11);
        AUTO_FREE uint8_t *found = run(&warp, best, picture, 0xee);
        free(picture.pixels);
        REQUIRE(memcmp(expected, found, pixel_count(warp.output) * IMAGE_CHANNELS) == 0,
                "case %d differs", i);
    }
}
END_TEST

/* Rounding down must not darken an even area. */
START_TEST(one_colour_stays_that_colour)
{
    struct draws draws = {.key = (uint64_t)_i};
    for (int i = 0; i < 256; i++) {
        struct warp warp = random_warp(&draws, (enum warp_filter)_i);
        memset(warp.fill, i, sizeof(warp.fill));
        struct picture picture = {warp.input, filled(pixel_count(warp.input) * 3, (uint8_t)i)};
        AUTO_FREE uint8_t *output = run(&warp, &scalar_warp_kernels, picture, (uint8_t)~i);
        free(picture.pixels);
        for (size_t at = 0; at < pixel_count(warp.output) * IMAGE_CHANNELS; at++)
            REQUIRE(output[at] == i, "level %d became %d", i, output[at]);
    }
}
END_TEST

START_TEST(sin_and_cos_agree_with_the_c_library)
{
    for (int degrees = -200000; degrees <= 200000; degrees += 5) {
        double x = degrees * (M_PI / 180);
        REQUIRE(fabs(exact_sin(x) - sin(x)) < 3e-16 && fabs(exact_cos(x) - cos(x)) < 3e-16,
                "they differ at %d degrees", degrees);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_kernel_set_gives_the_same_bytes, 0, WARP_BICUBIC + 1);
    tcase_add_loop_test(tests, one_colour_stays_that_colour, 0, WARP_BICUBIC + 1);
    tcase_add_test(tests, sin_and_cos_agree_with_the_c_library);
}

/* Compares every set of SIMD kernels with the scalar one. With --bench, times them all instead. */
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "tests/unit/transform/support.h"
#include "transform/kernels/kernels.h"

#define CASES 3000
#define SKIPPED 77 /* meson's exit status for it */

#ifdef HAVE_EMULATED_AVX512
extern const struct kernels emulated_avx512_kernels;
#endif

static const char *const dtypes[] = {"uint8", "float32", "float16", "bfloat16"};

static void add_conversion(json_t *steps, size_t dtype, double spread)
{
    json_array_append_new(
        steps, json_pack("{ss ss sb}", "op", "ToDtype", "dtype", dtypes[dtype], "scale", 1));
    if (dtype > 0)
        json_array_append_new(steps, json_pack("{ss s[fff] s[fff]}", "op", "Normalize", "mean",
                                               0.485, 0.456, 0.406, "std", 0.229 * spread,
                                               0.224 * spread, 0.225 * spread));
}

static json_t *random_effect(struct draws *draws)
{
    static const char *const effects[] = {
        "{'op': 'ColorJitter', 'brightness': 1, 'contrast': 1, 'saturation': 1, 'hue': 0.5}",
        "{'op': 'ColorJitter', 'contrast': [0, 1000]}",
        "{'op': 'Grayscale', 'num_output_channels': 3}",
        "{'op': 'GaussianBlur', 'kernel_size': [23, 7]}",
        "{'op': 'GaussianBlur', 'kernel_size': [255, 1], 'sigma': [1, 50]}",
        "{'op': 'RandomSolarize', 'threshold': 130, 'p': 1}",
        "{'op': 'RandomAdjustSharpness', 'sharpness_factor': 1.7, 'p': 1}",
        "{'op': 'RandomChoice', 'transforms': [{'op': 'RandomInvert'}, {'op': 'RandomEqualize'}]}",
        ("{'op': 'RandomApply', 'transforms': [{'op': 'RandomPosterize', 'bits': 3},"
         " {'op': 'ColorJitter', 'brightness': [0.2, 1]}, {'op': 'RandomAutocontrast', 'p': 1}]}"),
        "{'op': 'RandomErasing', 'value': [1, 2, 3]}",
        ("{'op': 'RandomApply', 'p': 1, 'transforms': [{'op': 'ToImage'},"
         " {'op': 'ColorJitter', 'hue': 0.5}]}"),
    };
    return json_from(effects[pick(draws, 0, ARRAY_SIZE(effects) - 1)]);
}

static json_t *random_chain(struct draws *draws)
{
    /* Powers of two far from 1 take float16 to its subnormals and to infinity. */
    static const double spreads[] = {1, 1, 0x1p15, 0x1p23, 0x1p-15};
    json_t *steps = json_array();
    for (uint32_t count = pick(draws, 1, 3); count > 0; count--)
        json_array_append_new(steps, random_step(draws, pick(draws, 0, 1) ? 40 : 130));
    for (uint32_t count = pick(draws, 0, 3) ? 0 : pick(draws, 1, 3); count > 0; count--)
        json_array_insert_new(steps, pick(draws, 1, (uint32_t)json_array_size(steps)),
                              random_effect(draws));
    size_t dtype = pick(draws, 0, ARRAY_SIZE(dtypes) - 1);
    add_conversion(steps, dtype, spreads[pick(draws, 0, ARRAY_SIZE(spreads) - 1)]);
    if (dtype > 0 && pick(draws, 0, 7) == 0)
        json_array_append_new(steps, json_from("{'op': 'TimmRandomErasing', 'mode': 'pixel'}"));
    return steps;
}

static void compare_case(struct transformer *transformer, const struct kernels *kernels,
                         uint64_t index)
{
    struct draw_key key = {.position = index};
    struct draws draws = draws_for(key, 0);
    json_auto_t *steps = random_chain(&draws);
    AUTO(transform) struct transform *transform = chain_from_json(steps, pick(&draws, 0, 1));
    uint32_t width = pick(&draws, 1, index % 16 ? 260 : 3000);
    struct picture input = picture_random(&draws, (struct image_size){width, pick(&draws, 1, 70)});

    kernels_select(&scalar_kernels);
    struct sample expected = run_guarded(transformer, transform, key, input, &draws);
    kernels_select(kernels);
    struct sample actual = run_guarded(transformer, transform, key, input, &draws);
    REQUIRE(memcmp(expected.bytes, actual.bytes, expected.size) == 0,
            "%s differs from scalar in case %zu: %s", kernels->name, (size_t)index,
            json_dumps(steps, 0));
    free(input.pixels);
    free(expected.bytes);
    free(actual.bytes);
}

static void compare(struct transformer *transformer, const struct kernels *kernels,
                    const char *note)
{
    for (uint64_t index = 0; index < CASES; index++)
        compare_case(transformer, kernels, index);
    printf("%s%s equals scalar in %d cases\n", kernels->name, note, CASES);
}

static int compare_all(struct transformer *transformer)
{
    size_t count = 1;
    for (; kernels_at(count); count++)
        compare(transformer, kernels_at(count), "");
    if (count == 1) {
        puts("this CPU runs the scalar kernels only");
        return SKIPPED;
    }
#ifdef HAVE_EMULATED_AVX512
    compare(transformer, &emulated_avx512_kernels, " (emulated)");
#else
    if (simd_supported() == SIMD_AVX2)
        puts("avx512 is not checked: this CPU lacks it, and SIMDe is not installed");
#endif
    return 0;
}

/* Outputs go round a ring far larger than any cache, as they do in the daemon. */
#define RING_BYTES (512 * MIB)
#define STRIP_ROWS 16
#define ROUNDS 9
#define ROUND_NS (15 * NS_PER_MS)

static const struct workload {
    const char *name;
    struct image_size input;
    const char *steps;
} workloads[] = {
    {"300x280 to 224, bilinear", {300, 280}, "[{'op': 'Resize', 'size': [224, 224]}]"},
    {"300x280 to 224, bicubic",
     {300, 280},
     "[{'op': 'Resize', 'size': [224, 224], 'interpolation': 'bicubic'}]"},
    {"500x375, random crop and flip",
     {500, 375},
     "[{'op': 'RandomResizedCrop', 'size': 224}, {'op': 'RandomHorizontalFlip'}]"},
    {"500x375, resize and centre",
     {500, 375},
     "[{'op': 'Resize', 'size': 256}, {'op': 'CenterCrop', 'size': 224}]"},
    {"4000x3000 to 224", {4000, 3000}, "[{'op': 'Resize', 'size': [224, 224]}]"},
    {"224x224, copy", {224, 224}, "[]"},
    {"224x224, brightness", {224, 224}, "[{'op': 'ColorJitter', 'brightness': 0.4}]"},
    {"224x224, contrast", {224, 224}, "[{'op': 'ColorJitter', 'contrast': 0.4}]"},
    {"224x224, saturation", {224, 224}, "[{'op': 'ColorJitter', 'saturation': 0.4}]"},
    {"224x224, hue", {224, 224}, "[{'op': 'ColorJitter', 'hue': 0.1}]"},
    {"224x224, tensor hue", {224, 224}, "[{'op': 'ToImage'}, {'op': 'ColorJitter', 'hue': 0.1}]"},
    {"224x224, grayscale", {224, 224}, "[{'op': 'RandomGrayscale', 'p': 1}]"},
    {"224x224, solarize", {224, 224}, "[{'op': 'RandomSolarize', 'threshold': 128, 'p': 1}]"},
    {"224x224, sharpness",
     {224, 224},
     "[{'op': 'RandomAdjustSharpness', 'sharpness_factor': 2, 'p': 1}]"},
    {"224x224, equalize", {224, 224}, "[{'op': 'RandomEqualize', 'p': 1}]"},
    {"224x224, blur", {224, 224}, "[{'op': 'GaussianBlur', 'kernel_size': 23}]"},
    {"224x224, erasing with noise",
     {224, 224},
     "[{'op': 'ToTensor'}, {'op': 'RandomErasing', 'p': 1, 'value': 'random'}]"},
    {"32x32, padded crop", {32, 32}, "[{'op': 'RandomCrop', 'size': 32, 'padding': 4}]"},
    {"augment: nearest rotation", {224, 224}, "[{'op': 'RandomRotation', 'degrees': 30}]"},
    {"augment: bilinear rotation",
     {224, 224},
     "[{'op': 'RandomRotation', 'degrees': 30, 'interpolation': 'bilinear'}]"},
    {"augment: bicubic rotation",
     {224, 224},
     "[{'op': 'RandomRotation', 'degrees': 30, 'interpolation': 'bicubic'}]"},
    {"augment: bicubic shear",
     {224, 224},
     "[{'op': 'RandomAffine', 'degrees': 0, 'shear': 15, 'interpolation': 'bicubic'}]"},
    {"augment: RandAugment", {224, 224}, "[{'op': 'RandAugment', 'interpolation': 'bilinear'}]"},
    {"augment: TrivialAugment",
     {224, 224},
     "[{'op': 'TrivialAugmentWide', 'interpolation': 'bilinear'}]"},
    {"augment: box blur",
     {224, 224},
     "[{'op': 'TimmAugmentOp', 'name': 'GaussianBlur', 'prob': 1}]"},
};

struct bench {
    struct transformer *transformer;
    uint8_t *ring;
    size_t ring_used;
    struct draw_key key;
    struct picture strip; /* stands for all of them: a decoder's strip is in cache too */
};

static uint64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static void run_once(struct bench *bench, const struct transform *transform,
                     struct image_size input)
{
    struct error error;
    struct transform_plan plan;
    bench->key.position++;
    REQUIRE(transformer_plan(bench->transformer, transform, bench->key, input, &plan, &error) == 0,
            "%s", error.text);
    size_t size = (size_t)plan.output.width * plan.output.height * IMAGE_CHANNELS *
                  dtype_size(transform_dtype(transform));
    if (bench->ring_used + size > RING_BYTES)
        bench->ring_used = 0;

    struct row_sink *sink;
    REQUIRE(transformer_begin(bench->transformer, bench->ring + bench->ring_used, &sink, &error) ==
                0,
            "%s", error.text);
    for (uint32_t y = 0; y < plan.crop.height; y += STRIP_ROWS)
        sink->put(sink, bench->strip.pixels, (size_t)plan.crop.width * IMAGE_CHANNELS,
                  MIN(STRIP_ROWS, plan.crop.height - y));
    transformer_end(bench->transformer);
    bench->ring_used += size;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_microseconds(struct bench *bench, const struct transform *transform,
                                  struct image_size input)
{
    double rounds[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t start = cpu_ns(), deadline = now_ns() + ROUND_NS, count = 0;
        do {
            run_once(bench, transform, input);
            count++;
        } while (now_ns() < deadline);
        rounds[round] = (double)(cpu_ns() - start) / 1e3 / (double)count;
    }
    qsort(rounds, ROUNDS, sizeof(*rounds), by_value);
    return rounds[ROUNDS / 2];
}

static void time_row(struct bench *bench, const struct workload *workload, size_t dtype,
                     bool channels_last)
{
    json_auto_t *steps = json_from(workload->steps);
    if (dtype == 0 && strstr(workload->steps, "ToTensor"))
        return;
    add_conversion(steps, dtype, 1);
    AUTO(transform) struct transform *transform = chain_from_json(steps, channels_last);
    printf("%-30s %-8s %s", workload->name, dtypes[dtype], channels_last ? "HWC" : "CHW");
    for (size_t i = 0; kernels_at(i); i++) {
        kernels_select(kernels_at(i));
        printf("  %s %7.1f", kernels_at(i)->name,
               median_microseconds(bench, transform, workload->input));
    }
    putchar('\n');
}

static int time_all(struct transformer *transformer, const char *name_part)
{
    AUTO_FREE uint8_t *ring = aligned_alloc(64, RING_BYTES);
    REQUIRE(ring, "out of memory");
    struct bench bench = {.transformer = transformer, .ring = memset(ring, 1, RING_BYTES)};
    puts("CPU microseconds per image, planning included");
    for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
        if (!strstr(workloads[i].name, name_part))
            continue;
        struct draws draws = {0};
        bench.strip =
            picture_random(&draws, (struct image_size){workloads[i].input.width, STRIP_ROWS});
        /* The first workload shows what type and layout cost. */
        for (size_t dtype = 0; dtype < (i == 0 ? ARRAY_SIZE(dtypes) : 2); dtype++) {
            time_row(&bench, &workloads[i], dtype, false);
            if (i == 0)
                time_row(&bench, &workloads[i], dtype, true);
        }
        free(bench.strip.pixels);
    }
    return 0;
}

int main(int argc, char **argv)
{
    AUTO(transformer) struct transformer *transformer = transformer_new();
    REQUIRE(transformer, "out of memory");
    if (argc == 1)
        return compare_all(transformer);
    if (argc <= 3 && strcmp(argv[1], "--bench") == 0)
        return time_all(transformer, argc == 3 ? argv[2] : "");
    fprintf(stderr, "usage: %s [--bench [PART OF A NAME]]\n", argv[0]);
    return EXIT_FAILURE;
}

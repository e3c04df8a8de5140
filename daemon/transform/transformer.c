/* Runs a sample's plan: the first pass as rows arrive, later passes from intermediate images. */
#include "transform/chain.h"
#include "transform/resampler.h"

/* Scratch grows in steps, to avoid reallocation. Up to SCRATCH_KEPT is kept between samples. */
#define SCRATCH_STEP (256 * KIB)
#define SCRATCH_KEPT MIB

#define MAX_PASS_PIXELS (UINT64_C(1) << 30)

struct transformer {
    struct row_sink sink;
    const struct transform *transform;
    const struct kernels *kernels;
    void *output;
    struct resampler resampler;

    /* Scratch holds two images, written alternately, and then one pass's or effect's buffers. */
    uint8_t *scratch;
    size_t scratch_size, scratch_needed;
    size_t image_bytes[2];
    uint32_t newest; /* which of the two was written last */

    struct geometry geometry;
};

static const struct format packed_rgb = {
    .dtype = DTYPE_UINT8, .channels = IMAGE_CHANNELS, .interleaved = true};

static bool is_last(const struct transformer *transformer, uint32_t pass)
{
    return pass == transformer->geometry.pass_count - 1;
}

static const struct format *format_of(const struct transformer *transformer, uint32_t pass)
{
    return is_last(transformer, pass) ? &transformer->transform->format : &packed_rgb;
}

static uint8_t *newest_image(const struct transformer *transformer)
{
    return transformer->scratch + (transformer->newest ? transformer->image_bytes[0] : 0) +
           CANVAS_LEAD;
}

static uint8_t *next_image(struct transformer *transformer)
{
    transformer->newest ^= 1;
    return newest_image(transformer);
}

static struct arena buffers_of(const struct transformer *transformer)
{
    return (struct arena){transformer->scratch,
                          transformer->image_bytes[0] + transformer->image_bytes[1]};
}

/* Returns the part of its input that the pass reads. */
static struct image_rect begin_pass(struct transformer *transformer, uint32_t pass)
{
    struct target target = {.format = format_of(transformer, pass)};
    target.read_soon = !is_last(transformer, pass);
    target.pixels = target.read_soon ? next_image(transformer) : transformer->output;
    struct arena arena = buffers_of(transformer);
    struct image_rect read =
        resampler_plan(&transformer->resampler, &transformer->geometry.passes[pass]);
    resampler_place(&transformer->resampler, target.format, &arena);
    resampler_begin(&transformer->resampler, transformer->kernels, target);
    return read;
}

/* Returns the image's size after the effects. */
static struct image_size apply_effects(struct transformer *transformer, struct span effects,
                                       struct image_size size)
{
    for (uint32_t i = 0; i < effects.length; i++) {
        const struct planned_effect *planned = &transformer->geometry.effects[effects.start + i];
        struct arena arena = buffers_of(transformer);
        struct canvas canvas = {
            .input = newest_image(transformer),
            .input_size = size,
            .output_size = planned->effect.output,
            .scratch = arena_take(&arena, planned->effect.scratch_bytes, 1),
            .vectorize = transformer->kernels != &scalar_kernels,
        };
        canvas.output =
            planned->effect.in_place ? newest_image(transformer) : next_image(transformer);
        planned->effect.apply(planned->args, &canvas);
        size = canvas.output_size;
    }
    return size;
}

static void run_later_pass(struct transformer *transformer, uint32_t index)
{
    const struct pass *pass = &transformer->geometry.passes[index];
    struct image_size size = apply_effects(transformer, pass->effects, pass_size(pass - 1));
    size_t stride = (size_t)size.width * IMAGE_CHANNELS;
    const uint8_t *rows = newest_image(transformer);
    struct image_rect read = begin_pass(transformer, index);
    /* Without effects, the previous pass produced only the part that this pass reads. */
    if (pass->effects.length)
        rows += read.y * stride + (size_t)read.x * IMAGE_CHANNELS;
    resampler_put(&transformer->resampler, rows, stride, read.height);
}

static void put_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct transformer *transformer = CONTAINER_OF(sink, struct transformer, sink);
    if (!resampler_put(&transformer->resampler, rows, stride, count))
        return;
    for (uint32_t pass = 1; pass < transformer->geometry.pass_count; pass++)
        run_later_pass(transformer, pass);
    if (!transformer->transform->defers_erasing)
        chain_write_patches(transformer->transform, &transformer->geometry, transformer->output);
}

struct transformer *transformer_new(void)
{
    struct transformer *transformer = calloc(1, sizeof(*transformer));
    if (transformer)
        transformer->sink.put = put_rows;
    return transformer;
}

void transformer_free(struct transformer *transformer)
{
    if (transformer)
        free(transformer->scratch);
    free(transformer);
}

static int check_size(struct image_size size, struct error *error)
{
    if (pixel_count(size) <= MAX_PASS_PIXELS)
        return 0;
    return fail(error, EINVAL,
                "the transform would make an image %u wide and %u high, which is over 2^30 "
                "pixels: use smaller sizes, or max_size",
                size.width, size.height);
}

/* Goes from the last pass to the first, so that each makes only what the next one reads. */
static int narrow_passes(struct transformer *transformer, struct image_rect *crop,
                         size_t *buffer_bytes, struct error *error)
{
    for (uint32_t index = transformer->geometry.pass_count; index-- > 0;) {
        struct pass *pass = &transformer->geometry.passes[index];
        if (!is_last(transformer, index) && pass[1].effects.length == 0)
            pass_crop(pass, *crop);
        if (check_size(pass_size(pass), error) < 0)
            return error->code;
        struct arena arena = {0};
        *crop = resampler_plan(&transformer->resampler, pass);
        resampler_place(&transformer->resampler, format_of(transformer, index), &arena);
        *buffer_bytes = MAX(*buffer_bytes, arena.used);
    }
    return 0;
}

static void reserve_next_image(struct transformer *transformer, struct image_size size)
{
    size_t bytes = CANVAS_LEAD + pixel_count(size) * IMAGE_CHANNELS + CANVAS_SLACK;
    transformer->newest ^= 1;
    size_t *reserved = &transformer->image_bytes[transformer->newest];
    *reserved = MAX(*reserved, align_up(bytes, ARENA_ALIGNMENT));
}

/* Sizes the two images by alternating between them exactly as running the plan will. */
static int reserve_scratch(struct transformer *transformer, size_t buffer_bytes,
                           struct error *error)
{
    transformer->image_bytes[0] = transformer->image_bytes[1] = 0;
    transformer->newest = 0;
    for (uint32_t index = 1; index < transformer->geometry.pass_count; index++) {
        const struct pass *pass = &transformer->geometry.passes[index];
        reserve_next_image(transformer, pass_size(pass - 1));
        for (uint32_t i = 0; i < pass->effects.length; i++) {
            const struct effect *effect =
                &transformer->geometry.effects[pass->effects.start + i].effect;
            if (check_size(effect->output, error) < 0)
                return error->code;
            if (!effect->in_place)
                reserve_next_image(transformer, effect->output);
            buffer_bytes = MAX(buffer_bytes, effect->scratch_bytes);
        }
    }
    size_t bytes = transformer->image_bytes[0] + transformer->image_bytes[1] + buffer_bytes;
    transformer->scratch_needed = align_up(bytes, SCRATCH_STEP);
    return 0;
}

int transformer_plan(struct transformer *transformer, const struct transform *transform,
                     struct draw_key key, struct image_size input, struct transform_plan *plan,
                     struct error *error)
{
    if (MIN(input.width, input.height) == 0 || MAX(input.width, input.height) > GEOMETRY_MAX_SIDE)
        return fail(error, EINVAL, "cannot transform an image %u wide and %u high", input.width,
                    input.height);
    transformer->transform = transform;
    struct image_rect crop = {0};
    size_t buffer_bytes = 0;
    if (chain_plan(transform, key, input, &transformer->geometry, error) < 0 ||
        narrow_passes(transformer, &crop, &buffer_bytes, error) < 0 ||
        reserve_scratch(transformer, buffer_bytes, error) < 0)
        return error->code;
    *plan = (struct transform_plan){
        .crop = crop,
        .output = geometry_size(&transformer->geometry),
        .scratch_bytes = transformer->scratch_needed,
    };
    return 0;
}

bool transform_crop(const struct transform *transform, struct draw_key key, struct image_size input,
                    struct image_rect *crop)
{
    /* Not zeroed: the structs are large, and planning reads only what it has written. */
    struct transformer transformer;
    struct error ignored;
    struct transform_plan plan;
    if (transformer_plan(&transformer, transform, key, input, &plan, &ignored) != 0)
        return false;
    *crop = plan.crop;
    return true;
}

static void drop_scratch(struct transformer *transformer)
{
    free(TAKE(transformer->scratch));
    transformer->scratch_size = 0;
}

int transformer_begin(struct transformer *transformer, void *output, struct row_sink **sink,
                      struct error *error)
{
    if (transformer->scratch_size < transformer->scratch_needed) {
        drop_scratch(transformer);
        transformer->scratch = aligned_alloc(ARENA_ALIGNMENT, transformer->scratch_needed);
        if (!transformer->scratch)
            return fail_no_memory(error);
        transformer->scratch_size = transformer->scratch_needed;
    }
    transformer->kernels = kernels_selected();
    transformer->output = output;
    transformer->newest = 0;
    begin_pass(transformer, 0);
    *sink = &transformer->sink;
    return 0;
}

void transformer_end(struct transformer *transformer)
{
    /* If a sample is abandoned, its non-temporal stores must not overwrite its replacement. */
    transformer->kernels->fence();
    if (transformer->scratch_size > SCRATCH_KEPT)
        drop_scratch(transformer);
}

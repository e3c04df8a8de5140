#include "decode/baseline/baseline.h"

#include "base/arena.h"
#include "common/cleanup.h"
#include "decode/baseline/crop.h"
#include "decode/baseline/survey.h"

/* Scratch grows in steps, to avoid reallocation. Up to SCRATCH_KEPT is kept between images. */
#define SCRATCH_STEP (128 * KIB)
#define SCRATCH_KEPT MIB

struct scratch {
    uint8_t *bytes;
    size_t size;
};

struct baseline {
    const struct pixel_kernels *kernels;
    struct encoded_image file;
    struct frame frame;
    struct frame_codes codes;
    struct scratch work, table;
    bool made_table;
    struct surveyor surveyor;
    struct lanes lanes;
};

const struct pixel_kernels *baseline_kernels(enum simd_level level)
{
#ifdef __x86_64__
    if (level > SIMD_SCALAR)
        return level == SIMD_AVX512 ? &avx512_pixel_kernels : &avx2_pixel_kernels;
#elif defined(__AARCH64EL__)
    if (level > SIMD_SCALAR)
        return &neon_pixel_kernels;
#endif
    return NULL;
}

struct baseline *baseline_new(const struct pixel_kernels *kernels)
{
    struct baseline *baseline = aligned_alloc(_Alignof(struct baseline), sizeof(*baseline));
    if (!baseline)
        return NULL;
    memset(baseline, 0, sizeof(*baseline));
    baseline->kernels = kernels;
    lanes_init(&baseline->lanes, kernels->group_blocks);
    return baseline;
}

static void scratch_drop(struct scratch *scratch)
{
    free(TAKE(scratch->bytes));
    scratch->size = 0;
}

static bool scratch_reserve(struct scratch *scratch, size_t size)
{
    if (size <= scratch->size)
        return true;
    scratch_drop(scratch);
    size = align_up(size, SCRATCH_STEP);
    scratch->bytes = aligned_alloc(ARENA_ALIGNMENT, size);
    scratch->size = scratch->bytes ? size : 0;
    return scratch->bytes;
}

static void scratch_trim(struct scratch *scratch)
{
    if (scratch->size > SCRATCH_KEPT)
        scratch_drop(scratch);
}

void baseline_free(struct baseline *baseline)
{
    if (!baseline)
        return;
    scratch_drop(&baseline->work);
    scratch_drop(&baseline->table);
    free(baseline);
}

static size_t survey_bytes(const struct frame *frame)
{
    return survey_point_count(&frame->grid) * sizeof(struct seek_point);
}

static struct file_part encoded_part(const struct encoded_image *file)
{
    return (struct file_part){file->data, {file->offset, file->size}};
}

bool baseline_open(struct baseline *baseline, const struct encoded_image *file,
                   struct stored_image *image)
{
    struct frame *frame = &baseline->frame;
    baseline->file = *file;
    baseline->made_table = false;
    scratch_trim(&baseline->table);
    if (file->table ? !seek_table_open(file->table, encoded_part(file), frame)
                    : file->size > INT32_MAX || !frame_parse(file->data, file->size, frame))
        return false;
    struct image_size size = {frame->grid.width, frame->grid.height};
    if ((uint64_t)size.width * size.height > IMAGE_MAX_PIXELS)
        return false;
    size_t work = MAX(crop_scratch_bytes(&frame->grid, size.width), survey_bytes(frame));
    *image = (struct stored_image){
        .size = size,
        .orientation = file->exif_transpose ? frame->orientation : ORIENTATION_UNSTATED,
        .mode = frame->grid.components == 1 ? PIL_L : PIL_RGB,
        .scratch_bytes =
            align_up(work, SCRATCH_STEP) + align_up(seek_table_max_size(frame), SCRATCH_STEP),
    };
    return true;
}

static int make_table(struct baseline *baseline)
{
    const struct frame *frame = &baseline->frame;
    const struct encoded_image *file = &baseline->file;
    if (!scratch_reserve(&baseline->work, survey_bytes(frame)) ||
        !scratch_reserve(&baseline->table, seek_table_max_size(frame)))
        return -ENOMEM;
    struct survey survey = {survey_spacing(&frame->grid), (void *)baseline->work.bytes};
    if (!survey_scan(&baseline->surveyor, frame, &baseline->codes, file->data, file->size, &survey))
        return -ENOTSUP;
    seek_table_build((void *)baseline->table.bytes, frame, &survey, file->data, file->size);
    baseline->made_table = true;
    return 0;
}

static int read_crop(struct baseline *baseline, struct image_rect crop, struct row_sink *sink)
{
    const struct encoded_image *file = &baseline->file;
    const struct mcu_grid *grid = &baseline->frame.grid;
    struct image_rect mcus = grid_mcus_for(grid, crop);
    if (file->table &&
        !seek_table_matches_rows(file->table, encoded_part(file), mcus.y, mcus.height))
        return -ESTALE;
    frame_codes_init(&baseline->codes, &baseline->frame);
    int result = file->table ? 0 : make_table(baseline);
    if (result < 0)
        return result;
    if (!scratch_reserve(&baseline->work, crop_scratch_bytes(grid, crop.width)))
        return -ENOMEM;
    struct crop_task task = {
        .frame = &baseline->frame,
        .codes = &baseline->codes,
        .table = file->table ?: baseline_new_table(baseline),
        .part = encoded_part(file),
        .crop = crop,
        .sink = sink,
        .kernels = baseline->kernels,
        .lanes = &baseline->lanes,
        .scratch = baseline->work.bytes,
    };
    return crop_decode(&task) ? 0 : -ESTALE;
}

int baseline_read(struct baseline *baseline, struct image_rect crop, struct row_sink *sink)
{
    int result = read_crop(baseline, crop, sink);
    scratch_trim(&baseline->work);
    return result;
}

const struct seek_table *baseline_new_table(const struct baseline *baseline)
{
    return baseline->made_table ? (const void *)baseline->table.bytes : NULL;
}

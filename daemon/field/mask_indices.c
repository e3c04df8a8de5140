/*
 * A chain moves one byte for each pixel, and pads with zeros. So the fill is subtracted from each
 * index, and the chain runs once for each byte of the difference that is needed to tell the mask's
 * indices apart.
 */
#include "field/mask_indices.h"

#include <endian.h>
#include <inttypes.h>

#include "base/numbers.h"
#include "common/util.h"

#define CHUNK_VALUES 256
#define MAX_RUNS 4

/* Takes rows of indices, and puts their differences from the fill in a held part. */
struct packer {
    struct row_sink sink;
    struct pixel_type type;
    uint32_t width;
    int32_t fill;
    uint8_t *pixel;    /* the next pixel, whose channels take the three low bytes */
    uint8_t *top_byte; /* where the next index's fourth byte goes */
    bool is_narrow;
    struct index_range range; /* of the indices so far and the fill */
    struct error *error;
    int result;
};

static inline int64_t load_index(enum dtype dtype, const uint8_t *row, size_t at)
{
    union {
        uint16_t u16;
        int32_t i32;
        int64_t i64;
    } index;
    if (dtype == DTYPE_UINT8)
        return row[at];
    memcpy(&index, row + at * dtype_size(dtype), dtype_size(dtype));
    return dtype == DTYPE_UINT16 ? index.u16 : dtype == DTYPE_INT32 ? index.i32 : index.i64;
}

/* Inlined with a constant dtype, so that each gets a loop of its own. */
__attribute__((always_inline)) static inline void pack_as(enum dtype dtype, struct packer *packer,
                                                          const uint8_t *row, size_t count)
{
    int64_t least = packer->range.least, most = packer->range.most;
    uint8_t *pixel = packer->pixel, *top_byte = packer->top_byte;
    uint32_t fill = (uint32_t)packer->fill;
    for (size_t i = 0; i < count; i++) {
        int64_t index = load_index(dtype, row, i);
        if ((uint64_t)index - (uint64_t)least > (uint64_t)most - (uint64_t)least) {
            least = MIN(least, index);
            most = MAX(most, index);
        }
        uint32_t difference = (uint32_t)index - fill;
        /* The fourth byte lands in the next pixel, or in the part's slack. */
        memcpy(pixel + i * IMAGE_CHANNELS, &(uint32_t){htole32(difference)}, sizeof(difference));
        if (dtype_size(dtype) >= 4)
            top_byte[i] = difference >> 24;
    }
    packer->range = (struct index_range){least, most};
    if (dtype_size(dtype) >= 4)
        packer->top_byte += count;
}

static int pack_any_dtype(struct packer *packer, const uint8_t *row, size_t count)
{
    int64_t numbers[CHUNK_VALUES];
    struct value part = {row, .dtype = packer->type.dtype};
    if (numbers_convert(&part, count, DTYPE_INT64, ROUND_NOTHING, (uint8_t *)numbers,
                        packer->error) < 0)
        return packer->error->code;
    pack_as(DTYPE_INT64, packer, (uint8_t *)numbers, count);
    return 0;
}

/* Takes `count` pixels of one channel. */
static int pack_indices(struct packer *packer, const uint8_t *row, size_t count)
{
    enum dtype dtype = packer->type.dtype;
    uint8_t *pixel = packer->pixel, fill = (uint8_t)packer->fill;
    int result = 0;
    if (packer->is_narrow) {
        for (size_t i = 0; i < count; i++)
            pixel[i * IMAGE_CHANNELS] = row[i] - fill;
    } else if (dtype == DTYPE_UINT8) {
        pack_as(DTYPE_UINT8, packer, row, count);
    } else if (dtype == DTYPE_UINT16) {
        pack_as(DTYPE_UINT16, packer, row, count);
    } else if (dtype == DTYPE_INT32) {
        pack_as(DTYPE_INT32, packer, row, count);
    } else if (dtype == DTYPE_INT64) {
        pack_as(DTYPE_INT64, packer, row, count);
    } else {
        result = pack_any_dtype(packer, row, count);
    }
    packer->pixel += count * IMAGE_CHANNELS;
    return result;
}

/* Indices are often saved as RGB with three equal channels. */
static int pack_greys(struct packer *packer, const uint8_t *rgb, size_t count)
{
    uint8_t levels[CHUNK_VALUES];
    for (size_t i = 0; i < count; i++, rgb += IMAGE_CHANNELS) {
        if (rgb[0] != rgb[1] || rgb[0] != rgb[2])
            return fail(packer->error, EINVAL,
                        "it has the colour (%u, %u, %u), and a Mask takes class indices: save it "
                        "as a palette or grey PNG",
                        rgb[0], rgb[1], rgb[2]);
        levels[i] = rgb[0];
    }
    return pack_indices(packer, levels, count);
}

static void pack_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct packer *packer = CONTAINER_OF(sink, struct packer, sink);
    for (size_t y = 0; y < count; y++) {
        for (size_t x = 0; packer->result == 0 && x < packer->width; x += CHUNK_VALUES) {
            const uint8_t *chunk = rows + y * stride + x * pixel_bytes(packer->type);
            size_t length = MIN(packer->width - x, CHUNK_VALUES);
            packer->result = packer->type.channels == 1 ? pack_indices(packer, chunk, length)
                                                        : pack_greys(packer, chunk, length);
        }
    }
}

/* Whether the indices and the fill are all sure to be from 0 to 255. */
static bool is_narrow(const struct mask_chain *chain, const struct picture *picture)
{
    return picture->header.pixel.dtype == DTYPE_UINT8 && chain->fill == (uint8_t)chain->fill;
}

static int check_range(const struct mask_chain *chain, struct index_range range,
                       struct error *error)
{
    struct index_range allowed = range_of(chain->field->dtype);
    if (range.least < allowed.least || range.most > allowed.most)
        return fail(
            error, EINVAL, "its index %" PRId64 " does not fit %s: give the Mask a wider dtype",
            range.most > allowed.most ? range.most : range.least, dtype_text(chain->field->dtype));
    if ((uint64_t)range.most - (uint64_t)range.least > UINT32_MAX)
        return fail(error, EINVAL,
                    "its indices and the fill run from %" PRId64 " to %" PRId64
                    ", and the limit is a range of 2^32",
                    range.least, range.most);
    return 0;
}

/* Fills the part and the top bytes, and gives the range of the indices and the fill. */
static int read_indices(const struct mask_chain *chain, const struct picture *picture,
                        struct field_worker *worker, const struct held_part *part,
                        uint8_t *top_bytes, struct index_range *range, struct error *error)
{
    struct packer packer = {
        .sink.put = pack_rows,
        .type = picture->header.pixel,
        .width = part->rect.width,
        .fill = chain->fill,
        .pixel = part->pixels,
        .top_byte = top_bytes,
        .is_narrow = is_narrow(chain, picture),
        .range = {chain->fill, chain->fill},
        .error = error,
    };
    int result = picture_read(picture, worker, part->rect, &packer.sink, error) ?: packer.result;
    *range = packer.is_narrow ? range_of(DTYPE_UINT8) : packer.range;
    return result ?: check_range(chain, *range, error);
}

/* The bytes that the runs have moved: `count` of the lowest, then of the next, and so on. */
struct moved_bytes {
    uint8_t *bytes;
    size_t count;
    unsigned runs;
    int64_t least; /* of the indices and the fill */
};

/*
 * The indices span less than 2^(8 * runs), so the low bytes give each one's distance from `least`.
 */
__attribute__((always_inline)) static inline void
join_as(enum dtype dtype, unsigned runs, struct moved_bytes moved, int32_t fill, uint8_t *output)
{
    uint32_t kept = UINT32_MAX >> (32 - 8 * runs), offset = (uint32_t)fill - (uint32_t)moved.least;
    for (size_t i = 0; i < moved.count; i++) {
        uint32_t difference = moved.bytes[i];
        for (unsigned run = 1; run < runs; run++)
            difference |= (uint32_t)moved.bytes[run * moved.count + i] << 8 * run;
        int64_t index = moved.least + ((difference + offset) & kept);
        if (dtype == DTYPE_INT64)
            ((int64_t *)output)[i] = index;
        else if (dtype == DTYPE_INT32)
            ((int32_t *)output)[i] = (int32_t)index;
        else if (dtype == DTYPE_INT16)
            ((int16_t *)output)[i] = (int16_t)index;
        else
            output[i] = (uint8_t)index;
    }
}

/* The usual cases get loops of their own, with constants. */
static void join_bytes(const struct mask_chain *chain, struct moved_bytes moved, uint8_t *output)
{
    if (moved.runs == 1 && chain->field->dtype == DTYPE_INT64)
        join_as(DTYPE_INT64, 1, moved, chain->fill, output);
    else if (moved.runs == 1)
        join_as(chain->field->dtype, 1, moved, chain->fill, output);
    else if (moved.runs == 2 && chain->field->dtype == DTYPE_INT64)
        join_as(DTYPE_INT64, 2, moved, chain->fill, output);
    else if (moved.runs == 2)
        join_as(chain->field->dtype, 2, moved, chain->fill, output);
    else
        join_as(chain->field->dtype, moved.runs, moved, chain->fill, output);
}

static size_t area_of(struct image_rect rect)
{
    return (size_t)rect.width * rect.height;
}

static unsigned runs_for(struct index_range range)
{
    unsigned runs = 1;
    while ((range.most - range.least) >> 8 * runs)
        runs++;
    return runs;
}

/* The transformer holds the plan for the first run, which gives `count` pixels. */
static int move_indices(const struct mask_chain *chain, const struct picture *picture,
                        struct field_worker *worker, struct draw_key key,
                        const struct held_part *part, size_t count, uint8_t *output,
                        struct error *error)
{
    struct index_range range;
    AUTO_FREE uint8_t *top_bytes = malloc(is_narrow(chain, picture) ? 1 : area_of(part->rect));
    if (!top_bytes)
        return fail_no_memory(error);
    if (read_indices(chain, picture, worker, part, top_bytes, &range, error) < 0)
        return error->code;
    unsigned runs = runs_for(range);
    AUTO_FREE uint8_t *bytes = malloc(runs * count);
    if (!bytes)
        return fail_no_memory(error);
    for (unsigned run = 0; run < runs; run++) {
        /* The fourth run takes the first channel again. */
        for (size_t i = 0; run == IMAGE_CHANNELS && i < area_of(part->rect); i++)
            part->pixels[i * IMAGE_CHANNELS] = top_bytes[i];
        struct held_part channel = {part->rect, part->pixels + run % IMAGE_CHANNELS};
        struct transform_plan plan;
        if ((run > 0 && picture_plan(picture, chain->field, chain->transform, worker, key, &plan,
                                     error) < 0) ||
            held_part_render(&channel, worker, part->rect, bytes + run * count, error) < 0)
            return error->code;
    }
    join_bytes(chain, (struct moved_bytes){bytes, count, runs, range.least}, output);
    return 0;
}

int mask_render(const struct mask_chain *chain, const struct picture *picture,
                struct field_worker *worker, struct draw_key key, const struct transform_plan *plan,
                uint8_t *output, struct error *error)
{
    struct held_part part = {.rect = plan->crop};
    size_t run_bytes = (size_t)plan->output.width * plan->output.height;
    size_t moving_bytes =
        is_narrow(chain, picture) ? run_bytes : area_of(part.rect) + MAX_RUNS * run_bytes;
    size_t claim =
        picture_claim_memory(worker, picture->header.scratch_bytes + plan->scratch_bytes +
                                         held_part_bytes(part.rect) + moving_bytes);
    int result = held_part_place(&part, worker, error)
                     ?: move_indices(chain, picture, worker, key, &part, run_bytes, output, error);
    held_part_drop(worker);
    budget_release(worker->large_images, claim);
    return result;
}

#include "tests/unit/decode/baseline_check.h"

#include <string.h>

#include "common/util.h"

#define CROPS_WITH_TABLE 3
#define DAMAGED_TABLES 3

#ifdef __x86_64__
#define LIBRARY_OVERFLOWS_ALIKE true
#else
#define LIBRARY_OVERFLOWS_ALIKE false
#endif

struct trial {
    struct baseline *baseline;
    struct encoded_image file;
    uint64_t random;
    struct stored_image image;
    uint8_t *expected; /* the whole image */
};

static uint32_t below(struct trial *trial, size_t limit)
{
    trial->random = trial->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((trial->random >> 32) * limit >> 32);
}

/* Often at an edge, and often a sliver. */
static void choose_range(struct trial *trial, uint32_t side, uint32_t *start, uint32_t *length)
{
    uint32_t kind = below(trial, 6);
    *length = kind == 0 ? side : 1 + below(trial, kind == 1 ? MIN(side, 3) : side);
    *start = kind == 2 ? side - *length : below(trial, side - *length + 1);
}

static struct image_rect choose_crop(struct trial *trial, struct image_size size)
{
    struct image_rect crop;
    choose_range(trial, size.width, &crop.x, &crop.width);
    choose_range(trial, size.height, &crop.y, &crop.height);
    return crop;
}

/* Exactly that size, so that a sanitizer sees any read outside it. */
static void *copy_of(const void *bytes, size_t size)
{
    void *copy = malloc(size);
    if (!copy)
        abort();
    return memcpy(copy, bytes, size);
}

/* Fills a crop of an image, or compares with it. */
struct canvas {
    struct row_sink sink;
    uint8_t *pixels; /* NULL to do neither */
    size_t width;
    struct image_rect crop;
    bool fills, differs;
    uint32_t rows;
};

static void put_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct canvas *canvas = CONTAINER_OF(sink, struct canvas, sink);
    struct image_rect crop = canvas->crop;
    size_t size = (size_t)crop.width * IMAGE_CHANNELS;
    if (count > crop.height - canvas->rows)
        abort();
    for (; count > 0; count--, rows += stride, canvas->rows++) {
        (void)*(const volatile uint8_t *)&rows[size + IMAGE_ROW_SLACK - 1];
        size_t at = ((crop.y + canvas->rows) * canvas->width + crop.x) * IMAGE_CHANNELS;
        if (canvas->pixels && canvas->fills)
            memcpy(canvas->pixels + at, rows, size);
        else if (canvas->pixels)
            canvas->differs |= memcmp(canvas->pixels + at, rows, size) != 0;
    }
}

static struct canvas canvas_for_expected(const struct trial *trial)
{
    struct image_size size = trial->image.size;
    return (struct canvas){
        {put_rows}, trial->expected, size.width, {0, 0, size.width, size.height}, .fills = true};
}

static const char *decode_with_baseline(struct trial *trial)
{
    struct canvas canvas = canvas_for_expected(trial);
    return baseline_read(trial->baseline, canvas.crop, &canvas.sink) < 0 ? "the whole image fails"
                                                                         : NULL;
}

static const char *decode_with_library(struct trial *trial)
{
    struct image_size size = trial->image.size;
    AUTO_FREE void *state = calloc(1, jpeg_codec.state_size);
    size_t bytes = (size_t)size.width * size.height * IMAGE_CHANNELS;
    if (!state || bytes == 0 || !(trial->expected = malloc(bytes)))
        abort();
    struct canvas canvas = canvas_for_expected(trial);
    struct stored_image image = {0};
    struct error error;
    const char *fault = NULL;
    if (jpeg_codec.open(state, &trial->file, &image, &error) < 0)
        fault = "libjpeg-turbo refuses the header";
    else if (image.size.width != size.width || image.size.height != size.height ||
             image.orientation != trial->image.orientation)
        fault = "libjpeg-turbo reads the header in another way";
    else if (jpeg_codec.read(
                 state, &(struct row_request){canvas.crop, ROWS_RGB, IMAGE_CHANNELS, &canvas.sink},
                 &error) < 0)
        fault = "libjpeg-turbo refuses the scan";
    jpeg_codec.close(state);
    return fault;
}

enum outcome {
    SAME,
    STALE,
    DIFFERENT,
};

static enum outcome read_crop(struct trial *trial, const struct encoded_image *file,
                              struct image_rect crop, bool compares)
{
    struct stored_image image;
    if (!baseline_open(trial->baseline, file, &image))
        return STALE;
    struct canvas canvas = {
        {put_rows}, compares ? trial->expected : NULL, image.size.width, .crop = crop};
    int result = baseline_read(trial->baseline, crop, &canvas.sink);
    if (canvas.differs || (compares && image.orientation != trial->image.orientation))
        return DIFFERENT;
    return result == -ESTALE ? STALE : result == 0 && canvas.rows == crop.height ? SAME : DIFFERENT;
}

enum damage {
    NO_DAMAGE,
    DAMAGED_FILE,
    DAMAGED_TABLE,
};

/* From no more of the file than the table asks for. */
static enum outcome read_with_table(struct trial *trial, const struct seek_table *table,
                                    enum damage damage)
{
    struct image_rect crop = choose_crop(trial, seek_table_image_size(table, false));
    struct byte_span span = seek_table_span(table, false, crop);
    AUTO_FREE uint8_t *part = copy_of(trial->file.data + span.offset, span.size);
    if (damage == DAMAGED_FILE)
        part[below(trial, span.size)] ^= 1 << below(trial, 8);
    struct encoded_image file = {part, span.size, true, table, .offset = span.offset};
    return read_crop(trial, &file, crop, damage != DAMAGED_TABLE);
}

/* The store's checksum is what finds these. The decoder need only come to no harm. */
static void try_damaged_table(struct trial *trial, const struct seek_table *table)
{
    size_t size = seek_table_size(table);
    AUTO_FREE uint8_t *bytes = copy_of(table, size);
    for (uint32_t count = 1 + below(trial, 3); count > 0; count--)
        bytes[below(trial, size)] ^= 1 << below(trial, 8);
    const struct seek_table *damaged = seek_table_from(bytes, size);
    if (damaged && seek_table_file_size(damaged) == trial->file.size)
        read_with_table(trial, damaged, DAMAGED_TABLE);
}

static const char *check_with_table(struct trial *trial, const struct seek_table *table)
{
    if (!seek_table_from(table, seek_table_size(table)))
        return "a new table is not sound";
    if (seek_table_is_worth_keeping(table) &&
        (seek_table_size(table) + SEEK_TABLE_KEEPING_BYTES) * 100 > trial->file.size * 4)
        return "a table of over 4% would be kept";
    if (read_with_table(trial, table, DAMAGED_FILE) == DIFFERENT)
        return "a changed file went unnoticed, and changed a pixel";
    for (int i = 0; i < DAMAGED_TABLES; i++)
        try_damaged_table(trial, table);
    for (int i = 0; i < CROPS_WITH_TABLE; i++)
        if (read_with_table(trial, table, NO_DAMAGE) != SAME)
            return "a crop with a table differs";
    return NULL;
}

struct verdict check_baseline(struct baseline *baseline, const uint8_t *data, size_t size,
                              uint64_t seed, uint64_t max_pixels, bool may_overflow)
{
    struct trial trial = {baseline, {data, size, .exif_transpose = true}, .random = seed};
    struct image_size *sides = &trial.image.size;
    if (!baseline_open(baseline, &trial.file, &trial.image) ||
        (uint64_t)sides->width * sides->height > max_pixels)
        return (struct verdict){.declined = true};
    struct canvas corner = {{put_rows}, .crop = {0, 0, 1, 1}};
    if (baseline_read(baseline, corner.crop, &corner.sink) == -ENOTSUP)
        return (struct verdict){true, corner.rows ? "it declined after sending rows" : NULL};

    const struct seek_table *made = baseline_new_table(baseline);
    AUTO_FREE struct seek_table *table = copy_of(made, seek_table_size(made));
    const char *fault = decode_with_library(&trial);
    if (!fault && may_overflow && !LIBRARY_OVERFLOWS_ALIKE)
        fault = decode_with_baseline(&trial);
    if (!fault && read_crop(&trial, &trial.file, choose_crop(&trial, *sides), true) != SAME)
        fault = "a crop without a table differs";
    fault = fault ?: check_with_table(&trial, table);
    free(trial.expected);
    return (struct verdict){.fault = fault};
}

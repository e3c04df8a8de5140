#include "decode/baseline/seek_table.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "common/util.h"
#include "decode/turn.h"

/* Closer points would save under 2% of the work on a row. */
#define MAX_SURVEY_POINTS_PER_ROW 64
#define MIN_SPACING_IN_SURVEY_POINTS 2

/* A row's last bits can share a byte with the next row's, and that byte can have a zero after it.
 */
#define ROW_OVERLAP 2

#define MAX_DISTANCE_BITS 32
#define MAX_DC_FIELD_BITS 16
#define FIELD_SLACK sizeof(uint64_t) /* fields are loaded and stored a word at a time */

static uint32_t points_per_row(const struct mcu_grid *grid, uint32_t spacing)
{
    return (uint32_t)div_round_up(grid_columns(grid), spacing);
}

uint32_t survey_spacing(const struct mcu_grid *grid)
{
    return (uint32_t)div_round_up(grid_columns(grid), MAX_SURVEY_POINTS_PER_ROW);
}

size_t survey_point_count(const struct mcu_grid *grid)
{
    return (size_t)grid_rows(grid) * points_per_row(grid, survey_spacing(grid)) + 1;
}

static size_t header_offset(const struct mcu_grid *grid)
{
    return sizeof(struct seek_table) + (grid_rows(grid) + 1) * sizeof(struct seek_row);
}

static size_t points_offset(const struct seek_table *table)
{
    return header_offset(&table->grid) + (table->has_header ? table->header_size : 0);
}

static size_t point_bits(const struct seek_table *table)
{
    return table->distance_bits + table->dc_bits[0] + table->dc_bits[1] + table->dc_bits[2];
}

static size_t size_of(const struct seek_table *table)
{
    size_t points = (size_t)grid_rows(&table->grid) * points_per_row(&table->grid, table->spacing);
    return points_offset(table) + div_round_up(points * point_bits(table), 8) + FIELD_SLACK;
}

/* A table with its own copy of the header avoids reading the file above the crop. */
static bool has_room_for_header(const struct frame *frame, size_t file_size)
{
    return frame->essential_size <= MIN(seek_table_size_limit(file_size) / 3, 4 * KIB);
}

size_t seek_table_max_size(const struct frame *frame)
{
    size_t point_bytes = (MAX_DISTANCE_BITS + MAX_PLANES * MAX_DC_FIELD_BITS) / 8;
    return header_offset(&frame->grid) + MIN(frame->essential_size, 4 * KIB) +
           survey_point_count(&frame->grid) * point_bytes + FIELD_SLACK;
}

static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size);
}

static uint8_t bits_for(uint32_t value)
{
    return value ? (uint8_t)(32 - __builtin_clz(value)) : 0;
}

static void choose_field_widths(struct seek_table *table, const struct survey *survey)
{
    int16_t lowest[MAX_PLANES] = {0}, highest[MAX_PLANES] = {0};
    for (size_t i = 0, count = survey_point_count(&table->grid); i < count; i++) {
#pragma GCC unroll 3
        for (size_t c = 0; c < MAX_PLANES; c++) {
            lowest[c] = MIN(lowest[c], survey->points[i].dc[c]);
            highest[c] = MAX(highest[c], survey->points[i].dc[c]);
        }
    }
    for (size_t c = 0; c < MAX_PLANES; c++) {
        table->dc_base[c] = lowest[c];
        table->dc_bits[c] = bits_for(highest[c] - lowest[c]);
    }
    uint32_t longest_row = 0;
    for (uint32_t row = 0, rows = grid_rows(&table->grid); row < rows; row++)
        longest_row = MAX(longest_row, table->rows[row + 1].offset - table->rows[row].offset);
    table->distance_bits = bits_for(8 * longest_row + 7);
}

static void choose_spacing(struct seek_table *table, const struct survey *survey)
{
    uint32_t finest = MIN_SPACING_IN_SURVEY_POINTS * survey->spacing;
    for (table->spacing = finest; size_of(table) > seek_table_size_limit(table->file_size);) {
        if (points_per_row(&table->grid, table->spacing) == 1) {
            table->spacing = finest; /* too large to keep, so used for this decode only */
            return;
        }
        table->spacing += survey->spacing;
    }
}

struct bit_writer {
    uint8_t *next;
    uint64_t pending;
    uint32_t pending_bits;
};

static inline void put_field(struct bit_writer *writer, uint32_t value, uint32_t bits)
{
    writer->pending |= (uint64_t)value << writer->pending_bits;
    writer->pending_bits += bits;
    memcpy(writer->next, &(uint64_t){htole64(writer->pending)}, sizeof(uint64_t));
    writer->next += writer->pending_bits / 8;
    writer->pending >>= writer->pending_bits & ~7U;
    writer->pending_bits %= 8;
}

static inline uint32_t take_field(const uint8_t *fields, size_t *position, uint32_t bits)
{
    uint64_t word;
    memcpy(&word, fields + *position / 8, sizeof(word));
    word = le64toh(word) >> *position % 8;
    *position += bits;
    return (uint32_t)(word & ((UINT64_C(1) << bits) - 1));
}

static void write_points(struct seek_table *table, const struct survey *survey)
{
    const struct seek_table format = *table;
    struct bit_writer writer = {.next = (uint8_t *)table + points_offset(table)};
    memset(writer.next, 0, table->size - points_offset(table));
    uint32_t surveyed = points_per_row(&table->grid, survey->spacing);
    uint32_t step = table->spacing / survey->spacing;
    for (size_t row = 0, rows = grid_rows(&table->grid); row < rows; row++) {
        const struct seek_point *points = survey->points + row * surveyed;
        for (uint32_t i = 0; i < surveyed; i += step) {
            put_field(&writer, 8 * (points[i].offset - points[0].offset) + points[i].bit,
                      format.distance_bits);
            for (size_t c = 0; c < MAX_PLANES; c++)
                put_field(&writer, points[i].dc[c] - format.dc_base[c], format.dc_bits[c]);
        }
    }
}

/* The bytes that a row's MCUs lie in. */
static struct byte_span row_span(const struct seek_table *table, uint32_t row)
{
    size_t start = table->rows[row].offset;
    return (struct byte_span){start, table->rows[row + 1].offset - start + ROW_OVERLAP};
}

static void write_rows(struct seek_table *table, const struct survey *survey, const uint8_t *file)
{
    size_t rows = grid_rows(&table->grid), surveyed = points_per_row(&table->grid, survey->spacing);
    for (size_t row = 0; row <= rows; row++)
        table->rows[row] = (struct seek_row){.offset = survey->points[row * surveyed].offset};
    for (uint32_t row = 0; row < rows; row++) {
        struct byte_span span = row_span(table, row);
        table->rows[row].checksum = checksum(file + span.offset, span.size);
    }
}

void seek_table_build(struct seek_table *table, const struct frame *frame,
                      const struct survey *survey, const uint8_t *file, size_t file_size)
{
    memset(table, 0, sizeof(*table)); /* the padding too, since it is stored */
    table->file_size = (uint32_t)file_size;
    table->grid.width = frame->grid.width;
    table->grid.height = frame->grid.height;
    table->grid.components = frame->grid.components;
    table->grid.across = frame->grid.across;
    table->grid.down = frame->grid.down;
    table->orientation = (uint8_t)frame->orientation;
    table->has_header = has_room_for_header(frame, file_size);
    table->header_size = (uint32_t)(table->has_header ? frame->essential_size : frame->header_size);
    if (table->has_header)
        frame_copy_essentials(file, frame->header_size,
                              (uint8_t *)table + header_offset(&table->grid));
    else
        table->header_checksum = checksum(file, frame->header_size);
    write_rows(table, survey, file);
    choose_field_widths(table, survey);
    choose_spacing(table, survey);
    table->size = (uint32_t)size_of(table);
    write_points(table, survey);
}

static bool has_valid_rows(const struct seek_table *table)
{
    uint32_t rows = grid_rows(&table->grid);
    bool rising = table->has_header || table->header_size <= table->rows[0].offset;
    for (uint32_t row = 0; row < rows; row++)
        rising &= table->rows[row].offset <= table->rows[row + 1].offset;
    return rising && (uint64_t)table->rows[rows].offset + ROW_OVERLAP <= table->file_size;
}

const struct seek_table *seek_table_from(const void *bytes, size_t size)
{
    const struct seek_table *table = bytes;
    if (size < sizeof(*table) || table->size != size || !grid_is_supported(&table->grid) ||
        table->spacing == 0 || table->spacing > UINT16_MAX ||
        table->orientation > ORIENTATION_TURN_LEFT || table->distance_bits > MAX_DISTANCE_BITS)
        return NULL;
    for (size_t c = 0; c < MAX_PLANES; c++)
        if (table->dc_bits[c] > MAX_DC_FIELD_BITS)
            return NULL;
    return size_of(table) == size && has_valid_rows(table) ? table : NULL;
}

size_t seek_table_size(const struct seek_table *table)
{
    return table->size;
}

size_t seek_table_file_size(const struct seek_table *table)
{
    return table->file_size;
}

bool seek_table_is_worth_keeping(const struct seek_table *table)
{
    return table->size <= seek_table_size_limit(table->file_size);
}

static enum orientation orientation_of(const struct seek_table *table, bool exif_transpose)
{
    return exif_transpose ? table->orientation : ORIENTATION_UNSTATED;
}

static struct image_size stored_size(const struct seek_table *table)
{
    return (struct image_size){table->grid.width, table->grid.height};
}

bool seek_table_is_grey(const struct seek_table *table)
{
    return table->grid.components == 1;
}

struct image_size seek_table_image_size(const struct seek_table *table, bool exif_transpose)
{
    return turned_size(stored_size(table), orientation_of(table, exif_transpose));
}

struct byte_span seek_table_span(const struct seek_table *table, bool exif_transpose,
                                 struct image_rect crop)
{
    crop = stored_rect(crop, stored_size(table), orientation_of(table, exif_transpose));
    struct image_rect mcus = grid_mcus_for(&table->grid, crop);
    size_t start = table->has_header ? table->rows[mcus.y].offset : 0;
    return (struct byte_span){start,
                              table->rows[mcus.y + mcus.height].offset + ROW_OVERLAP - start};
}

static bool part_matches(struct file_part part, struct byte_span span, uint32_t expected)
{
    return span.offset >= part.span.offset &&
           span.offset + span.size <= part.span.offset + part.span.size &&
           checksum(part.data + (span.offset - part.span.offset), span.size) == expected;
}

static bool is_same_grid(const struct mcu_grid *a, const struct mcu_grid *b)
{
    return a->width == b->width && a->height == b->height && a->components == b->components &&
           a->across == b->across && a->down == b->down;
}

bool seek_table_open(const struct seek_table *table, struct file_part part, struct frame *frame)
{
    const uint8_t *header = part.data;
    if (table->has_header)
        header = (const uint8_t *)table + header_offset(&table->grid);
    else if (!part_matches(part, (struct byte_span){0, table->header_size}, table->header_checksum))
        return false;
    if (!frame_parse(header, table->header_size, frame))
        return false;
    frame->orientation = table->orientation;
    return is_same_grid(&frame->grid, &table->grid);
}

bool seek_table_matches_rows(const struct seek_table *table, struct file_part part, uint32_t first,
                             uint32_t count)
{
    for (uint32_t row = first; row < first + count; row++)
        if (!part_matches(part, row_span(table, row), table->rows[row].checksum))
            return false;
    return true;
}

struct seek_point seek_table_point(const struct seek_table *table, uint32_t row, uint32_t column)
{
    const uint8_t *fields = (const uint8_t *)table + points_offset(table);
    size_t index =
        (size_t)row * points_per_row(&table->grid, table->spacing) + column / table->spacing;
    size_t position = index * point_bits(table);
    uint32_t distance = take_field(fields, &position, table->distance_bits);
    uint32_t row_size = table->rows[row + 1].offset - table->rows[row].offset;
    struct seek_point point = {table->rows[row].offset + MIN(distance / 8, row_size),
                               .bit = distance % 8};
    for (size_t c = 0; c < MAX_PLANES; c++)
        point.dc[c] =
            (int16_t)(table->dc_base[c] + take_field(fields, &position, table->dc_bits[c]));
    return point;
}

uint32_t seek_table_end_of(const struct seek_table *table, uint32_t row, uint32_t column)
{
    column = (uint32_t)align_up(column, table->spacing);
    if (column >= grid_columns(&table->grid))
        return table->rows[row + 1].offset + ROW_OVERLAP;
    return seek_table_point(table, row, column).offset + ROW_OVERLAP;
}

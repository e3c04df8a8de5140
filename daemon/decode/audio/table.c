#include "decode/audio/table.h"

#include <stdlib.h>
#include <xxhash.h>

#include "common/util.h"
#include "decode/audio/bounds.h"

/* Each crop reads the whole table, so the points of a very long file lie further apart. */
#define MAX_POINTS 16384
#define MIN_SPACING (2 * KIB)

size_t audio_table_size(const struct audio_table *table)
{
    return sizeof(*table) + table->point_count * sizeof(*table->points) + table->header_size;
}

const uint8_t *audio_table_header(const struct audio_table *table)
{
    return (const uint8_t *)(table->points + table->point_count);
}

static bool points_are_in_order(const struct audio_table *table)
{
    const struct audio_point *point = table->points, *last = point + table->point_count - 1;
    if (point->frame < INT32_MIN || point->frame > -(int64_t)point->warm_up)
        return false;
    for (; point < last; point++) {
        if (point[0].offset >= point[1].offset || point[0].frame > point[1].frame)
            return false;
    }
    return last->offset <= table->file_size && last->frame == (int64_t)table->frames;
}

const struct audio_table *audio_table_from(const void *bytes, size_t size)
{
    const struct audio_table *table = bytes;
    bool is_valid = size >= sizeof(*table) && size == audio_table_size(table) &&
                    table->codec < AUDIO_CODECS && table->rate >= AUDIO_MIN_RATE &&
                    table->rate <= AUDIO_MAX_RATE && table->frames <= AUDIO_MAX_FRAMES &&
                    table->point_count >= 2 && points_are_in_order(table);
    return is_valid ? table : NULL;
}

/* The first point after `low` that is at or past the frame, or else the last point. */
static const struct audio_point *point_reaching(const struct audio_table *table,
                                                const struct audio_point *low, uint64_t frame)
{
    const struct audio_point *high = table->points + table->point_count - 1;
    while (high - low > 1) {
        const struct audio_point *middle = low + (high - low) / 2;
        if (middle->frame < (int64_t)frame)
            low = middle;
        else
            high = middle;
    }
    return high;
}

struct audio_range audio_table_find(const struct audio_table *table, uint64_t first, uint64_t end)
{
    const struct audio_point *from = point_reaching(table, table->points, first + 1) - 1;
    while (from->frame + from->warm_up > (int64_t)first)
        from--;
    uint64_t decoded_end = table->codec == AUDIO_OPUS ? align_up(end, OPUS_CHECKED_FRAMES) : end;
    return (struct audio_range){first, end, from, point_reaching(table, from, decoded_end)};
}

static uint64_t checksum_of(const struct audio_point *point, const uint8_t *bytes)
{
    return XXH3_64bits(bytes, point[1].offset - point[0].offset);
}

bool audio_range_matches(struct audio_range range, const uint8_t *bytes)
{
    for (const struct audio_point *point = range.from; point < range.to; point++) {
        if (point->checksum != checksum_of(point, bytes + (point->offset - range.from->offset)))
            return false;
    }
    return true;
}

void table_builder_cleanup(struct table_builder *builder)
{
    free(builder->table);
}

bool table_builder_begin(struct table_builder *builder, enum audio_codec codec, size_t header_size)
{
    builder->spacing = MAX(MIN_SPACING, builder->file_size / MAX_POINTS);
    size_t points = builder->file_size / builder->spacing + 2;
    builder->table =
        malloc(sizeof(struct audio_table) + points * sizeof(struct audio_point) + header_size);
    if (builder->table)
        *builder->table = (struct audio_table){builder->file_size, .codec = codec,
                                               .header_size = (uint32_t)header_size};
    return builder->table;
}

static struct audio_point *append(struct table_builder *builder, const uint8_t *at, int64_t frame)
{
    struct audio_table *table = builder->table;
    struct audio_point *point = &table->points[table->point_count++];
    *point = (struct audio_point){frame, .offset = (uint32_t)(at - builder->file)};
    if (point > table->points)
        point[-1].checksum = checksum_of(point - 1, builder->file + point[-1].offset);
    return point;
}

struct audio_point *table_builder_add(struct table_builder *builder, const uint8_t *at,
                                      int64_t frame)
{
    const struct audio_table *table = builder->table;
    size_t count = table->point_count, offset = (size_t)(at - builder->file);
    if (count > 0 && offset < table->points[count - 1].offset + builder->spacing)
        return NULL;
    return append(builder, at, frame);
}

uint8_t *table_builder_end(struct table_builder *builder, const uint8_t *end, uint64_t frames)
{
    builder->table->frames = frames;
    return (uint8_t *)(append(builder, end, (int64_t)frames) + 1);
}

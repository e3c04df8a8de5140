#include "decode/baseline/frame.h"

#include "common/util.h"
#include "decode/bytes.h"

#define TABLE_SLOTS 4
#define MAX_SIDE 65500 /* libjpeg's limit */
/* For narrower images, libjpeg uses a different chroma upsampling. */
#define MIN_WIDTH 5

enum marker {
    MARKER_BASELINE = 0xc0,
    MARKER_EXTENDED = 0xc1,
    MARKER_HUFFMAN = 0xc4,
    MARKER_RESTART = 0xd0,
    MARKER_END = 0xd9,
    MARKER_SCAN = 0xda,
    MARKER_QUANTISER = 0xdb,
    MARKER_RESTART_INTERVAL = 0xdd,
    MARKER_JFIF = 0xe0,
    MARKER_METADATA = 0xe1,
    MARKER_ADOBE = 0xee,
    MARKER_LAST_APPLICATION = 0xef,
    MARKER_COMMENT = 0xfe,
};

#define START_OF_IMAGE "\xff\xd8"
#define START_SIZE 2
#define SEGMENT_PREFIX 4 /* a marker and a length */

struct segment {
    enum marker marker;
    const uint8_t *body;
    size_t size;
};

/* What the segments so far have defined. */
struct definitions {
    const uint8_t *quantisers[TABLE_SLOTS];
    const struct huffman_spec *dc[TABLE_SLOTS], *ac[TABLE_SLOTS];
    const uint8_t *components; /* for each: its id, its sampling factors, its quantiser's slot */
    bool has_jfif, adobe_denies_ycbcr;
    struct metadata metadata;
};

bool grid_is_supported(const struct mcu_grid *grid)
{
    bool sampling = grid->components == 1 ? grid->across == 1 && grid->down == 1
                                          : grid->down >= 1 && grid->down <= grid->across &&
                                                grid->across <= 2 && grid->components == 3;
    return sampling && grid->width >= MIN_WIDTH && grid->height > 0 &&
           MAX(grid->width, grid->height) <= MAX_SIDE;
}

struct image_rect grid_mcus_for(const struct mcu_grid *grid, struct image_rect crop)
{
    uint32_t reach_x = grid->across - 1, reach_y = grid->down - 1;
    uint32_t left = (crop.x - MIN(crop.x, reach_x)) / mcu_width(grid);
    uint32_t top = (crop.y - MIN(crop.y, reach_y)) / mcu_height(grid);
    uint32_t right = MIN(crop.x + crop.width + reach_x, grid->width);
    uint32_t bottom = MIN(crop.y + crop.height + reach_y, grid->height);
    return (struct image_rect){left, top, div_round_up(right, mcu_width(grid)) - left,
                               div_round_up(bottom, mcu_height(grid)) - top};
}

static bool next_segment(const uint8_t *data, size_t size, size_t *at, struct segment *segment)
{
    if (size - *at < SEGMENT_PREFIX || data[*at] != 0xff)
        return false;
    size_t length = load_be16(data + *at + 2) + 2;
    if (length < SEGMENT_PREFIX || length > size - *at)
        return false;
    *segment =
        (struct segment){data[*at + 1], data + *at + SEGMENT_PREFIX, length - SEGMENT_PREFIX};
    *at += length;
    return true;
}

static bool is_essential(enum marker marker)
{
    return marker != MARKER_COMMENT && (marker < MARKER_JFIF || marker > MARKER_LAST_APPLICATION);
}

static bool define_quantisers(struct segment segment, struct definitions *defined)
{
    const size_t size = 1 + BLOCK_VALUES;
    for (; segment.size >= size; segment.body += size, segment.size -= size) {
        if (segment.body[0] >= TABLE_SLOTS) /* also true of a table of 16-bit values */
            return false;
        defined->quantisers[segment.body[0]] = segment.body + 1;
    }
    return segment.size == 0;
}

static size_t symbol_count(const struct huffman_spec *spec)
{
    size_t count = 0;
    for (size_t i = 0; i < MAX_CODE_BITS; i++)
        count += spec->counts[i];
    return count;
}

/* libjpeg's rules: no code is all ones, and a DC symbol is a count of bits. */
static bool is_valid_spec(const struct huffman_spec *spec, bool is_dc)
{
    uint32_t codes = 0;
    for (uint32_t length = 1; length <= MAX_CODE_BITS; length++)
        codes = 2 * codes + spec->counts[length - 1];
    size_t count = symbol_count(spec);
    uint8_t all_symbols = 0;
    for (size_t i = 0; is_dc && i < count; i++)
        all_symbols |= spec->symbols[i];
    return codes < 1 << MAX_CODE_BITS && count <= 256 && all_symbols < 16;
}

static bool define_huffman_tables(struct segment segment, struct definitions *defined)
{
    while (segment.size > sizeof(struct huffman_spec)) {
        const struct huffman_spec *spec = (const void *)(segment.body + 1);
        size_t size = 1 + sizeof(*spec) + symbol_count(spec);
        uint8_t class = segment.body[0] >> 4, slot = segment.body[0] & 15;
        if (size > segment.size || class > 1 || slot >= TABLE_SLOTS ||
            !is_valid_spec(spec, class == 0))
            return false;
        (class == 0 ? defined->dc : defined->ac)[slot] = spec;
        segment.body += size;
        segment.size -= size;
    }
    return segment.size == 0;
}

/* The sampling factors of a lone component mean nothing, though they must be valid. */
static bool take_sampling(const uint8_t *components, struct mcu_grid *grid)
{
    grid->across = components[1] >> 4;
    grid->down = components[1] & 15;
    if (grid->components != 1)
        return components[4] == 0x11 && components[7] == 0x11;
    bool valid = MIN(grid->across, grid->down) >= 1 && MAX(grid->across, grid->down) <= 4;
    grid->across = grid->down = 1;
    return valid;
}

static bool define_frame(struct segment segment, struct definitions *defined, struct mcu_grid *grid)
{
    const uint8_t *body = segment.body;
    if (defined->components || (segment.size != 6 + 3 && segment.size != 6 + 9) || body[0] != 8 ||
        segment.size != 6 + 3 * (size_t)body[5])
        return false;
    *grid = (struct mcu_grid){load_be16(body + 3), load_be16(body + 1), .components = body[5]};
    defined->components = body + 6;
    return take_sampling(defined->components, grid) && grid_is_supported(grid);
}

static void note_application_data(struct segment segment, struct definitions *defined)
{
    const uint8_t *body = segment.body;
    if (segment.marker == MARKER_JFIF && segment.size >= 14 && STARTS_WITH(body, 14, "JFIF\0"))
        defined->has_jfif = true;
    if (segment.marker == MARKER_ADOBE && segment.size >= 12 && STARTS_WITH(body, 12, "Adobe"))
        defined->adobe_denies_ycbcr = body[11] != 1;
    if (segment.marker == MARKER_METADATA)
        metadata_add_jpeg_segment(&defined->metadata, body, segment.size);
}

static bool is_ycbcr(const struct definitions *defined)
{
    const uint8_t *components = defined->components;
    uint8_t first = components[0], second = components[3], third = components[6];
    bool distinct = first != second && second != third && first != third;
    bool named_rgb = first == 'R' && second == 'G' && third == 'B';
    return distinct && !named_rgb && (defined->has_jfif || !defined->adobe_denies_ycbcr);
}

static bool begin_scan(struct segment segment, const struct definitions *defined,
                       struct frame *frame)
{
    size_t count = frame->grid.components;
    if (!defined->components || segment.size != 4 + 2 * count || segment.body[0] != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *in_scan = segment.body + 1 + 2 * i, *in_frame = defined->components + 3 * i;
        uint8_t quantiser = in_frame[2], dc = in_scan[1] >> 4, ac = in_scan[1] & 15;
        if (in_scan[0] != in_frame[0] || (quantiser | dc | ac) >= TABLE_SLOTS ||
            !defined->quantisers[quantiser] || !defined->dc[dc] || !defined->ac[ac])
            return false;
        frame->components[i] =
            (struct component){defined->quantisers[quantiser], defined->dc[dc], defined->ac[ac]};
    }
    /* Ignore the last three bytes: they are for progressive scans, and some cameras write zeros. */
    return count == 1 || is_ycbcr(defined);
}

static bool take_segment(struct segment segment, struct definitions *defined, struct frame *frame)
{
    switch (segment.marker) {
    case MARKER_BASELINE:
    case MARKER_EXTENDED:
        return define_frame(segment, defined, &frame->grid);
    case MARKER_HUFFMAN:
        return define_huffman_tables(segment, defined);
    case MARKER_QUANTISER:
        return define_quantisers(segment, defined);
    case MARKER_RESTART_INTERVAL:
        frame->restart_interval = segment.size == 2 ? load_be16(segment.body) : 0;
        return segment.size == 2;
    case MARKER_SCAN:
        return begin_scan(segment, defined, frame);
    default:
        note_application_data(segment, defined);
        return !is_essential(segment.marker);
    }
}

bool frame_parse(const uint8_t *data, size_t size, struct frame *frame)
{
    if (!STARTS_WITH(data, size, START_OF_IMAGE))
        return false;
    *frame = (struct frame){.header_size = START_SIZE, .essential_size = START_SIZE};
    struct definitions defined = {0};
    struct segment segment;
    do {
        if (!next_segment(data, size, &frame->header_size, &segment) ||
            !take_segment(segment, &defined, frame))
            return false;
        frame->essential_size += is_essential(segment.marker) ? SEGMENT_PREFIX + segment.size : 0;
    } while (segment.marker != MARKER_SCAN);
    frame->orientation = find_orientation(&defined.metadata);
    return true;
}

void frame_copy_essentials(const uint8_t *data, size_t size, uint8_t *essentials)
{
    essentials = mempcpy(essentials, data, START_SIZE);
    struct segment segment;
    for (size_t at = START_SIZE; next_segment(data, size, &at, &segment);) {
        if (is_essential(segment.marker))
            essentials =
                mempcpy(essentials, segment.body - SEGMENT_PREFIX, SEGMENT_PREFIX + segment.size);
    }
}

/* Inside a scan, 0xff is followed only by a stuffed zero, a restart marker or another 0xff. */
bool scan_ends_in_eoi(const uint8_t *data, size_t size)
{
    if (size < 2)
        return false;
    const uint8_t *last = data + size - 1;
    if (last[-1] == 0xff && last[0] == MARKER_END)
        return true;
    for (const uint8_t *at = data; (at = memchr(at, 0xff, last - at)); at++)
        if (at[1] != 0 && at[1] != 0xff && (at[1] & ~7) != MARKER_RESTART)
            return at[1] == MARKER_END;
    return false;
}

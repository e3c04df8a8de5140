#include "decode/baseline/survey.h"

#include <assert.h>

#include "common/util.h"

static_assert(MAX_MCU_BLOCKS * (MAX_BLOCK_BYTES + 8) <= WINDOW_REACH, "an MCU fits the window");

/*
 * A *skip* steps over all the symbols whose codes fit in one lookup. Its low 6 bits count the bits
 * consumed, and the rest count the coefficients advanced. LONG_CODE and BLOCK_ENDED are flags
 * stored as impossibly large advances.
 */
#define ADVANCE_SHIFT 6
#define SKIP_BITS_MASK ((1 << ADVANCE_SHIFT) - 1)
#define LONG_CODE 256
#define BLOCK_ENDED 512

static_assert(16 * SKIP_BITS + BLOCK_VALUES <= LONG_CODE, "no true advance looks like a flag");

static inline void fill_skips(uint16_t *skips, size_t count, uint16_t skip)
{
    for (size_t i = 0; i < count; i++)
        skips[i] = skip;
}

/* Fills the entries that start with one symbol's code: its skip plus that of the remaining bits. */
static void build_symbol_skips(uint16_t *restrict entries, uint32_t bits_left, struct symbol symbol,
                               const uint16_t *restrict tables)
{
    size_t count = (size_t)1 << bits_left;
    uint16_t skip = (uint16_t)(symbol.code_bits + symbol.value_bits +
                               ((symbol.advance ?: BLOCK_ENDED) << ADVANCE_SHIFT));
    if (symbol.advance == 0 || symbol.value_bits >= bits_left) {
        fill_skips(entries, count, skip);
        return;
    }
    size_t rest = count >> symbol.value_bits;
    for (size_t start = 0; start < count; start += rest)
        for (size_t i = 0; i < rest; i++)
            entries[start + i] = skip + tables[rest + i];
}

/* The table for each count of bits is made from the smaller ones. */
static void build_skips(uint16_t *tables, const struct huffman_code *code)
{
    for (uint32_t bits = 1; bits <= SKIP_BITS; bits++) {
        uint16_t *entries = tables + (1 << bits);
        for (uint32_t i = 0; i < code->counts_up_to[bits] && code->symbols[i].code_bits; i++) {
            uint32_t bits_left = bits - code->symbols[i].code_bits;
            build_symbol_skips(entries, bits_left, code->symbols[i], tables);
            entries += 1 << bits_left;
        }
        fill_skips(entries, tables + (2 << bits) - entries,
                   bits == SKIP_BITS ? LONG_CODE << ADVANCE_SHIFT : 0);
    }
}

static void build_tables(struct surveyor *surveyor, const struct frame_codes *codes, uint32_t owner)
{
    const struct huffman_code *dc = &codes->dc[owner];
    __auto_type entry = surveyor->tables[owner].dc;
    memset(entry, 0, sizeof(surveyor->tables[owner].dc));
    for (uint32_t i = 0; i < dc->counts_up_to[DC_LOOKUP_BITS] && dc->symbols[i].code_bits; i++) {
        struct symbol symbol = dc->symbols[i];
        for (uint32_t n = 1 << (DC_LOOKUP_BITS - symbol.code_bits); n > 0; n--, entry++) {
            entry->total_bits = symbol.code_bits + symbol.value_bits;
            entry->code_bits = symbol.code_bits;
        }
    }
    build_skips(surveyor->tables[owner].skips, &codes->ac[owner]);
}

#define INVALID UINT32_MAX

/* Skips the rest of a block one symbol at a time. Returns the position after it, or INVALID. */
static uint32_t finish_block(const struct window *window, const struct huffman_code *code,
                             uint32_t position, uint32_t place)
{
    while (place < BLOCK_VALUES) {
        struct symbol symbol = huffman_decode(code, window_peek(window, position));
        if (!symbol.code_bits)
            return INVALID;
        position += symbol.code_bits + symbol.value_bits;
        place = symbol.advance ? place + symbol.advance : BLOCK_VALUES;
    }
    return place == BLOCK_VALUES ? position : INVALID;
}

/*
 * Each lookup waits for the one before, so the time between them is all that counts. Bits are
 * therefore loaded two skips before they are looked up, and then only shifted.
 */
struct reader {
    uint32_t position;
    uint64_t bits;  /* at the position: enough for a lookup */
    uint64_t ahead; /* the same, and enough for a skip before the lookup */
};

#define MAX_SKIP_BITS (SKIP_BITS + MAX_AC_BITS)

static_assert(2 * MAX_SKIP_BITS + SKIP_BITS <= PEEK_BITS, "one load lasts for two skips");
static_assert(DC_LOOKUP_BITS + MAX_DC_BITS <= MAX_SKIP_BITS, "a short DC symbol counts as a skip");

static inline struct reader reader_at(const struct window *window, uint32_t position)
{
    uint64_t bits = window_peek(window, position);
    return (struct reader){position, bits, bits};
}

/* Takes a count of up to MAX_SKIP_BITS from the low bits of `skip`. */
static inline void consume(const struct window *window, struct reader *reader, uint32_t skip)
{
    /* A shift applies the mask of 63 by itself, unless the compiler has another use for that. */
    reader->bits = reader->ahead << (skip & 63);
    reader->ahead = window_peek(window, reader->position) << (skip & 31);
    reader->position += skip & 31;
}

static inline bool move_to(const struct window *window, struct reader *reader, uint32_t position)
{
    if (position == INVALID)
        return false;
    *reader = reader_at(window, position);
    return true;
}

/* Skips a block's AC symbols. False if they are invalid. */
static inline bool skip_ac(const struct window *window, const uint16_t *skips,
                           const struct huffman_code *code, struct reader *reader)
{
    uint32_t place = 1;
    for (;;) {
        uint32_t skip, before;
        do {
            skip = skips[reader->bits >> (64 - SKIP_BITS)];
            consume(window, reader, skip);
            before = place;
            place += skip >> ADVANCE_SHIFT;
        } while (place < BLOCK_VALUES);
        if (__builtin_expect(place - BLOCK_ENDED < BLOCK_VALUES, 1) || place == BLOCK_VALUES)
            return true;
        /* A full block has no end symbol, and the skip has run on into the next one. */
        if (skip != LONG_CODE << ADVANCE_SHIFT)
            return move_to(
                window, reader,
                finish_block(window, code, reader->position - (skip & SKIP_BITS_MASK), before));

        struct symbol symbol = huffman_decode(code, reader->bits);
        *reader = reader_at(window, reader->position + symbol.code_bits + symbol.value_bits);
        place = symbol.advance ? before + symbol.advance : BLOCK_VALUES;
        if (!symbol.code_bits || place >= BLOCK_VALUES)
            return symbol.code_bits && place == BLOCK_VALUES;
    }
}

struct walk {
    struct surveyor *surveyor;
    const struct frame_codes *codes;
    const uint8_t *file;
    uint32_t blocks;
    uint8_t component[MAX_MCU_BLOCKS], owner[MAX_MCU_BLOCKS];
    uint16_t dc[MAX_PLANES]; /* these wrap, as libjpeg's coefficients do */

    /* The window's byte 0 is this far into the file, plus one for each 0xff counted since. */
    size_t origin;
    const uint8_t *uncounted_ff;
};

static bool skip_mcu(struct walk *walk)
{
    struct window *window = &walk->surveyor->window;
    struct reader reader = reader_at(window, window->position);
    for (uint32_t block = 0; block < walk->blocks; block++) {
        uint32_t owner = walk->owner[block];
        const __auto_type tables = &walk->surveyor->tables[owner];
        uint64_t bits = reader.ahead;
        __auto_type entry = tables->dc[bits >> (64 - DC_LOOKUP_BITS)];
        struct symbol dc = {entry.code_bits, entry.total_bits - entry.code_bits, 1};
        if (__builtin_expect(entry.total_bits != 0, 1)) {
            consume(window, &reader, entry.total_bits);
        } else {
            dc = huffman_decode(&walk->codes->dc[owner], bits);
            if (!dc.code_bits)
                return false;
            reader = reader_at(window, reader.position + dc.code_bits + dc.value_bits);
        }
        walk->dc[walk->component[block]] += symbol_value(dc, bits);
        if (!skip_ac(window, tables->skips + (1 << SKIP_BITS), &walk->codes->ac[owner], &reader))
            return false;
    }
    window->position = reader.position;
    return !window_is_overrun(window);
}

static const uint8_t *find_ff(const struct window *window, const uint8_t *from)
{
    const uint8_t *end = window->bytes + window->size;
    return memchr(from, 0xff, end - from) ?: end;
}

/* Where in the file the byte at the window's position is. */
static size_t file_offset(struct walk *walk)
{
    const struct window *window = &walk->surveyor->window;
    size_t byte = window->position / 8;
    for (; walk->uncounted_ff < window->bytes + byte; walk->origin++)
        walk->uncounted_ff = find_ff(window, walk->uncounted_ff + 1);
    return walk->origin + byte;
}

static void set_origin(struct walk *walk, size_t origin)
{
    walk->origin = origin;
    walk->uncounted_ff = find_ff(&walk->surveyor->window, walk->surveyor->window.bytes);
}

static void refill(struct walk *walk)
{
    size_t origin = file_offset(walk);
    window_slide(&walk->surveyor->window);
    set_origin(walk, origin);
}

static bool restart(struct walk *walk, uint32_t intervals_done)
{
    struct window *window = &walk->surveyor->window;
    size_t after_marker = window->next + 2 - walk->file;
    if (!window_pass_marker(window, restart_marker(intervals_done)))
        return false;
    set_origin(walk, after_marker);
    memset(walk->dc, 0, sizeof(walk->dc));
    return true;
}

static struct seek_point point_here(struct walk *walk)
{
    return (struct seek_point){(uint32_t)file_offset(walk),
                               walk->surveyor->window.position % 8,
                               {(int16_t)walk->dc[0], (int16_t)walk->dc[1], (int16_t)walk->dc[2]}};
}

static bool walk_scan(struct walk *walk, const struct frame *frame, struct survey *survey)
{
    struct window *window = &walk->surveyor->window;
    struct seek_point *point = survey->points;
    uint32_t columns = grid_columns(&frame->grid), intervals_done = 0;
    uint32_t until_restart = frame->restart_interval ?: UINT32_MAX;
    for (uint32_t rows = grid_rows(&frame->grid); rows > 0; rows--) {
        for (uint32_t column = 0, next_point = 0; column < columns; column++, until_restart--) {
            if (window_is_low(window))
                refill(walk);
            if (until_restart == 0) {
                if (!restart(walk, ++intervals_done))
                    return false;
                until_restart = frame->restart_interval;
            }
            if (column == next_point) {
                *point++ = point_here(walk);
                next_point += survey->spacing;
            }
            if (!skip_mcu(walk))
                return false;
        }
    }
    *point = point_here(walk);
    const uint8_t *rest = walk->file + point->offset;
    return scan_ends_in_eoi(rest, window->end - rest);
}

bool survey_scan(struct surveyor *surveyor, const struct frame *frame,
                 const struct frame_codes *codes, const uint8_t *file, size_t size,
                 struct survey *survey)
{
    struct walk walk = {surveyor, codes, file, .blocks = mcu_blocks(&frame->grid)};
    for (uint32_t block = 0; block < walk.blocks; block++) {
        walk.component[block] = (uint8_t)mcu_component(&frame->grid, block);
        walk.owner[block] = (uint8_t)frame_tables_owner(frame, walk.component[block]);
    }
    for (uint32_t i = 0; i < frame->grid.components; i++)
        if (frame_tables_owner(frame, i) == i)
            build_tables(surveyor, codes, i);
    window_open(&surveyor->window, file + frame->header_size, file + size, 0);
    set_origin(&walk, frame->header_size);
    return walk_scan(&walk, frame, survey);
}

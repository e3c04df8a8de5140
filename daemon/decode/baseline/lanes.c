#include "decode/baseline/lanes.h"

#include <assert.h>

#include "common/util.h"
#include "decode/baseline/kernels.h"

/* The loop loads a lane's bits once per STEPS symbols, which limits a symbol to MAX_STEP_BITS. */
#define STEPS 4
#define MAX_STEP_BITS ((PEEK_BITS - 1) / STEPS)

#define TABLE_SIZE (1 << LOOKUP_BITS)
#define DC_TABLE(owner) (2 * (owner) * TABLE_SIZE)
#define AC_TABLE(owner) (DC_TABLE(owner) + TABLE_SIZE)
#define STOP_TABLE DC_TABLE(MAX_PLANES)

#define LAST_IN_BLOCK (BLOCK_VALUES - 1)
#define STATE_BEFORE(block) ((block) * BLOCK_VALUES + LAST_IN_BLOCK)
#define FINISHED STATE_BEFORE(PIECE_BLOCKS)

static_assert(PIECE_BLOCKS * MAX_BLOCK_BYTES + 8 <= WINDOW_REACH, "a piece fits the window");

/* Packs four bytes into one word, because loads are the loop's bottleneck. */
static uint32_t action_of(uint32_t length, uint32_t advance, uint32_t shift, uint32_t block_end)
{
    return length | advance << 8 | shift << 16 | block_end << 24;
}

#define FILL_STEP 8

/* Writes in multiples of FILL_STEP. Entries are filled in order, so any excess is overwritten. */
static inline void fill(struct lanes *lanes, size_t first, size_t count, uint32_t action,
                        uint16_t bias)
{
    for (size_t at = first; at < first + count; at += FILL_STEP) {
        for (size_t i = 0; i < FILL_STEP; i++) {
            lanes->actions[at + i] = action;
            lanes->biases[at + i] = bias;
        }
    }
}

/* Entries that stop a lane: they consume no bits, and their bias makes step() add 0. */
static void fill_stops(struct lanes *lanes, size_t first, size_t end)
{
    size_t middle = first / TABLE_SIZE * TABLE_SIZE + TABLE_SIZE / 2;
    for (size_t at = first; at < end; at++) {
        lanes->actions[at] = action_of(0, 0, 63, 0);
        lanes->biases[at] = at < middle ? 0 : UINT16_MAX;
    }
}

/*
 * Read as one number, a symbol's code and value bits differ from the value by a bias that depends
 * only on the code and the value's first bit. The lookup therefore needs only those bits.
 */
static void fill_symbol(struct lanes *lanes, size_t first, uint32_t code, struct symbol symbol)
{
    size_t count = TABLE_SIZE >> symbol.code_bits;
    uint8_t length = symbol.code_bits + symbol.value_bits;
    if (length > MAX_STEP_BITS || (count == 1 && symbol.value_bits > 0)) {
        fill_stops(lanes, first, first + count);
        return;
    }
    uint32_t action =
        action_of(length, symbol.advance, 64 - length, symbol.advance ? 0 : LAST_IN_BLOCK);
    uint16_t positive = (uint16_t)-(code << symbol.value_bits);
    uint16_t negative = (uint16_t)(positive + 1 - (1 << symbol.value_bits));
    fill(lanes, first, count / 2, action, negative);
    fill(lanes, first + count / 2, count - count / 2, action, positive);
}

static void build_table(struct lanes *lanes, size_t table, const struct huffman_code *code)
{
    uint32_t at = 0;
    for (uint32_t i = 0; i < code->counts_up_to[LOOKUP_BITS] && code->symbols[i].code_bits; i++) {
        uint32_t spare_bits = LOOKUP_BITS - code->symbols[i].code_bits;
        fill_symbol(lanes, table + at, at >> spare_bits, code->symbols[i]);
        at += 1 << spare_bits;
    }
    fill_stops(lanes, table + at, table + TABLE_SIZE);
}

void lanes_init(struct lanes *lanes, uint32_t group_blocks)
{
    fill_stops(lanes, STOP_TABLE, STOP_TABLE + TABLE_SIZE);
    for (uint32_t state = 0; state < LANE_STATES; state++) {
        uint32_t block = state / BLOCK_VALUES - 1;
        lanes->tables[state] = STOP_TABLE;
        lanes->places[state] = block >= PIECE_BLOCKS
                                   ? PIECE_BLOCKS * BLOCK_VALUES
                                   : block_place(group_blocks, block) +
                                         coefficient_place(group_blocks, state % BLOCK_VALUES);
    }
}

void lanes_prepare(struct lanes *lanes, const struct frame *frame, const struct frame_codes *codes)
{
    const struct mcu_grid *grid = &frame->grid;
    lanes->codes = codes;
    for (uint32_t i = 0; i < grid->components; i++) {
        if (frame_tables_owner(frame, i) != i)
            continue;
        build_table(lanes, DC_TABLE(i), &codes->dc[i]);
        build_table(lanes, AC_TABLE(i), &codes->ac[i]);
    }
    fill_stops(lanes, STOP_TABLE, STOP_TABLE + FILL_STEP);

    for (uint32_t block = 0; block < PIECE_BLOCKS; block++) {
        uint32_t owner = frame_tables_owner(frame, mcu_component(grid, block % mcu_blocks(grid)));
        uint32_t *tables = lanes->tables + STATE_BEFORE(block);
        for (size_t i = 0; i < BLOCK_VALUES; i++)
            tables[i] = AC_TABLE(owner);
        tables[0] = DC_TABLE(owner);
    }
    for (size_t i = 0; i < LANES; i++) {
        struct lane *lane = &lanes->lanes[i];
        memset(lane->coefficients, 0, sizeof(lane->coefficients));
        lane->state = FINISHED;
        lane->is_busy = false;
        lane->window.position = 0;
    }
}

void lane_start(struct lane *lane, uint32_t first_block)
{
    window_fill(&lane->window);
    lane->state = STATE_BEFORE(first_block);
    lane->is_busy = true;
}

#define INLINE static inline __attribute__((always_inline))

/* The part of a lane that the loop keeps in registers. */
struct runner {
    size_t lane, state;
    uint64_t bits; /* the lowest set bit is a sentinel that counts the bits consumed */
};

INLINE struct runner enter(struct lanes *lanes, size_t index)
{
    struct lane *lane = &lanes->lanes[index];
    lane->next = lane->window.bytes + lane->window.position / 8;
    return (struct runner){index, lane->state, UINT64_C(1) << lane->window.position % 8};
}

INLINE void leave(struct lanes *lanes, const struct runner *runner)
{
    struct lane *lane = &lanes->lanes[runner->lane];
    lane->window.position = 8 * (lane->next - lane->window.bytes) + __builtin_ctzll(runner->bits);
    lane->state = (uint32_t)runner->state;
}

INLINE void reload(struct lanes *lanes, struct runner *runner)
{
    uint64_t taken = __builtin_ctzll(runner->bits);
    runner->bits = (load_bits(lanes->lanes[runner->lane].next += taken / 8) | 1) << taken % 8;
}

/* Decodes one symbol. False, with nothing changed, if the lane must stop. */
INLINE bool step(struct lanes *lanes, struct runner *runner)
{
    size_t entry = lanes->tables[runner->state] + (uint32_t)(runner->bits >> (64 - LOOKUP_BITS));
    uint32_t action = lanes->actions[entry];
    uint16_t value =
        (uint16_t)(runner->bits >> ((action >> 16 | action << 16) & 63)) + lanes->biases[entry];
    runner->bits <<= action & 63;
    runner->state = (runner->state + (uint8_t)(action >> 8)) | action >> 24;
    lanes->lanes[runner->lane].coefficients[lanes->places[runner->state]] += value;
    /* Stops the compiler from interleaving the next lane's step, which would spill registers. */
    __asm__ volatile("" ::: "memory");
    return (uint8_t)action;
}

/* A stopped lane stays stopped, so only the last step of a round checks for a stop. */
INLINE void last_step(struct lanes *lanes, struct runner *runner)
{
    if (__builtin_expect(!step(lanes, runner), 0) && lanes->lanes[runner->lane].is_busy)
        lanes->stopped = &lanes->lanes[runner->lane];
}

#define FOR_ALL(function) \
    (function(lanes, &a), function(lanes, &b), function(lanes, &c), function(lanes, &d))

/* Returns a busy lane that has stopped. Idle lanes run too, but their steps change nothing. */
static __attribute__((noinline)) struct lane *run_until_stopped(struct lanes *lanes)
{
    static_assert(LANES == 4 && STEPS == 4, "written out, or compilers keep the lanes in memory");
    struct runner a = enter(lanes, 0), b = enter(lanes, 1), c = enter(lanes, 2),
                  d = enter(lanes, 3);
    for (lanes->stopped = NULL; !lanes->stopped;) {
        FOR_ALL(reload);
        FOR_ALL(step);
        FOR_ALL(step);
        FOR_ALL(step);
        FOR_ALL(last_step);
    }
    FOR_ALL(leave);
    return lanes->stopped;
}

/* Decodes one symbol that the lookup tables omit. False if its code is invalid. */
static bool step_slowly(const struct lanes *lanes, struct lane *lane)
{
    uint32_t table = lanes->tables[lane->state] / TABLE_SIZE;
    const struct huffman_code *codes = table % 2 ? lanes->codes->ac : lanes->codes->dc;
    uint64_t bits = window_peek(&lane->window, lane->window.position);
    struct symbol symbol = huffman_decode(&codes[table / 2], bits);
    lane->window.position += symbol.code_bits + symbol.value_bits;
    lane->state = symbol.advance ? lane->state + symbol.advance : lane->state | LAST_IN_BLOCK;
    lane->coefficients[lanes->places[lane->state]] += symbol_value(symbol, bits);
    return symbol.code_bits > 0;
}

struct lane *lanes_run(struct lanes *lanes)
{
    for (;;) {
        struct lane *lane = run_until_stopped(lanes);
        if (lane->state >= FINISHED) {
            lane->is_busy = false;
            return window_is_overrun(&lane->window) ? NULL : lane;
        }
        if (!step_slowly(lanes, lane))
            return NULL;
    }
}

#include "source/tokens/row.h"

#include <inttypes.h>

#include "common/util.h"

static struct row *row_new(const struct rows *rows, uint64_t id)
{
    const struct token_options *options = &rows->options;
    uint32_t count = layout_pieces(&rows->layout, id, NULL, 0);
    size_t head = sizeof(struct row) + count * sizeof(struct piece);
    size_t numbers = (size_t)options->seq_len + count;
    struct row *row = malloc(head + options->track_count * numbers * sizeof(int64_t));
    if (!row)
        return NULL;
    *row = (struct row){.piece_count = layout_pieces(&rows->layout, id, row->pieces, count)};
    for (uint32_t i = 0; i < count; i++)
        row->filled += row->pieces[i].places;
    row->piece_count = row->filled ? count : 0;
    for (enum track track = 0; track < options->track_count; track++)
        row->numbers[track] = (int64_t *)((uint8_t *)row + head) + track * numbers;
    return row;
}

/* Tests sign bits, since SSE2 can subtract 64-bit numbers but not compare them. */
static bool all_within(const int64_t *numbers, size_t count, int64_t largest)
{
    uint64_t signs = 0;
    for (size_t i = 0; i < count; i++)
        signs |= (uint64_t)numbers[i] | ((uint64_t)largest - (uint64_t)numbers[i]);
    return !(signs >> 63);
}

static int fail_number(const struct token_options *options, const char *what, int64_t number,
                       bool is_unsigned, struct error *error)
{
    if (number < 0 && is_unsigned)
        return fail(error, EBADMSG, "the %s is %" PRIu64 ", which does not fit int64", what,
                    (uint64_t)number);
    if (number < 0)
        return fail(error, EBADMSG, "the %s is %" PRId64 ", which is negative: check the dtype",
                    what, number);
    if (options->vocab_size && number >= options->vocab_size)
        return fail(error, EBADMSG, "the %s is %" PRId64 ", but vocab_size is %" PRId64, what,
                    number, options->vocab_size);
    return fail(error, EINVAL, "the %s is %" PRId64 ", which does not fit output_dtype int32", what,
                number);
}

/* This and the next function return the index of the first bad number, or the count if none is. */
static size_t check_range(const struct token_options *options, enum track track,
                          struct numbers numbers, struct error *error)
{
    bool is_label = track == TRACK_PARALLEL && options->has_labels;
    bool is_mask = track == TRACK_PARALLEL && options->has_mask;
    int64_t largest = is_mask ? INT64_MAX : token_options_largest(options);
    if ((numbers.ceiling && numbers.ceiling <= (uint64_t)largest) ||
        all_within(numbers.items, numbers.count, largest))
        return numbers.count;
    for (size_t i = 0; i < numbers.count; i++) {
        int64_t number = numbers.items[i];
        if ((number >= 0 && number <= largest) || (is_label && number == IGNORED_TARGET))
            continue;
        const char *what = is_label ? "label" : "value";
        fail_number(options, is_mask ? "mask" : what, number, numbers.ceiling != 0, error);
        return i;
    }
    return numbers.count;
}

/* NumPy's astype() silently wraps -100 to a large token in an unsigned type. */
static size_t check_wrapped_labels(struct numbers labels, struct error *error)
{
    int64_t wrapped = (int64_t)labels.ceiling + 1 + IGNORED_TARGET;
    size_t i = 0;
    while (i < labels.count && labels.items[i] != wrapped)
        i++;
    if (i < labels.count)
        fail(error, EBADMSG,
             "the label is %" PRId64 ", which is -100 in an unsigned type: store the labels "
             "signed, or give vocab_size if it is a token",
             wrapped);
    return i;
}

static size_t check_numbers(const struct token_options *options, enum track track,
                            struct numbers numbers, struct error *error)
{
    bool may_be_wrapped = track == TRACK_PARALLEL && options->has_labels && !options->vocab_size &&
                          (numbers.ceiling == UINT16_MAX || numbers.ceiling == UINT32_MAX);
    numbers.count = may_be_wrapped ? check_wrapped_labels(numbers, error) : numbers.count;
    return check_range(options, track, numbers, error);
}

static int read_piece(const struct rows *rows, struct row *row, struct fetch *fetch,
                      struct error *error)
{
    const struct piece *piece = &row->pieces[row->piece];
    uint64_t length = (uint64_t)piece->places + rows->options.shift;
    while (row->done_in_piece < length) {
        uint64_t first = piece->first + row->done_in_piece;
        struct numbers numbers = {row->numbers[row->track] + row->done_in_track,
                                  length - row->done_in_piece, 0};
        int result = corpus_read(rows->corpus, row->track, first, &numbers, fetch, error);
        if (result < 0)
            return result;
        size_t sound = check_numbers(&rows->options, row->track, numbers, error);
        if (sound < numbers.count)
            return corpus_blame(rows->corpus, row->track, first + sound, fetch, error);
        row->done_in_piece += numbers.count;
        row->done_in_track += numbers.count;
    }
    return 0;
}

int row_gather(const struct rows *rows, uint64_t id, struct fetch *fetch,
               const struct row **gathered, struct error *error)
{
    struct row *row = fetch->memo = fetch->memo ?: row_new(rows, id);
    if (!row)
        return fail_no_memory(error);
    for (; row->track < rows->options.track_count; row->track++) {
        for (; row->piece < row->piece_count; row->piece++, row->done_in_piece = 0) {
            int result = read_piece(rows, row, fetch, error);
            if (result < 0)
                return result;
        }
        row->piece = 0;
        row->done_in_track = 0;
    }
    *gathered = row;
    return 0;
}

/* The outputs that are made of a gathered row. */

enum dtype row_output_dtype(const struct token_options *options, enum token_output output)
{
    if (output == OUTPUT_LOSS_MASK || output == OUTPUT_ATTENTION_MASK)
        return DTYPE_BOOL;
    return output == OUTPUT_CU_SEQLENS ? DTYPE_INT32 : options->output_dtype;
}

/* Joins the pieces of a track, each from its token `skip` on, and pads them. */
static void join_pieces(const struct rows *rows, const struct row *row, const int64_t *numbers,
                        uint32_t skip, int64_t padding, int64_t *out)
{
    for (uint32_t i = 0, at = 0; i < row->piece_count; at += row->pieces[i++].places) {
        memcpy(out + at, numbers + skip, row->pieces[i].places * sizeof(*out));
        numbers += row->pieces[i].places + rows->options.shift;
    }
    for (uint32_t at = row->filled, end = rows->options.seq_len; at < end; at++)
        out[at] = padding;
}

static void make_targets(const struct rows *rows, const struct row *row, int64_t *out)
{
    const struct token_options *options = &rows->options;
    enum track track = options->has_labels ? TRACK_PARALLEL : TRACK_TOKENS;
    join_pieces(rows, row, row->numbers[track], options->shift, IGNORED_TARGET, out);
    for (uint32_t i = 0, at = 0; i < row->piece_count; at += row->pieces[i++].places) {
        /* A model that shifts its own targets would predict this from the previous document. */
        if (options->layout == TOKENS_PACKED && !options->shift)
            out[at] = IGNORED_TARGET;
        if (!options->has_mask)
            continue;
        const int64_t *mask = row->numbers[TRACK_PARALLEL] + at + (size_t)(i + 1) * options->shift;
        for (uint32_t place = 0; place < row->pieces[i].places; place++)
            out[at + place] = mask[place] ? out[at + place] : IGNORED_TARGET;
    }
}

/* Finds where a row's documents start, in order and once each. */
struct starts {
    const struct rows *rows;
    const struct row *row;
    uint32_t place; /* where the latest document starts */
    uint64_t next;  /* the next piece or document */
};

static struct starts starts_of(const struct rows *rows, const struct row *row)
{
    const struct layout *layout = &rows->layout;
    bool looks_up = layout->kind == TOKENS_IN_WINDOWS && layout->documents;
    return (struct starts){rows, row, 0,
                           looks_up ? bounds_find(layout->documents, row->pieces[0].first) + 1 : 0};
}

/* The next document's start in a window of `length` tokens, or `length` if there is none. */
static uint32_t next_in_window(struct starts *starts, uint32_t length)
{
    const struct bounds *documents = starts->rows->layout.documents;
    struct mark mark = starts->rows->options.mark;
    uint64_t place = mark.kind ? starts->place + 1 : documents ? starts->place : length;
    if (mark.kind) {
        const int64_t *tokens = starts->row->numbers[TRACK_TOKENS];
        while (place < length && tokens[place - (mark.kind == MARK_ENDS)] != mark.token)
            place++;
    }
    while (place == starts->place && place < length)
        place = bounds_start(documents, starts->next++) - starts->row->pieces[0].first;
    return starts->place = (uint32_t)MIN(place, length);
}

/* Where the next document, or the padding, starts. At the end, seq_len. */
static uint32_t next_start(struct starts *starts)
{
    uint32_t seq_len = starts->rows->options.seq_len;
    if (starts->rows->layout.kind == TOKENS_IN_WINDOWS)
        return next_in_window(starts, seq_len);
    if (starts->next == starts->row->piece_count)
        return seq_len;
    return starts->place += starts->row->pieces[starts->next++].places;
}

static void make_positions(const struct rows *rows, const struct row *row, int64_t *out)
{
    struct starts starts = starts_of(rows, row);
    for (uint32_t start = 0, end; start < rows->options.seq_len; start = end) {
        end = next_start(&starts);
        for (uint32_t at = start; at < end; at++)
            out[at] = at - start;
    }
}

static uint32_t make_ends(const struct rows *rows, const struct row *row, int64_t *out)
{
    struct starts starts = starts_of(rows, row);
    uint32_t count = 0;
    for (uint32_t end = 0; end < rows->options.seq_len;)
        out[count++] = end = next_start(&starts);
    return count;
}

static void make_loss_mask(const struct rows *rows, const struct row *row, int64_t *out)
{
    const struct token_options *options = &rows->options;
    make_targets(rows, row, out);
    for (uint32_t at = 0, end = options->seq_len; at < end; at++)
        out[at] = out[at] != IGNORED_TARGET;
    if (options->layout != TOKENS_IN_WINDOWS)
        return;
    struct starts starts = starts_of(rows, row);
    uint32_t length = options->seq_len + options->shift;
    for (uint32_t start; (start = next_in_window(&starts, length)) < length;)
        out[start - options->shift] = false;
}

static void make_attention_mask(const struct rows *rows, const struct row *row, int64_t *out)
{
    uint32_t seq_len = rows->options.seq_len;
    if (rows->options.mask_marks_padding) {
        join_pieces(rows, row, row->numbers[TRACK_PARALLEL], 0, false, out);
        /* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): the pieces cover it */
        for (uint32_t at = 0; at < seq_len; at++)
            out[at] = out[at] != 0;
        /* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */
        return;
    }
    for (uint32_t at = 0, filled = row->filled; at < seq_len; at++)
        out[at] = at < filled;
}

/* Gives how many numbers it made. */
static uint32_t make(const struct rows *rows, const struct row *row, enum token_output output,
                     int64_t *out)
{
    uint32_t seq_len = rows->options.seq_len;
    switch (output) {
    case OUTPUT_INPUTS:
        join_pieces(rows, row, row->numbers[TRACK_TOKENS], 0, rows->options.pad_id, out);
        break;
    case OUTPUT_TARGETS:
        make_targets(rows, row, out);
        break;
    case OUTPUT_POSITIONS:
        make_positions(rows, row, out);
        break;
    case OUTPUT_CU_SEQLENS:
        return make_ends(rows, row, out);
    case OUTPUT_LOSS_MASK:
        make_loss_mask(rows, row, out);
        break;
    default:
        make_attention_mask(rows, row, out);
    }
    return seq_len;
}

/* The numbers were checked as they were read. */
static void narrow(const int64_t *restrict numbers, size_t count, enum dtype dtype,
                   void *restrict out)
{
    /* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): the pieces cover the row */
    if (dtype == DTYPE_INT32) {
        for (size_t i = 0; i < count; i++)
            ((int32_t *)out)[i] = (int32_t)numbers[i];
    } else {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)out)[i] = (uint8_t)numbers[i];
    }
    /* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */
}

/* Returns a window's inputs or targets if they need no copy or conversion, and otherwise NULL. */
static const int64_t *find_ready(const struct token_options *options, const struct row *row,
                                 enum token_output output)
{
    if (options->layout != TOKENS_IN_WINDOWS || options->output_dtype != DTYPE_INT64)
        return NULL;
    if (output == OUTPUT_TARGETS && options->track_count == 1)
        return row->numbers[TRACK_TOKENS] + options->shift;
    return output == OUTPUT_INPUTS ? row->numbers[TRACK_TOKENS] : NULL;
}

int row_output(const struct rows *rows, const struct row *row, enum token_output output,
               struct value *value, struct error *error)
{
    uint32_t count = rows->options.seq_len;
    value->dtype = row_output_dtype(&rows->options, output);
    value->bytes = (const uint8_t *)find_ready(&rows->options, row, output);
    if (!value->bytes) {
        bool is_wide = value->dtype == DTYPE_INT64;
        int64_t *numbers = value->owned = malloc(count * sizeof(int64_t) * (is_wide ? 1 : 2));
        if (!numbers)
            return fail_no_memory(error);
        int64_t *out = is_wide ? numbers : numbers + count;
        count = make(rows, row, output, numbers);
        if (!is_wide)
            narrow(numbers, count, value->dtype, out);
        value->bytes = (const uint8_t *)out;
    }
    value->ndim = 1;
    value->shape[0] = count;
    value->size = count * dtype_size(value->dtype);
    return 0;
}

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
    int64_t largest = options->output_dtype == DTYPE_INT32 && !is_mask ? INT32_MAX : INT64_MAX;
    largest = options->vocab_size && !is_mask ? MIN(largest, options->vocab_size - 1) : largest;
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

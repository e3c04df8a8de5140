#include "source/tokens/zeroed_tail.h"

#include <inttypes.h>

#include "common/util.h"

#define MIN_ZEROED_TOKENS 1024
#define MAX_BYTES_CHECKED (16 * MIB)

/* 1 if `count` tokens from `first` on are all 0. */
static int are_zeros(const struct token_file *file, struct file_reader *reader, uint64_t first,
                     uint64_t count, struct error *error)
{
    static const uint8_t zeros[4 * KIB];
    uint8_t bytes[sizeof(zeros)];
    uint64_t width = dtype_size(file->dtype), start = file->offset + first * width;
    for (uint64_t left = MIN(count * width, MAX_BYTES_CHECKED), size; left > 0; left -= size) {
        size = MIN(left, sizeof(bytes));
        if (file_read(reader, bytes, size, start + left - size, error) < 0)
            return error_prefix(error, "%s", file->file.name);
        if (memcmp(bytes, zeros, size) != 0)
            return 0;
    }
    return 1;
}

int refuse_zeroed_tail(const struct token_file *file, const struct token_options *options,
                       struct error *error)
{
    uint64_t count = MAX(options->seq_len + 1, MIN_ZEROED_TOKENS);
    /* Labels, a mask or a mark of 0 give zeros a meaning. */
    bool zeros_are_meant = options->track_count > 1 || (options->mark.kind && !options->mark.token);
    if (options->allow_zero_tail || zeros_are_meant || file->tokens <= count)
        return 0;
    AUTO(file_reader) struct file_reader reader = file_reader_for(&file->file);
    uint64_t first = file->tokens - count, last_document = first;
    int result = are_zeros(file, &reader, first, count, error);
    if (result <= 0)
        return result;
    if (file->documents &&
        token_file_list_starts(file, file->documents - 1, 1, &last_document, error) < 0)
        return error->code;
    if (last_document < first &&
        (result = are_zeros(file, &reader, last_document, first - last_document, error)) <= 0)
        return result;
    /* A file of nothing but zeros is a stand-in for data, as in a benchmark. */
    if ((result = are_zeros(file, &reader, 0, MIN_ZEROED_TOKENS, error)) != 0)
        return MIN(result, 0);
    return fail(error, EBADMSG,
                "%s: its last %" PRIu64 " tokens or more are all 0, as when a download or a writer "
                "stops early: make it again or, if they are padding, pass allow_zero_tail=True",
                file->file.name, count);
}

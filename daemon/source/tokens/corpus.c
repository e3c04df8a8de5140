#include "source/tokens/corpus.h"

#include <inttypes.h>

#include "base/npy.h"
#include "common/util.h"

#define DEFINE_WIDEN(name, type)                                                             \
    static void name(const uint8_t *restrict bytes, size_t count, int64_t *restrict numbers) \
    {                                                                                        \
        for (size_t i = 0; i < count; i++) {                                                 \
            type number;                                                                     \
            memcpy(&number, bytes + i * sizeof(number), sizeof(number));                     \
            numbers[i] = number;                                                             \
        }                                                                                    \
    }

DEFINE_WIDEN(widen_uint8, uint8_t)
DEFINE_WIDEN(widen_int8, int8_t) /* NOLINT(bugprone-signed-char-misuse,cert-str34-c): a number */
DEFINE_WIDEN(widen_uint16, uint16_t)
DEFINE_WIDEN(widen_int16, int16_t)
DEFINE_WIDEN(widen_uint32, uint32_t)
DEFINE_WIDEN(widen_int32, int32_t)

/* A uint64 of 2^63 or more turns negative, and is refused as such. */
static void copy_64_bits(const uint8_t *bytes, size_t count, int64_t *numbers)
{
    memcpy(numbers, bytes, count * sizeof(*numbers));
}

static void (*const wideners[])(const uint8_t *, size_t, int64_t *) = {
    [DTYPE_BOOL] = widen_uint8,    [DTYPE_UINT8] = widen_uint8,   [DTYPE_INT8] = widen_int8,
    [DTYPE_UINT16] = widen_uint16, [DTYPE_INT16] = widen_int16,   [DTYPE_UINT32] = widen_uint32,
    [DTYPE_INT32] = widen_int32,   [DTYPE_UINT64] = copy_64_bits, [DTYPE_INT64] = copy_64_bits,
};

static void widen(const struct stretch *stretch, int64_t *numbers)
{
    enum dtype dtype = stretch->value.dtype;
    if (!stretch->swapped) {
        wideners[dtype](stretch->value.bytes, stretch->count, numbers);
        return;
    }
    size_t width = dtype_size(dtype);
    for (size_t i = 0; i < stretch->count; i++) {
        uint8_t one[sizeof(int64_t)];
        npy_swap_bytes(memcpy(one, stretch->value.bytes + i * width, width), width, dtype);
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): floats were refused at the open */
        wideners[dtype](one, 1, numbers + i);
    }
}

static void stretch_cleanup(struct stretch *stretch)
{
    value_cleanup(&stretch->value);
}

static uint64_t largest_of(enum dtype dtype)
{
    return UINT64_MAX >> (64 - 8 * dtype_size(dtype) + dtype_is_signed_integer(dtype));
}

int corpus_check_dtype(const struct token_options *options, enum track track, enum dtype stored,
                       struct error *error)
{
    enum dtype given = options->tracks[track].dtype;
    bool is_mask = track == TRACK_PARALLEL && options->has_mask;
    if (dtype_is_float(stored) || (stored == DTYPE_BOOL && !is_mask))
        return fail(error, EINVAL, "it holds %s, not integers", dtype_text(stored));
    if (given && given != stored)
        return fail(error, EINVAL, "it holds %s, but %s is %s: leave that out", dtype_text(stored),
                    dtype_option_of(track), dtype_text(given));
    if (!is_mask && options->vocab_size && (uint64_t)options->vocab_size - 1 > largest_of(stored))
        return fail(error, EINVAL,
                    "%s cannot hold a vocabulary of %" PRId64
                    ", so the larger tokens have wrapped: write them in a wider type",
                    dtype_text(stored), options->vocab_size);
    return 0;
}

int corpus_blame(const struct corpus *corpus, enum track track, uint64_t token, struct fetch *fetch,
                 struct error *error)
{
    struct sample_name name = {0};
    corpus->kind->locate(corpus, track, token, &name);
    free(fetch->blamed_path);
    if (!(fetch->blamed_path = strdup(name.path)))
        return fail_no_memory(error);
    return error_prefix(error, "%s", name.label);
}

int corpus_read(const struct corpus *corpus, enum track track, uint64_t first,
                struct numbers *numbers, struct fetch *fetch, struct error *error)
{
    AUTO(stretch) struct stretch stretch = {0};
    int result = corpus->kind->read(corpus, track, first, numbers->count, fetch, &stretch, error);
    if (result == 0 && stretch.count == 0)
        result = fail(error, EBADMSG, "the corpus ends before this token");
    if (result < 0)
        return result == -EAGAIN ? result : corpus_blame(corpus, track, first, fetch, error);
    widen(&stretch, numbers->items);
    numbers->count = stretch.count;
    numbers->ceiling =
        dtype_is_signed_integer(stretch.value.dtype) ? 0 : largest_of(stretch.value.dtype);
    fetch_move_on(fetch);
    return 0;
}

int corpus_read_blocking(const struct corpus *corpus, enum track track, uint64_t first,
                         uint64_t count, int64_t *items, struct fetch *fetch, struct error *error)
{
    for (uint64_t done = 0; done < count;) {
        struct numbers numbers = {items + done, count - done, 0};
        int result = corpus_read(corpus, track, first + done, &numbers, fetch, error);
        if (result == 0)
            done += numbers.count;
        else if (result != -EAGAIN || fetch_serve(fetch, error) < 0)
            return fetch->blamed_path ? error_prefix(error, "%s", fetch->blamed_path) : error->code;
    }
    return 0;
}

uint64_t sampled_document(uint64_t number, uint64_t count)
{
    const uint64_t run = 32, gaps = SAMPLED_DOCUMENTS / run - 1;
    if (count <= SAMPLED_DOCUMENTS)
        return number;
    uint64_t skipped = count - SAMPLED_DOCUMENTS, gaps_before = number / run;
    return number + skipped / gaps * gaps_before + MIN(skipped % gaps, gaps_before);
}

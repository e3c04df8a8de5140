#include "source/tokens/truncation.h"

#include <inttypes.h>

#include "common/util.h"

#define NUMBERS_PER_READ 4096

struct tally {
    const struct rows *rows;
    const struct source_request *request;
    struct fetch *fetch;
    uint64_t kept, cut;
};

/* Adds the places that the labels or the mask make targets of. */
static int count_targets(const struct tally *tally, struct slice places, uint64_t *targets,
                         struct error *error)
{
    int64_t numbers[NUMBERS_PER_READ], ignored = tally->rows->options.has_mask ? 0 : IGNORED_TARGET;
    for (uint64_t at = places.start; at < places.end; at += NUMBERS_PER_READ) {
        uint64_t count = MIN(places.end - at, NUMBERS_PER_READ);
        if (source_advance(tally->request, 1, error) < 0 ||
            corpus_read_blocking(tally->rows->corpus, TRACK_PARALLEL, at, count, numbers,
                                 tally->fetch, error) < 0)
            return error->code;
        for (uint64_t i = 0; i < count; i++)
            *targets += numbers[i] != ignored;
    }
    return 0;
}

static int count_document(struct tally *tally, uint64_t document, struct error *error)
{
    const struct layout *layout = &tally->rows->layout;
    uint64_t start = bounds_start(layout->documents, document) + layout->shift;
    uint64_t end = bounds_start(layout->documents, document + 1);
    uint64_t cut = MIN(start + layout->seq_len, end);
    return count_targets(tally, (struct slice){start, cut}, &tally->kept, error)
               ?: count_targets(tally, (struct slice){cut, end}, &tally->cut, error);
}

/* Answers follow their prompts, so a cut of a few tokens can take most of the targets. */
static int sample_share(const struct rows *rows, const struct source_request *request,
                        double *share, struct error *error)
{
    AUTO(fetch) struct fetch fetch = {0};
    struct tally tally = {rows, request, .fetch = &fetch};
    uint64_t documents = bounds_count(rows->layout.documents);
    for (uint64_t i = 0; i < MIN(documents, SAMPLED_DOCUMENTS); i++) {
        int result = count_document(&tally, sampled_document(i, documents), error);
        if (result < 0 && result != -EBADMSG) /* damage is reported by the batch that reads it */
            return result;
    }
    *share = tally.cut ? (double)tally.cut / (double)(tally.kept + tally.cut) : 0;
    return 0;
}

static uint64_t longest_row(const struct layout *layout)
{
    uint64_t longest = 0;
    for (uint64_t i = 0; i < bounds_count(layout->documents); i++)
        longest = MAX(longest,
                      bounds_start(layout->documents, i + 1) - bounds_start(layout->documents, i));
    return longest - layout->shift;
}

int truncation_check(const struct rows *rows, const struct source_request *request,
                     struct error *error)
{
    double share = rows->layout.truncated_share, limit = rows->options.max_truncated_share;
    if (share == 0 || limit == 1)
        return 0;
    if (rows->options.track_count > 1 && sample_share(rows, request, &share, error) < 0)
        return error->code;
    if (share <= limit)
        return 0;
    return fail(error, EINVAL,
                "layout=\"padded\" with seq_len=%" PRIu32
                " would cut off %.1f%% of the targets. Raise seq_len (the longest document needs "
                "%" PRIu64 "), use layout=\"packed\", or allow the cut with max_truncated_share=1",
                rows->layout.seq_len, 100 * share, longest_row(&rows->layout));
}

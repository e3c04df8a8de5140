#include "source/tokens/unused_targets.h"

#include "common/util.h"

#define NUMBERS_PER_READ 4096
#define MAX_TOKENS_COMPARED (UINT64_C(1) << 24)

/* These return as parallel_track_changes_targets() does. */
static int compare_stretch(const struct corpus *corpus, bool is_mask, uint64_t first,
                           uint64_t count, struct fetch *fetch, struct error *error)
{
    int64_t tokens[NUMBERS_PER_READ], parallel[NUMBERS_PER_READ];
    int result =
        is_mask ? 0
                : corpus_read_blocking(corpus, TRACK_TOKENS, first, count, tokens, fetch, error);
    if (result < 0)
        return result == -EBADMSG ? 0 : result; /* damage is reported by the batch that reads it */
    result = corpus_read_blocking(corpus, TRACK_PARALLEL, first, count, parallel, fetch, error);
    if (result < 0)
        return result == -EBADMSG ? !is_mask : result; /* labels may be of another length */
    for (uint64_t i = 0; i < count; i++) {
        if (is_mask ? parallel[i] == 0 : parallel[i] != tokens[i])
            return 1;
    }
    return 0;
}

int parallel_track_changes_targets(const struct corpus *corpus, bool is_mask, struct error *error)
{
    AUTO(fetch) struct fetch fetch = {0};
    uint64_t compared = 0;
    int result = 0;
    for (uint64_t i = 0; result == 0 && i < MIN(corpus->documents, SAMPLED_DOCUMENTS); i++) {
        uint64_t ends[2] = {0};
        result = corpus->kind->list_starts(corpus, sampled_document(i, corpus->documents), 2, ends,
                                           error);
        for (uint64_t at = ends[0];
             result == 0 && at < ends[1] && compared < MAX_TOKENS_COMPARED;) {
            uint64_t count = MIN(ends[1] - at, NUMBERS_PER_READ);
            result = compare_stretch(corpus, is_mask, at, count, &fetch, error);
            at += count;
            compared += count;
        }
    }
    return result;
}

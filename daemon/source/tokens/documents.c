#include "source/tokens/documents.h"

#include <inttypes.h>

#include "common/util.h"

#define DOCUMENTS_PER_PART (UINT64_C(1) << 18)
#define TOKENS_PER_PART (UINT64_C(1) << 26)
#define TOKENS_PER_READ (UINT64_C(1) << 16)
#define MAX_TOKENS_TO_NEXT_MARK (UINT64_C(1) << 27)

/* Returns 0 to go on, 1 to stop, or an error. */
typedef int (*mark_visitor)(void *context, uint64_t place, struct error *error);

static int visit_marks(const struct selection *selection, struct slice tokens, mark_visitor visit,
                       void *context, struct error *error)
{
    AUTO_FREE int64_t *buffer = malloc(TOKENS_PER_READ * sizeof(*buffer));
    if (!buffer)
        return fail_no_memory(error);
    AUTO(fetch) struct fetch fetch = {0};
    int64_t mark = selection->mark.token;
    int result = 0;
    for (uint64_t at = tokens.start; result == 0 && at < tokens.end; at += TOKENS_PER_READ) {
        uint64_t count = MIN(tokens.end - at, TOKENS_PER_READ);
        result = source_advance(selection->indexing.request, 1, error)
                     ?: corpus_read_blocking(selection->corpus, TRACK_TOKENS, at, count, buffer,
                                             &fetch, error);
        for (uint64_t i = 0; result == 0 && i < count; i++) {
            if (buffer[i] == mark)
                result = visit(context, at + i, error);
        }
    }
    return result;
}

static int take_first(void *context, uint64_t place, struct error *error)
{
    *(uint64_t *)context = place;
    return 1;
}

int selection_align_cut(const struct selection *selection, uint64_t *cut, struct error *error)
{
    uint64_t after = selection->mark.kind == MARK_ENDS, end = selection->corpus->tokens;
    if (*cut == 0 || *cut == end)
        return 0;
    uint64_t place = end - after;
    struct slice ahead = {*cut - after, MIN(end, *cut + MAX_TOKENS_TO_NEXT_MARK)};
    int found = visit_marks(selection, ahead, take_first, &place, error);
    if (found < 0)
        return found;
    if (!found && ahead.end < end)
        return fail(error, EINVAL,
                    "the split finds no token %" PRId64 " in the 2^27 after token %" PRIu64
                    ": check eos_id or bos_id",
                    selection->mark.token, *cut);
    *cut = place + after;
    return 0;
}

static int split_stored(struct selection *selection, const struct split *split, struct error *error)
{
    const struct corpus *corpus = selection->corpus;
    struct slice *stored = &selection->stored, *tokens = &selection->tokens;
    return split_select(split, corpus->documents, "documents", stored, error)
               ?: corpus->kind->list_starts(corpus, stored->start, 1, &tokens->start, error)
               ?: corpus->kind->list_starts(corpus, stored->end, 1, &tokens->end, error);
}

static int split_marked_range(struct selection *selection, const struct split *split,
                              struct error *error)
{
    AUTO(bounds) struct bounds *all = NULL;
    struct slice documents = {0};
    if (selection_index(selection, &all, error) < 0 ||
        split_select(split, bounds_count(all), "documents", &documents, error) < 0)
        return error->code;
    selection->tokens =
        (struct slice){bounds_start(all, documents.start), bounds_start(all, documents.end)};
    return 0;
}

static int find_tokens(struct selection *selection, const struct split *split, struct error *error)
{
    struct slice *tokens = &selection->tokens;
    if (selection->corpus->documents)
        return split_stored(selection, split, error);
    if (selection->mark.kind && split->kind == SPLIT_RANGE)
        return split_marked_range(selection, split, error);
    int result = split_select(split, selection->corpus->tokens, "tokens", tokens, error);
    if (result < 0 || !selection->mark.kind)
        return result;
    return selection_align_cut(selection, &tokens->start, error)
               ?: selection_align_cut(selection, &tokens->end, error);
}

int selection_split(struct selection *selection, const struct split *split, struct error *error)
{
    selection->tokens = (struct slice){0, selection->corpus->tokens};
    selection->stored = (struct slice){0, selection->corpus->documents};
    if (split->kind == SPLIT_NONE)
        return 0;
    if (find_tokens(selection, split, error) < 0)
        return error->code;
    if (selection->tokens.start >= selection->tokens.end)
        return fail(error, EINVAL, "the split has no document with tokens: make it larger");
    return 0;
}

/* The `number`th stretch of `size`. */
static struct slice part_of(struct slice whole, size_t number, uint64_t size)
{
    uint64_t start = whole.start + number * size;
    return (struct slice){start, MIN(start + size, whole.end)};
}

static int index_stored(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct selection *selection = context;
    const struct corpus *corpus = selection->corpus;
    struct slice documents = part_of(selection->stored, number, DOCUMENTS_PER_PART);
    uint64_t count = documents.end - documents.start;
    AUTO_FREE uint64_t *starts = calloc(count + 1, sizeof(*starts));
    if (!starts)
        return fail_no_memory(error);
    int result = corpus->kind->list_starts(corpus, documents.start, count + 1, starts, error)
                     ?: source_advance(selection->indexing.request, count, error);
    for (uint64_t i = 1; result == 0 && i <= count; i++)
        result = bounds_put(part, starts[i] - starts[0], error);
    return result ?: bounds_put(part, starts[count] - starts[0], error);
}

struct marked_part {
    const struct selection *selection;
    struct index_part *part;
    uint64_t start;
};

static int put_mark(void *context, uint64_t place, struct error *error)
{
    const struct marked_part *marked = context;
    const struct selection *selection = marked->selection;
    uint64_t bound = place + (selection->mark.kind == MARK_ENDS);
    if (bound == selection->tokens.start || bound == selection->tokens.end)
        return 0;
    return bounds_put(marked->part, bound - marked->start, error);
}

static int index_marked(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct selection *selection = context;
    struct slice tokens = part_of(selection->tokens, number, TOKENS_PER_PART);
    uint64_t length = tokens.end - tokens.start;
    struct marked_part marked = {selection, part, tokens.start};
    if (visit_marks(selection, tokens, put_mark, &marked, error) < 0 ||
        (tokens.end == selection->tokens.end && bounds_put(part, length, error) < 0))
        return error->code;
    return bounds_put(part, length, error);
}

uint64_t selection_hash(const struct selection *selection)
{
    const uint64_t words[] = {selection->mark.kind,    (uint64_t)selection->mark.token,
                              selection->tokens.start, selection->tokens.end,
                              selection->stored.start, selection->stored.end};
    return hash_numbers(words, ARRAY_SIZE(words), 0);
}

int selection_index(const struct selection *selection, struct bounds **documents,
                    struct error *error)
{
    bool is_marked = selection->mark.kind != MARK_NONE;
    struct slice whole = is_marked ? selection->tokens : selection->stored;
    struct index_recipe recipe = {
        "documents-1",
        .parts =
            div_round_up(whole.end - whole.start, is_marked ? TOKENS_PER_PART : DOCUMENTS_PER_PART),
        .build = is_marked ? index_marked : index_stored, .context = (void *)selection};
    return bounds_open(selection->indexing, recipe, selection_hash(selection),
                       selection->tokens.start, documents, error);
}

int selection_check_mark(const struct selection *selection, struct error *error)
{
    struct slice tokens = {0, MIN(selection->corpus->tokens, MAX_TOKENS_TO_NEXT_MARK)};
    uint64_t place;
    int found =
        selection->mark.kind ? visit_marks(selection, tokens, take_first, &place, error) : 1;
    if (found)
        return MIN(found, 0);
    return fail(error, EINVAL,
                "token %" PRId64 " is not among the first %" PRIu64
                " tokens, so it marks no documents: check %s, which must be a token that the data "
                "has already, or leave it out",
                selection->mark.token, tokens.end,
                selection->mark.kind == MARK_ENDS ? "eos_id" : "bos_id");
}

#include "source/tokens/stripes.h"

#include <math.h>

#include "common/util.h"

/*
 * A cycle is 1/32 of all before it. The last is incomplete, so a split's share may be off by 1/32.
 */
#define DOCUMENT_CYCLE_DIVISOR 32
/* Without documents, each stripe loses a partial window, so use fewer, longer cycles. */
#define TOKEN_CYCLE_DIVISOR 8
#define MIN_TOKEN_CYCLE 256

/* Enough for 2^64 tokens or documents at those growth rates. */
#define MAX_STRIPES 1500

struct stripes {
    struct corpus corpus;
    struct corpus *whole;
    size_t count;
    /* Where each stripe starts, here and in the whole. The first two arrays also have the end. */
    uint64_t tokens[MAX_STRIPES + 1], documents[MAX_STRIPES + 1];
    uint64_t whole_tokens[MAX_STRIPES], whole_documents[MAX_STRIPES];
};

static const struct stripes *stripes_of(const struct corpus *corpus)
{
    return CONTAINER_OF(corpus, struct stripes, corpus);
}

static int read_tokens(const struct corpus *corpus, enum track track, uint64_t first,
                       uint64_t count, struct fetch *fetch, struct stretch *stretch,
                       struct error *error)
{
    const struct stripes *stripes = stripes_of(corpus);
    size_t stripe = last_at_most(stripes->tokens, stripes->count, first);
    if (first >= corpus->tokens)
        return fail(error, EBADMSG, "the split ends before this token");
    return stripes->whole->kind->read(
        stripes->whole, track, stripes->whole_tokens[stripe] + first - stripes->tokens[stripe],
        MIN(count, stripes->tokens[stripe + 1] - first), fetch, stretch, error);
}

static bool find_flat(const struct corpus *corpus, uint64_t token, struct flat_tokens *flat)
{
    const struct stripes *stripes = stripes_of(corpus);
    const struct corpus *whole = stripes->whole;
    size_t stripe = last_at_most(stripes->tokens, stripes->count, token);
    uint64_t before = token - stripes->tokens[stripe];
    if (!whole->kind->find_flat ||
        !whole->kind->find_flat(whole, stripes->whole_tokens[stripe] + before, flat))
        return false;
    flat->before = MIN(flat->before, before);
    flat->after = MIN(flat->after, stripes->tokens[stripe + 1] - token);
    return true;
}

static void locate(const struct corpus *corpus, enum track track, uint64_t token,
                   struct sample_name *name)
{
    const struct stripes *stripes = stripes_of(corpus);
    size_t stripe = last_at_most(stripes->tokens, stripes->count, token);
    stripes->whole->kind->locate(stripes->whole, track,
                                 stripes->whole_tokens[stripe] + token - stripes->tokens[stripe],
                                 name);
}

static int list_starts(const struct corpus *corpus, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error)
{
    const struct stripes *stripes = stripes_of(corpus);
    while (count > 0 && first < corpus->documents) {
        size_t stripe = last_at_most(stripes->documents, stripes->count, first);
        uint64_t run = MIN(count, stripes->documents[stripe + 1] - first);
        uint64_t in_whole = stripes->whole_documents[stripe] + first - stripes->documents[stripe];
        if (stripes->whole->kind->list_starts(stripes->whole, in_whole, run, starts, error) < 0)
            return error->code;
        for (uint64_t i = 0; i < run; i++)
            starts[i] += stripes->tokens[stripe] - stripes->whole_tokens[stripe];
        starts += run;
        first += run;
        count -= run;
    }
    if (count > 0)
        *starts = corpus->tokens;
    return 0;
}

static void free_stripes(struct corpus *corpus)
{
    struct stripes *stripes = CONTAINER_OF(corpus, struct stripes, corpus);
    stripes->whole->kind->free(stripes->whole);
    free(stripes);
}

static const struct corpus_kind stripes_kind = {.read = read_tokens,
                                                .find_flat = find_flat,
                                                .locate = locate,
                                                .list_starts = list_starts,
                                                .free = free_stripes};

/* Lengthens the last stripe if this one follows it directly. */
static void add_stripe(struct stripes *stripes, struct slice tokens, struct slice documents)
{
    size_t last = stripes->count - 1;
    bool follows =
        stripes->count > 0 &&
        stripes->whole_tokens[last] + stripes->corpus.tokens - stripes->tokens[last] ==
            tokens.start &&
        stripes->whole_documents[last] + stripes->corpus.documents - stripes->documents[last] ==
            documents.start;
    if (!follows) {
        stripes->whole_tokens[stripes->count] = tokens.start;
        stripes->whole_documents[stripes->count++] = documents.start;
    }
    stripes->tokens[stripes->count] = stripes->corpus.tokens += tokens.end - tokens.start;
    stripes->documents[stripes->count] = stripes->corpus.documents +=
        documents.end - documents.start;
}

static int add_stored(struct stripes *stripes, struct slice documents, struct error *error)
{
    const struct corpus *whole = stripes->whole;
    struct slice tokens = {0};
    if (whole->kind->list_starts(whole, documents.start, 1, &tokens.start, error) < 0 ||
        whole->kind->list_starts(whole, documents.end, 1, &tokens.end, error) < 0)
        return error->code;
    if (tokens.end < tokens.start)
        return fail(error, EBADMSG, "the documents' offsets do not rise");
    add_stripe(stripes, tokens, documents);
    return 0;
}

/* Moves a cut to a document start. `searched` is the previous aligned cut, to avoid rescanning. */
static int align(const struct selection *selection, uint64_t *cut, uint64_t *searched,
                 struct error *error)
{
    if (*cut > *searched && selection_align_cut(selection, cut, error) < 0)
        return error->code;
    *cut = *searched = MAX(*cut, *searched);
    return 0;
}

/* The offset rounds short cycles up or down in turn, so that a small fraction gets its share. */
static uint64_t cut_cycle(struct slice cycle, double fraction, double offset)
{
    uint64_t length = cycle.end - cycle.start;
    return cycle.start + MIN((uint64_t)floor(fraction * (double)length + offset), length);
}

static int find_stripes(struct stripes *stripes, const struct selection *selection,
                        const struct split *split, struct error *error)
{
    const struct corpus *whole = stripes->whole;
    bool is_bare = !whole->documents && !selection->mark.kind;
    uint64_t end = whole->documents ?: whole->tokens, searched = 0;
    struct slice cycle = {0};
    for (uint64_t number = 0; cycle.end < end; number++) {
        cycle.start = cycle.end;
        cycle.end += is_bare ? MAX(cycle.start / TOKEN_CYCLE_DIVISOR, MIN_TOKEN_CYCLE)
                             : MAX(cycle.start / DOCUMENT_CYCLE_DIVISOR, 1);
        struct slice stripe = {MIN(cut_cycle(cycle, split->fraction[0], split_point(number)), end),
                               MIN(cut_cycle(cycle, split->fraction[1], split_point(number)), end)};
        if (stripe.start < stripe.end && !whole->documents && !is_bare &&
            (align(selection, &stripe.start, &searched, error) < 0 ||
             align(selection, &stripe.end, &searched, error) < 0))
            return error->code;
        if (stripe.start == stripe.end)
            continue;
        if (!whole->documents)
            add_stripe(stripes, stripe, (struct slice){0});
        else if (add_stored(stripes, stripe, error) < 0)
            return error->code;
    }
    return 0;
}

int stripes_select(struct selection *selection, const struct split *split, struct corpus **corpus,
                   struct error *error)
{
    struct stripes *stripes = calloc(1, sizeof(*stripes));
    if (!stripes)
        return fail_no_memory(error);
    const struct corpus *whole = stripes->whole = *corpus;
    stripes->corpus = *whole;
    stripes->corpus.kind = &stripes_kind;
    stripes->corpus.tokens = stripes->corpus.documents = 0;
    *corpus = &stripes->corpus;
    if (find_stripes(stripes, selection, split, error) < 0)
        return error->code;
    if (stripes->corpus.tokens == 0)
        return split_fail_empty(whole->documents ?: whole->tokens,
                                whole->documents ? "documents" : "tokens", error);
    selection->corpus = *corpus;
    selection->tokens = (struct slice){0, stripes->corpus.tokens};
    selection->stored = (struct slice){0, stripes->corpus.documents};
    if (!whole->documents && !selection->mark.kind) {
        selection->run_starts = stripes->tokens;
        selection->run_count = stripes->count;
    }
    return 0;
}

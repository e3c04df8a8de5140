/* Stored tokens as one sequence, whatever holds them. Read-only once open. */
#pragma once

#include "source/tokens/options.h"

/* Consecutive numbers, in their stored type. */
struct stretch {
    struct value value; /* only `bytes` and `dtype` describe the numbers */
    uint64_t count;
    bool swapped;
};

/* The tokens that lie side by side with a given one in a file, in this machine's byte order. */
struct flat_tokens {
    const struct source_file *file;
    enum dtype dtype;
    uint64_t offset;        /* of the given token */
    uint64_t before, after; /* counts of tokens; `after` includes the given one */
};

struct corpus {
    const struct corpus_kind *kind;
    uint64_t tokens;
    uint64_t documents;         /* stored document boundaries; 0 if there are none */
    const char *first_unmarked; /* a file that stores no documents, or NULL */
};

struct corpus_kind {
    /* Reads from 1 to `count` numbers, starting at `first`. Fails as a source's get() does. */
    int (*read)(const struct corpus *corpus, enum track track, uint64_t first, uint64_t count,
                struct fetch *fetch, struct stretch *stretch, struct error *error);
    /* Names a token's file, and its place there. */
    void (*locate)(const struct corpus *corpus, enum track track, uint64_t token,
                   struct sample_name *name);
    /*
     * Blocks. Writes the first token of each of `count` stored documents. A document one past the
     * last starts at the corpus's end. Errors name the file.
     */
    int (*list_starts)(const struct corpus *corpus, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error);
    void (*free)(struct corpus *corpus);
    /* Optional. Reads nothing. */
    bool (*find_flat)(const struct corpus *corpus, uint64_t token, struct flat_tokens *flat);
};

struct corpus_request {
    struct source_request source;
    const struct token_options *options;
    struct strings patterns[TRACKS];
    struct source *owner; /* gets the fingerprint and the warnings */
};

int corpus_open_files(const struct corpus_request *request, struct corpus **opened,
                      struct error *error);
int corpus_open_columns(const struct corpus_request *request, struct corpus **opened,
                        struct error *error);

/* For corpus kinds: fails if the `stored` dtype contradicts the options. */
int corpus_check_dtype(const struct token_options *options, enum track track, enum dtype stored,
                       struct error *error);

struct numbers {
    int64_t *items;
    uint64_t count;
    uint64_t ceiling; /* the stored type's maximum; 0 if it is signed */
};

/*
 * Like the kind's read(), but widens into `numbers` and may lower its count. Errors name the token.
 */
int corpus_read(const struct corpus *corpus, enum track track, uint64_t first,
                struct numbers *numbers, struct fetch *fetch, struct error *error);

/* Prefixes the error with the token's position, and records its file as the fetch's file to blame.
 */
int corpus_blame(const struct corpus *corpus, enum track track, uint64_t token, struct fetch *fetch,
                 struct error *error);

/*
 * Blocks until all `count` numbers are read. `fetch` keeps its read-ahead for the next call. Errors
 * name the file.
 */
int corpus_read_blocking(const struct corpus *corpus, enum track track, uint64_t first,
                         uint64_t count, int64_t *items, struct fetch *fetch, struct error *error);

/*
 * Checks at open read only MIN(count, SAMPLED_DOCUMENTS) documents. sampled_document() returns the
 * `number`th of those. They are runs of consecutive documents, spread evenly over the corpus.
 */
#define SAMPLED_DOCUMENTS 1024
uint64_t sampled_document(uint64_t number, uint64_t count);

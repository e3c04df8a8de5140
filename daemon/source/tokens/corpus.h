/* Stored tokens as one sequence, whatever holds them. Read-only once open. */
#pragma once

#include "source/tokens/options.h"

/* Neighbouring numbers, as they are stored. */
struct stretch {
    struct value value; /* `bytes` and `dtype` are theirs */
    uint64_t count;
    bool swapped;
};

struct corpus {
    const struct corpus_kind *kind;
    uint64_t tokens;
    uint64_t documents;         /* that it stores; 0 if it does not */
    const char *first_unmarked; /* a file that stores no documents, or NULL */
};

struct corpus_kind {
    /* Gives from 1 to `count` numbers. Otherwise as a source's get(). */
    int (*read)(const struct corpus *corpus, enum track track, uint64_t first, uint64_t count,
                struct fetch *fetch, struct stretch *stretch, struct error *error);
    /* Names a token's file, and its place there. */
    void (*locate)(const struct corpus *corpus, enum track track, uint64_t token,
                   struct sample_name *name);
    /*
     * Blocks. The first token of each of `count` stored documents. The document after the last
     * starts at the end. Errors name the file.
     */
    int (*list_starts)(const struct corpus *corpus, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error);
    void (*free)(struct corpus *corpus);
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

/* For kinds. Whether numbers that the data says are `stored` agree with the options. */
int corpus_check_dtype(const struct token_options *options, enum track track, enum dtype stored,
                       struct error *error);

struct numbers {
    int64_t *items;
    uint64_t count;
    uint64_t ceiling; /* the most that the stored type holds; 0 if it is signed */
};

/* As the kind's read(), but into `numbers`, whose count it may lower. Adds the place to an error.
 */
int corpus_read(const struct corpus *corpus, enum track track, uint64_t first,
                struct numbers *numbers, struct fetch *fetch, struct error *error);

/* Puts a token's place before the error's text, and blames its file. */
int corpus_blame(const struct corpus *corpus, enum track track, uint64_t token, struct fetch *fetch,
                 struct error *error);

/* Blocks, and reads them all. `fetch` keeps what was read ahead for the next call. Errors name the
 * file. */
int corpus_read_blocking(const struct corpus *corpus, enum track track, uint64_t first,
                         uint64_t count, int64_t *items, struct fetch *fetch, struct error *error);

/*
 * For checks at the open, which cannot read all of `count` documents: the `number`th of the
 * MIN(count, SAMPLED_DOCUMENTS) that they do read. Those are runs of neighbours, spread evenly from
 * the first document to the last.
 */
#define SAMPLED_DOCUMENTS 1024
uint64_t sampled_document(uint64_t number, uint64_t count);

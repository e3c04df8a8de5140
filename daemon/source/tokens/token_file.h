/* One file of tokens, in any of the formats. */
#pragma once

#include "source/tokens/options.h"

/* What litdata's index says of a chunk. */
struct litdata_chunk {
    enum dtype dtype; /* 0 if the file is not a litdata chunk */
    uint64_t documents, tokens;
};

struct token_file {
    struct source_file file;
    uint64_t offset, tokens; /* the first token's byte offset, and the token count */
    enum dtype dtype;
    bool swapped;

    bool stores_documents;
    uint64_t documents;

    struct litdata_chunk chunk;

    /* For Megatron files only. */
    struct source_file index;
    uint64_t sequences;
    bool groups_sequences;

    char *bin_path, *index_path; /* owned; the path of the pair that was not given */
};

/* Returns 1 if the file is MDS or Arrow rather than a token file, 0 if not, or a negative errno. */
int token_file_has_columns(const struct source_file *file, const uint8_t *head,
                           struct error *error);

/* Blocks. `token_file` starts zeroed but for its `chunk`, and borrows the name of `given`. Errors
 * name the file. */
int token_file_open(const struct source_file *given, const struct token_options *options,
                    enum track track, struct token_file *token_file, struct error *error);
void token_file_cleanup(struct token_file *token_file);

/* Like corpus_kind.list_starts, within one file, and only for documents that exist. */
int token_file_list_starts(const struct token_file *token_file, uint64_t first, uint64_t count,
                           uint64_t *starts, struct error *error);

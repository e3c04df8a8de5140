/* One file of tokens, in any of the formats. */
#pragma once

#include "source/tokens/options.h"

/* What litdata's index says of a chunk. */
struct litdata_chunk {
    enum dtype dtype; /* 0 if the file is no such chunk */
    uint64_t documents, tokens;
};

struct token_file {
    struct source_file file;
    uint64_t offset, tokens; /* the first one's, in bytes, and how many */
    enum dtype dtype;
    bool swapped;

    bool stores_documents;
    uint64_t documents;

    struct litdata_chunk chunk;

    /* Megatron's alone. */
    struct source_file index;
    uint64_t sequences;
    bool groups_sequences;

    char *bin_path, *index_path; /* those that were not given */
};

/* 1 if it is MDS or Arrow instead. As a format's recognises(). */
int token_file_has_columns(const struct source_file *file, const uint8_t *head,
                           struct error *error);

/* Blocks. `token_file` starts zeroed but for its `chunk`, and borrows the name of `given`. Errors
 * name the file. */
int token_file_open(const struct source_file *given, const struct token_options *options,
                    enum track track, struct token_file *token_file, struct error *error);
void token_file_cleanup(struct token_file *token_file);

/* As a corpus's list_starts(), within the file, and not for the document after the last. */
int token_file_list_starts(const struct token_file *token_file, uint64_t first, uint64_t count,
                           uint64_t *starts, struct error *error);

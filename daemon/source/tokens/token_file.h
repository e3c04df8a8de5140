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

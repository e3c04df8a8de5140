/* The options of a token source. Strings are borrowed from the JSON. */
#pragma once

#include "source/source.h"

#define IGNORED_TARGET (-100)

/* Fingerprints include these values, so do not renumber them. */
enum token_layout {
    TOKENS_IN_WINDOWS,
    TOKENS_PACKED,
    TOKENS_PADDED,
};

enum token_output {
    OUTPUT_INPUTS,
    OUTPUT_TARGETS,
    OUTPUT_POSITIONS,
    OUTPUT_CU_SEQLENS,
    OUTPUT_LOSS_MASK,
    OUTPUT_ATTENTION_MASK,
    OUTPUTS,
};

extern const char *const token_output_names[OUTPUTS];

/* A track is a sequence of numbers: the tokens, or labels or a mask with one number per token. */
enum track {
    TRACK_TOKENS,
    TRACK_PARALLEL,
    TRACKS,
};

struct track_options {
    enum dtype dtype;   /* 0 if none was given */
    const char *column; /* NULL if none was given */
    size_t paths;
};

/* The token that starts or ends each document. */
struct mark {
    enum {
        MARK_NONE,
        MARK_ENDS,
        MARK_STARTS
    } kind;
    int64_t token;
};

struct token_options {
    uint32_t seq_len;
    uint32_t shift; /* 1 or 0 */
    enum token_layout layout;
    double max_truncated_share;
    bool allow_zero_tail;
    struct mark mark;
    int64_t pad_id;
    int64_t vocab_size; /* 0 if none was given */
    enum dtype output_dtype;
    enum token_output outputs[OUTPUTS];
    unsigned output_count;

    struct track_options tracks[TRACKS];
    unsigned track_count;
    bool has_labels, has_mask;
    bool targets_are_chosen; /* labels or mask was given, if only to name the tokens' own column */
    bool mask_marks_padding; /* the mask is a dataset's attention_mask */
};

int token_options_parse(json_t *json, size_t paths, struct token_options *options,
                        struct error *error);

bool token_options_want(const struct token_options *options, enum token_output output);

/* Whether the rows, or any of their outputs, depend on where documents start. */
bool token_options_use_documents(const struct token_options *options);

/* The largest number that a token or a label may be. */
static inline int64_t token_options_largest(const struct token_options *options)
{
    int64_t largest = options->output_dtype == DTYPE_INT32 ? INT32_MAX : INT64_MAX;
    return options->vocab_size ? MIN(largest, options->vocab_size - 1) : largest;
}

/* The name of the track's dtype option, for messages. */
static inline const char *dtype_option_of(enum track track)
{
    return track == TRACK_TOKENS ? "dtype" : "labels_dtype";
}

/* One row: its tokens, gathered in as many reads as it takes, and the outputs made of them. */
#pragma once

#include "source/tokens/layout.h"

struct rows {
    struct token_options options;
    struct corpus *corpus;
    struct layout layout;
};

struct row {
    uint32_t piece_count;
    uint32_t filled; /* positions with tokens; the rest is padding */
    /* Piece after piece, each with its extra token if targets are shifted. */
    int64_t *numbers[TRACKS];

    /* Progress, so that reading can resume after -EAGAIN. */
    enum track track;
    uint32_t piece;
    uint64_t done_in_piece, done_in_track;

    struct piece pieces[];
};

/* Fails as a source's get() does. The row lasts as long as the fetch. */
int row_gather(const struct rows *rows, uint64_t id, struct fetch *fetch,
               const struct row **gathered, struct error *error);

/* The value may point into the row. */
int row_output(const struct rows *rows, const struct row *row, enum token_output output,
               struct value *value, struct error *error);

enum dtype row_output_dtype(const struct token_options *options, enum token_output output);

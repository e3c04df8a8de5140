/* Which tokens each row has. It depends on the data and the options, and never on the seed. */
#pragma once

#include "source/tokens/documents.h"

/* Fills `places` positions of a row. It has one more token than that if targets are shifted. */
struct piece {
    uint64_t first;
    uint32_t places;
};

struct layout {
    uint32_t seq_len, shift;
    enum token_layout kind;
    /* For the windows layout: the first row and first token of each run. */
    uint64_t *first_rows, *first_tokens;
    size_t runs;
    struct bounds *documents; /* NULL if not needed, or if a row's own marks suffice */
    struct index *index;      /* NULL for windows */

    uint64_t rows;
    double padding_share, truncated_share;
};

/* Blocks. `layout` starts zeroed, and needs cleanup even on failure. It may have no rows. */
int layout_build(const struct selection *selection, const struct token_options *options,
                 struct layout *layout, struct error *error);
void layout_cleanup(struct layout *layout);

/* Returns the row's number of pieces, at least 1, and writes up to `room` of them. */
uint32_t layout_pieces(const struct layout *layout, uint64_t row, struct piece *pieces,
                       uint32_t room);

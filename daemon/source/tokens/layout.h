/* Which tokens each row has. It depends on the data and the options, and never on the seed. */
#pragma once

#include "source/tokens/documents.h"

/* Takes `places` of a row, and one more token than that if targets are shifted. */
struct piece {
    uint64_t first;
    uint32_t places;
};

struct layout {
    uint32_t seq_len, shift;
    enum token_layout kind;
    /* Of windows, for each run of tokens. */
    uint64_t *first_rows, *first_tokens;
    size_t runs;
    struct bounds *documents; /* NULL if none are needed, or a row's own marks will do */
    struct index *index;      /* NULL for windows */

    uint64_t rows;
    double padding_share, truncated_share;
};

/* Blocks. `layout` starts zeroed, and needs cleanup even on failure. It may have no rows. */
int layout_build(const struct selection *selection, const struct token_options *options,
                 struct layout *layout, struct error *error);
void layout_cleanup(struct layout *layout);

/* Gives the number of pieces, and writes the first `room` of them. There is one at least. */
uint32_t layout_pieces(const struct layout *layout, uint64_t row, struct piece *pieces,
                       uint32_t room);

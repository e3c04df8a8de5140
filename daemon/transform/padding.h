/* Readers for the arguments that steps which pad have in common. */
#pragma once

#include "transform/args.h"

struct margins {
    int64_t before, after;
};

/* Reads "padding". Each side must be at least `least`. */
int arg_margins(const json_t *step, int least, struct margins *x, struct margins *y,
                struct error *error);

/* Reads "fill", 0 by default, as the 8-bit levels that represent it in `state`. */
int arg_fill(const json_t *step, const struct chain_state *state, uint8_t *levels,
             struct error *error);

/* Reads "padding_mode" and "fill". The fill must match a level only if a pixel can get it. */
int arg_padding(const json_t *step, const struct chain_state *state, bool may_pad,
                struct padding *padding, struct error *error);

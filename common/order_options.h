/* The options that decide which sample is at a position. Saved states depend on these numbers. */
#pragma once

/* Each has a uint32: a hash, but the value itself for seq_len; 0 if the source lacks the option. */
enum order_option {
    OPTION_WEIGHTS,
    OPTION_EPOCH_SIZE,
    OPTION_SPLIT,
    OPTION_SEQ_LEN,
    OPTION_LAYOUT,
    OPTION_SHIFT,
    OPTION_COLUMN,
    OPTION_MARK,
    OPTION_DTYPE,
    OPTION_SHUFFLE_BLOCK, /* the value itself, if it is above 1 */
    ORDER_OPTIONS,
};

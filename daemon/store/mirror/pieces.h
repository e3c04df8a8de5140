/*
 * Copies of objects, which are made a piece at a time and in any order. A copy takes all its room
 * in the pack at once. A piece is fetched by whichever loader wants it first, and others wait for
 * it, unless it is overdue.
 */
#pragma once

#include "store/mirror/internal.h"

/* A request costs as much as this many more bytes, in time and in money. */
#define PIECE_SIZE MIB

/* Neighbouring pieces that the caller must fetch, and then pass to pieces_settle(). */
struct piece_claim {
    uint64_t name;
    uint64_t copy_offset; /* in the pack. It tells this copy from an earlier or later one. */
    uint64_t offset, length;
    uint64_t began_ns;
};

enum pieces_outcome {
    PIECES_CLAIMED,
    PIECES_UNCLAIMED, /* none is missing. The copy may be of another version or size. */
    PIECES_NOT_KEPT,  /* some are missing, and will stay so */
};

struct pieces_wanted {
    const struct read_request *range;
    bool may_fetch; /* false to use only what has come or is coming */
    bool awaits;    /* the pieces that others are fetching */
    uint64_t longest;
    bool awaits_overdue; /* since nothing but the copy will do */
};

/* Claims the range's first run of missing pieces. Blocks. */
enum pieces_outcome pieces_claim(struct mirror *mirror, struct pieces_wanted wanted,
                                 struct piece_claim *claim);

/* Keeps the claim's bytes, which are of the object `found`. For a fetch that failed, pass NULL. */
void pieces_settle(struct mirror *mirror, const struct piece_claim *claim,
                   const struct file_status *found, const uint8_t *bytes);

/* Whether the file's copy, whole or not, has the range. */
bool pieces_are_present(const struct mirrored_file *file, uint64_t offset, uint64_t length);

/* The store has this version now. Removes a copy of any other. */
void pieces_note_checked(struct mirror *mirror, const struct read_request *check);

/* The rows of ragged fields: in a slot's pool, or spilled into a file when that was full. */
#pragma once

#include "client/lib/slots.h"

/* A batch's own copy of its spilled rows. */
struct spill {
    uint8_t *bytes;
    size_t size;
};

/* Reads a ready slot's spilled rows into `spill`. Allocates nothing if there are none. */
int ragged_read_spill(const struct slots *slots, unsigned slot, uint32_t rows, struct spill *spill,
                      struct error *error);

/* Copies the extents and the pool's rows to the same places in `copy`. */
void ragged_copy_rows(const Wire__Layout *layout, const Wire__Field *field, uint32_t rows,
                      const uint8_t *memory, uint8_t *copy);

static inline const struct ring_extent *ragged_extents(const Wire__Field *field,
                                                       const uint8_t *memory)
{
    return (const struct ring_extent *)(memory + field->extents_offset);
}

#include "client/lib/ragged.h"

#include <string.h>

#include "common/dtype.h"
#include "common/io.h"
#include "common/util.h"

static uint64_t row_size(const Wire__Field *field, const struct ring_extent *extent)
{
    uint64_t size = dtype_size(field->dtype);
    for (size_t dim = 0; dim < field->n_shape; dim++)
        size *= (uint64_t)extent->shape[dim];
    return size;
}

static uint64_t spill_size(const Wire__Layout *layout, const uint8_t *memory, uint32_t rows)
{
    uint64_t end = 0;
    for (size_t i = 0; i < layout->n_fields; i++) {
        const Wire__Field *field = layout->fields[i];
        for (uint32_t row = 0; field->ragged && row < rows; row++) {
            const struct ring_extent *extent = &ragged_extents(field, memory)[row];
            if (extent->offset & RING_SPILLED)
                end = MAX(end, (extent->offset & ~RING_SPILLED) + row_size(field, extent));
        }
    }
    return end;
}

int ragged_read_spill(const struct slots *slots, unsigned slot, uint32_t rows, struct spill *spill,
                      struct error *error)
{
    uint64_t size = spill_size(slots->layout, slots_memory(slots, slot), rows);
    if (size == 0)
        return 0;
    AUTO_FREE uint8_t *bytes = malloc(size);
    if (!bytes)
        return fail_no_memory(error);
    if (pread_all(slots->spill_fd, bytes, size, slot * RING_SPILL_SPAN) < 0)
        return fail(error, EPROTO, "cannot read the rows that the daemon spilled");
    *spill = (struct spill){TAKE(bytes), size};
    return 0;
}

void ragged_copy_rows(const Wire__Layout *layout, const Wire__Field *field, uint32_t rows,
                      const uint8_t *memory, uint8_t *copy)
{
    const struct ring_extent *extents = ragged_extents(field, memory);
    memcpy(copy + field->extents_offset, extents, rows * sizeof(*extents));
    uint64_t room = layout->slot_size - field->offset;
    for (uint32_t row = 0; row < rows; row++) {
        uint64_t offset = extents[row].offset, size = row_size(field, &extents[row]);
        /* Skips spilled rows, and whatever a failed batch has left here. */
        if (offset <= room && size <= room - offset)
            memcpy(copy + field->offset + offset, memory + field->offset + offset, size);
    }
}

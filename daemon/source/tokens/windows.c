#include "source/tokens/windows.h"

#include "common/util.h"

bool windows_find_records(const struct rows *rows, uint64_t id, enum token_output output,
                          struct records *records)
{
    const struct token_options *options = &rows->options;
    const struct layout *layout = &rows->layout;
    if (layout->kind != TOKENS_IN_WINDOWS || options->track_count > 1 ||
        (output != OUTPUT_INPUTS && output != OUTPUT_TARGETS) || !rows->corpus->kind->find_flat)
        return false;
    struct piece piece;
    struct flat_tokens flat;
    layout_pieces(layout, id, &piece, 1);
    uint64_t step = layout->seq_len, length = step + layout->shift;
    if (!rows->corpus->kind->find_flat(rows->corpus, piece.first, &flat) || flat.after < length)
        return false;

    /* The neighbouring windows that are in the same file, and in the same run of the layout. */
    size_t run = last_at_most(layout->first_rows, layout->runs, id);
    uint64_t end = run + 1 < layout->runs ? layout->first_rows[run + 1] : layout->rows;
    uint64_t earlier = MIN(id - layout->first_rows[run], flat.before / step);
    uint64_t later = MIN(end - id - 1, (flat.after - length) / step);
    size_t width = dtype_size(flat.dtype);
    *records = (struct records){
        .first_id = id - earlier,
        .count = earlier + 1 + later,
        .file = flat.file,
        .offset = flat.offset - earlier * step * width,
        .stride = step * width,
        .size = length * width,
        .dtype = flat.dtype,
        .ndim = 1,
        .shape = {layout->seq_len},
        .skipped = output == OUTPUT_TARGETS ? layout->shift * width : 0,
        .is_bounded = true,
        .largest = token_options_largest(options),
    };
    return true;
}

/*
 * A progressive JPEG can only be decoded whole. So the first read stores a lossless baseline copy
 * in the disk cache, with a seek table, and later reads decode only the crop's part of that copy.
 */
#pragma once

#include "field/picture.h"
#include "field/seek_hint.h"

/* Sets the hint's `copy`, and its table if it has one. False if the record is not of a copy. */
bool baseline_copy_take_record(struct seek_hint *hint);

/* Notes the bytes of the copy that the crops need, and sets the excerpt of the original. */
void baseline_copy_plan(struct seek_hint *hint, struct byte_span span);

/*
 * Reads the planned bytes into `copy`. Blocks. Returns 0, -ENOMEM, or -ESTALE if the copy is gone
 * or the original has changed. The decoder checks the bytes against the table.
 */
int baseline_copy_read(struct seek_store *copies, const struct field_input *original,
                       struct value *copy, struct error *error);

/* Makes `copy` from the open picture, if that is possible and it could be kept. */
bool baseline_copy_make(const struct field *field, struct seek_store *copies,
                        const struct picture *picture, struct field_worker *worker,
                        const struct field_input *original, struct value *copy);

/* Stores a new copy and the table that decoding it gave, which may be NULL. */
void baseline_copy_keep(const struct field *field, struct seek_store *copies,
                        const struct field_input *original, const struct value *copy,
                        const struct seek_table *table);

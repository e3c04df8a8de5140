/* Supplies stored JPEG seek tables to an Image field's reads and decoder, and stores new ones. */
#pragma once

#include "engine/field.h"

/* What is known of one sample's image before it is read. Starts zeroed. */
struct seek_hint {
    uint64_t id;
    bool was_looked_up;
    struct seek_record *record;
    const struct seek_table *table; /* NULL if there is none */
    struct excerpt excerpt;         /* what this epoch's crops need of the file */
};

/* Before any dataset opens. */
void seek_hints_switch_off(void);

/* Opens the field's seek store, if it is an Image field and the cache folder is local. */
int seek_hints_enable(struct field *field, struct source *source, const char *cache_dir,
                      struct error *error);

/* Looks the sample's table up. Returns false only if that would block and `may_block` is off. */
bool seek_hint_look_up(struct seek_hint *hint, const struct field *field, uint64_t id,
                       struct draw_key key, bool may_block);

/* Whether the value is from the bytes that the table was made from. */
bool seek_hint_fits(const struct seek_hint *hint, const struct value *value);

/* Leaves the hint without a table. */
void seek_hint_drop(struct seek_hint *hint);

/* Stores a table that the decoder made from the whole of `value`, if it is worth keeping. */
void seek_hint_keep(const struct seek_hint *hint, const struct field *field,
                    const struct value *value, const struct seek_table *table);

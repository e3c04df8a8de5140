/* Finds the stored seek table of a JPEG or audio file before it is read, and stores new tables. */
#pragma once

#include "cache/disk/disk_cache.h"
#include "field/field.h"

/* What is known of one sample's file before it is read. Starts zeroed. */
struct seek_hint {
    uint64_t id;
    bool was_looked_up;
    struct seek_record *record; /* NULL if there is no table */
    struct excerpt excerpt;     /* what this epoch's crops need of the file */

    /* The field's type sets one of these, which point into the record. */
    const struct seek_table *table;
    const struct audio_table *audio_table;

    /* If `copy` is set, the table is that of a baseline copy, or NULL for a file that has none. */
    const struct copy_record *copy;
    struct byte_span copy_span; /* what the crops need of the copy */
};

/* Opens a store for the field. `format` identifies the kind and the version of its tables. */
int seek_hints_open_store(const struct field *field, struct disk_cache *cache, enum cache_kind kind,
                          uint64_t format, struct seek_store **store, struct error *error);

/*
 * Finds the sample's table, if the field keeps any, and the bytes that its crops need. Returns
 * false only if that would block and `may_block` is off.
 */
bool seek_hint_look_up(struct seek_hint *hint, const struct field *field, uint64_t id,
                       struct draw_key key, bool may_block);

/* Whether the value is from the bytes that the table was made from. */
bool seek_hint_fits(const struct seek_hint *hint, const struct value *value);

/* Leaves the hint without a table. */
void seek_hint_drop(struct seek_hint *hint);

/* Stores a table as record `id`, if it is worth keeping. `origin` identifies the file's bytes. */
void seek_table_keep(struct seek_store *store, uint64_t id, uint64_t origin,
                     const struct seek_table *table);

/* Whether seek_hint_keep() would try to store anything. */
bool seek_hint_can_keep(const struct seek_store *store, const struct field_input *input);

/* Stores what was made from the whole of the input's value. `store` may be NULL. */
void seek_hint_keep(struct seek_store *store, const struct field_input *input, const void *table,
                    size_t size);

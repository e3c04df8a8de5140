/* Finds the stored seek table of a JPEG before it is read, and stores new tables. */
#pragma once

#include "decode/decode.h"
#include "source/source.h"

struct seek_store;

/* What is known of one sample's image before it is read. Starts zeroed. */
struct seek_hint {
    uint64_t id;
    bool was_looked_up;
    struct seek_record *record;
    const struct seek_table *table; /* NULL if there is none */
    struct excerpt excerpt;         /* what this epoch's crops need of the file */
};

/* Opens the store for the images under `field_key`. Leaves `*store` NULL if none can be kept. */
int seek_hints_open_store(struct source *source, const char *field_key,
                          struct disk_cache *disk_cache, struct seek_store **store,
                          struct error *error);

/* Sets the table of the hint's sample, if there is one. False if that would block and may not. */
bool seek_hint_look_up(struct seek_hint *hint, struct seek_store *store, bool may_block);

/* Whether the value is from the bytes that the table was made from. */
bool seek_hint_fits(const struct seek_hint *hint, const struct value *value);

/* Leaves the hint without a table. */
void seek_hint_drop(struct seek_hint *hint);

/* Stores a table as record `id`, if it is worth keeping. `origin` identifies the file's bytes. */
void seek_table_keep(struct seek_store *store, uint64_t id, uint64_t origin,
                     const struct seek_table *table);

/* Stores a table that the decoder made from the whole of `value`, if it is worth keeping. */
void seek_hint_keep(const struct seek_hint *hint, struct seek_store *store,
                    const struct value *value, const struct seek_table *table);

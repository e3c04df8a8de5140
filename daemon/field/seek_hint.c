#include "field/seek_hint.h"

#include <assert.h>
#include <xxhash.h>

#include "base/log.h"
#include "cache/disk/seek_store.h"
#include "common/util.h"

static_assert(SEEK_STORE_OVERHEAD <= SEEK_TABLE_KEEPING_BYTES, "tables keep to their share");

int seek_hints_open_store(const struct field *field, struct disk_cache *cache, enum cache_kind kind,
                          uint64_t format, struct seek_store **store, struct error *error)
{
    /* Not keyed by the fingerprint, so that replacing one file keeps the other files' tables. */
    const struct source *source = field->source;
    const uint64_t words[] = {source->samples, source->place_hash};
    uint64_t key = hash_text(field->key, hash_numbers(words, ARRAY_SIZE(words), format));
    return seek_store_open(cache, kind, key, source->samples, store, error);
}

bool seek_hint_look_up(struct seek_hint *hint, const struct field *field, uint64_t id,
                       struct draw_key key, bool may_block)
{
    hint->id = id;
    if (hint->was_looked_up || !field->seek_store)
        return true;
    int found = seek_store_get(field->seek_store, id, may_block, &hint->record);
    if (found < 0)
        return false;
    hint->was_looked_up = true;
    if (!found || !field->type->plan_excerpt(field, hint, key))
        seek_hint_drop(hint);
    return true;
}

/* Identifies a value's bytes. A decompressed value has no file position, so hash it. */
static uint64_t origin_of(const struct value *value)
{
    return value->origin ?: XXH3_64bits(value->bytes, value->size);
}

bool seek_hint_fits(const struct seek_hint *hint, const struct value *value)
{
    return !value->dtype && hint->record->origin == origin_of(value);
}

void seek_hint_drop(struct seek_hint *hint)
{
    free(hint->record);
    *hint = (struct seek_hint){.id = hint->id, .was_looked_up = true};
}

static void put(struct seek_store *store, uint64_t id, uint64_t origin, const void *table,
                size_t size)
{
    struct error error;
    if (seek_store_put(store, id, origin, table, size, &error) < 0)
        log_fault(BLAME_SYSTEM, "new %s are not kept for now, so later epochs will be slower: %s",
                  seek_store_contents(store), error.text);
}

void seek_table_keep(struct seek_store *store, uint64_t id, uint64_t origin,
                     const struct seek_table *table)
{
    if (seek_table_is_worth_keeping(table))
        put(store, id, origin, table, seek_table_size(table));
}

bool seek_hint_can_keep(const struct seek_store *store, const struct field_input *input)
{
    return input->hint && store && !seek_store_is_paused(store);
}

void seek_hint_keep(struct seek_store *store, const struct field_input *input, const void *table,
                    size_t size)
{
    if (seek_hint_can_keep(store, input))
        put(store, input->hint->id, origin_of(input->value), table, size);
}

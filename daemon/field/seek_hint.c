#include "field/seek_hint.h"

#include <assert.h>
#include <xxhash.h>

#include "base/log.h"
#include "cache/disk/seek_store.h"
#include "common/text.h"
#include "common/util.h"

static_assert(SEEK_STORE_OVERHEAD <= SEEK_TABLE_KEEPING_BYTES, "tables keep to their share");

static int warn_of_remote_cache(struct source *source, const char *cache_dir, struct error *error)
{
    char *warning = text_format(
        "the cache folder %s is not on a local disk, so it keeps no seek tables, which make later "
        "epochs of JPEGs nearly twice as fast: set FEEDD_CACHE_DIR, or the daemon's cache_dir",
        cache_dir);
    struct strings *warnings = &source->warnings;
    if (warning && warnings->count > 0 &&
        strcmp(warnings->items[warnings->count - 1], warning) == 0) {
        free(warning); /* another field has already warned */
        return 0;
    }
    return strings_add(warnings, warning) < 0 ? fail_no_memory(error) : 0;
}

int seek_hints_open_store(struct source *source, const char *field_key,
                          struct disk_cache *disk_cache, struct seek_store **store,
                          struct error *error)
{
    if (!disk_cache || !decoder_has_seek_tables())
        return 0;
    const char *cache_dir = disk_cache_dir(disk_cache);
    if (!seek_store_suits(cache_dir))
        return warn_of_remote_cache(source, cache_dir, error);
    /* Not keyed by the fingerprint, so that replacing one file keeps the other files' tables. */
    const uint64_t words[] = {source->samples, source->place_hash};
    uint64_t key = hash_text(field_key, hash_numbers(words, ARRAY_SIZE(words), SEEK_TABLE_VERSION));
    return seek_store_open(disk_cache, key, source->samples, store, error);
}

bool seek_hint_look_up(struct seek_hint *hint, struct seek_store *store, bool may_block)
{
    int found = seek_store_get(store, hint->id, may_block, &hint->record);
    if (found < 0)
        return false;
    hint->was_looked_up = true;
    hint->table = found ? seek_table_from(hint->record->table, hint->record->table_size) : NULL;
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

void seek_table_keep(struct seek_store *store, uint64_t id, uint64_t origin,
                     const struct seek_table *table)
{
    struct error error;
    if (seek_table_is_worth_keeping(table) &&
        seek_store_put(store, id, origin, table, seek_table_size(table), &error) < 0)
        log_fault(BLAME_SYSTEM,
                  "new JPEG seek tables are not kept for now, so later epochs will be slower: %s",
                  error.text);
}

void seek_hint_keep(const struct seek_hint *hint, struct seek_store *store,
                    const struct value *value, const struct seek_table *table)
{
    seek_table_keep(store, hint->id, origin_of(value), table);
}

#include "engine/seek_hint.h"

#include <assert.h>
#include <xxhash.h>

#include "common/text.h"
#include "engine/picture.h"
#include "log.h"
#include "source/room.h"
#include "source/seek_store.h"

static_assert(SEEK_STORE_OVERHEAD <= SEEK_TABLE_KEEPING_BYTES, "tables keep to their share");

static bool is_switched_off;

void seek_hints_switch_off(void)
{
    is_switched_off = true;
}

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

int seek_hints_enable(struct field *field, struct source *source, const char *cache_dir,
                      struct error *error)
{
    if (field->type != &image_field || field->first_view || !cache_dir || is_switched_off ||
        !decoder_has_seek_tables())
        return 0;
    if (!seek_store_suits(cache_dir))
        return warn_of_remote_cache(source, cache_dir, error);
    /* Not keyed by the fingerprint, so that replacing one file keeps the other files' tables. */
    const uint64_t words[] = {source->samples, source->place_hash};
    uint64_t key =
        hash_text(field->key, hash_numbers(words, ARRAY_SIZE(words), SEEK_TABLE_VERSION));
    return seek_store_open(disk_cache_at(cache_dir), key, source->samples, &field->seek_store,
                           error);
}

static bool plan_excerpt(struct seek_hint *hint, const struct field *field, struct draw_key key)
{
    bool is_turned = picture_is_turned(field, hint->id);
    struct image_size size = seek_table_image_size(hint->table, is_turned);
    struct image_rect crop = {0}, own;
    for (const struct field *view = field; view; view = view->next_view) {
        if (!transform_crop(view->transform, key, size, &own))
            return false;
        crop = view == field ? own : rect_around(crop, own);
    }
    struct byte_span span = seek_table_span(hint->table, is_turned, crop);
    hint->excerpt = (struct excerpt){seek_table_file_size(hint->table), span.offset, span.size};
    return true;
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
    hint->table = found ? seek_table_from(hint->record->table, hint->record->table_size) : NULL;
    if (!hint->table || !plan_excerpt(hint, field, key))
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

void seek_hint_keep(const struct seek_hint *hint, const struct field *field,
                    const struct value *value, const struct seek_table *table)
{
    struct error error;
    if (field->seek_store && seek_table_is_worth_keeping(table) &&
        seek_store_put(field->seek_store, hint->id, origin_of(value), table, seek_table_size(table),
                       &error) < 0)
        log_fault(BLAME_SYSTEM,
                  "new JPEG seek tables are not kept for now, so later epochs will be slower: %s",
                  error.text);
}

#include "engine/cache_listing.h"

#include <inttypes.h>

#include "cache/memory/memory_caches.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "store/mirror/pack.h"

#define ID_SIZE 17

struct cache_listing {
    const Wire__CacheQuery *query;
    Wire__Caches caches;
    size_t capacity;
};

static void cache_listing_cleanup(struct cache_listing *listing)
{
    for (size_t i = 0; i < listing->caches.n_caches; i++)
        wire__cache__free_unpacked(listing->caches.caches[i], NULL);
    free(listing->caches.caches);
}

static char *id_of(uint64_t key, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%016" PRIx64, key);
    return id;
}

static bool is_dropped(void *context, uint64_t key)
{
    const struct cache_listing *listing = context;
    char id[ID_SIZE];
    bool drops = listing->query->drop_all;
    for (size_t i = 0; i < listing->query->n_drop; i++)
        drops |= strcmp(listing->query->drop[i], id_of(key, id)) == 0;
    return drops;
}

static int add_cache(void *context, const struct memory_cache_summary *listed, struct error *error)
{
    struct cache_listing *listing = context;
    char id[ID_SIZE], source[2 * PACK_SOURCE_SIZE];
    Wire__Cache cache = WIRE__CACHE__INIT;
    cache.id = id_of(listed->key, id);
    cache.kind = (char *)listed->kind;
    cache.source = text_escape(source, sizeof(source), listed->source);
    cache.bytes = listed->bytes;
    cache.entries = listed->entries;
    cache.in_use = listed->in_use;
    cache.dropped = listed->dropped;
    Wire__Caches *all = &listing->caches;
    if (array_reserve(&all->caches, &listing->capacity, all->n_caches + 1, sizeof(void *)) < 0 ||
        !(all->caches[all->n_caches] = wire_copy(&cache.base)))
        return fail_no_memory(error);
    all->n_caches++;
    return 0;
}

static int add_disk_entry(void *listing, const struct scanned_entry *entry, struct error *error)
{
    struct memory_cache_summary listed = {
        entry->key, entry->kind_name, entry->source,     entry->size,
        1,          entry->is_held,   entry->was_removed};
    struct pack_summary summary;
    if (entry->kind == CACHE_STAGED) {
        pack_summarise(entry->fd, &summary);
        listed.source = summary.source;
        listed.entries = summary.files;
    }
    return add_cache(listing, &listed, error);
}

int caches_answer(const Wire__CacheQuery *query, struct disk_cache *disk_cache,
                  Wire__Caches **answer, struct error *error)
{
    AUTO(cache_listing) struct cache_listing listing = {query, WIRE__CACHES__INIT, 0};
    struct cache_scan scan = {is_dropped, add_disk_entry, .context = &listing};
    struct memory_cache_visitor visitor = {is_dropped, add_cache, &listing};
    if (memory_caches_visit(&visitor, error) < 0 ||
        (disk_cache && cache_scan(disk_cache, &scan, error) < 0))
        return error->code;
    listing.caches.memory_budget = memory_caches_budget();
    listing.caches.disk_budget = scan.quota;
    return (*answer = wire_copy(&listing.caches.base)) ? 0 : fail_no_memory(error);
}

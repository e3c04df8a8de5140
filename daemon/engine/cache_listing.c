#include "engine/cache_listing.h"

#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"
#include "engine/memory_caches.h"
#include "source/room.h"
#include "source/stage_pack.h"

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

bool cache_listing_drops(const struct cache_listing *listing, uint64_t key)
{
    char id[ID_SIZE];
    bool drops = listing->query->drop_all;
    for (size_t i = 0; i < listing->query->n_drop; i++)
        drops |= strcmp(listing->query->drop[i], id_of(key, id)) == 0;
    return drops;
}

int cache_listing_add(struct cache_listing *listing, const struct listed_cache *listed,
                      struct error *error)
{
    char id[ID_SIZE], source[2 * CACHE_SOURCE_SIZE];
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

static bool drops_file(void *listing, uint64_t key)
{
    return cache_listing_drops(listing, key);
}

static int list_memory(void *listing, const struct memory_cache_summary *cache, struct error *error)
{
    struct listed_cache listed = {cache->key,     cache->kind,   cache->source, cache->bytes,
                                  cache->entries, cache->in_use, cache->dropped};
    return cache_listing_add(listing, &listed, error);
}

static int list_file(void *listing, const struct surveyed_entry *entry, struct error *error)
{
    struct listed_cache listed = {entry->key, entry->kind_name, entry->source,     entry->size,
                                  1,          entry->is_held,   entry->was_removed};
    struct pack_summary summary;
    if (entry->kind == CACHE_STAGED) {
        pack_summarise(entry->fd, &summary);
        listed.source = summary.source;
        listed.entries = summary.files;
    }
    return cache_listing_add(listing, &listed, error);
}

int caches_answer(const Wire__CacheQuery *query, const char *cache_dir, Wire__Caches **answer,
                  struct error *error)
{
    AUTO(cache_listing) struct cache_listing listing = {query, WIRE__CACHES__INIT, 0};
    struct cache_survey survey = {drops_file, list_file, .context = &listing};
    struct memory_cache_visitor visitor = {drops_file, list_memory, &listing};
    if (memory_caches_visit(&visitor, error) < 0 ||
        (cache_dir && cache_survey(disk_cache_at(cache_dir), &survey, error) < 0))
        return error->code;
    listing.caches.memory_budget = memory_caches_budget();
    listing.caches.disk_budget = survey.quota;
    return (*answer = wire_copy(&listing.caches.base)) ? 0 : fail_no_memory(error);
}

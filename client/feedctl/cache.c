/* feedctl cache. It connects as a trainer does, and so sees its own tenant's caches. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/feedctl/dataset.h"
#include "client/lib/internal.h"
#include "common/util.h"

#define TIMEOUT_SECONDS 120

static int ask(Wire__CacheQuery *query, Wire__Message **reply, struct error *error)
{
    struct daemon_request request = {WIRE_MESSAGE(CACHE_QUERY, cache_query, query),
                                     WIRE__MESSAGE__BODY_CACHES,
                                     .timeout_seconds = TIMEOUT_SECONDS};
    return client_ask_engine(&request, reply, error);
}

static bool is_in_memory(const Wire__Cache *cache)
{
    return strcmp(cache->kind, "encoded") == 0 || strcmp(cache->kind, "decoded") == 0 ||
           strcmp(cache->kind, "unpacked") == 0;
}

static json_t *caches_json(const Wire__Caches *all)
{
    json_t *list = json_array();
    for (size_t i = 0; i < all->n_caches; i++) {
        const Wire__Cache *cache = all->caches[i];
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:b, s:b}", "id",
                                              cache->id, "kind", cache->kind, "place",
                                              is_in_memory(cache) ? "memory" : "disk", "source",
                                              cache->source, "bytes", (json_int_t)cache->bytes,
                                              "entries", (json_int_t)cache->entries, "in_use",
                                              cache->in_use, "dropped", cache->dropped));
    }
    return json_pack("{s:I, s:I, s:o}", "memory_budget", (json_int_t)all->memory_budget,
                     "disk_budget", (json_int_t)all->disk_budget, "caches", list);
}

static void print_caches(const Wire__Caches *all)
{
    uint64_t memory = 0, disk = 0;
    if (all->n_caches > 0)
        printf("%-16s  %-9s  %10s  %9s  %-7s  %s\n", "ID", "KIND", "MIB", "ENTRIES", "STATE",
               "SOURCE");
    for (size_t i = 0; i < all->n_caches; i++) {
        const Wire__Cache *cache = all->caches[i];
        *(is_in_memory(cache) ? &memory : &disk) += cache->dropped ? 0 : cache->bytes;
        printf("%-16s  %-9s  %10.1f  %9" PRIu64 "  %-7s  %s\n", cache->id, cache->kind,
               (double)cache->bytes / MIB, cache->entries,
               cache->dropped  ? "dropped"
               : cache->in_use ? "in use"
                               : "idle",
               cache->source);
    }
    printf("memory: %.1f of %.1f GiB; disk: %.1f of %.1f GiB\n", (double)memory / GIB,
           (double)all->memory_budget / GIB, (double)disk / GIB, (double)all->disk_budget / GIB);
}

static int check_dropped(const Wire__CacheQuery *query, const Wire__Caches *all)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < query->n_drop; i++) {
        const Wire__Cache *named = NULL;
        for (size_t j = 0; j < all->n_caches; j++)
            named = strcmp(all->caches[j]->id, query->drop[i]) == 0 ? all->caches[j] : named;
        if (!named || !named->dropped)
            status = complain(named ? "close the loaders that use " : "there is no cache ",
                              query->drop[i], EXIT_FAILURE);
    }
    return status;
}

static int show_caches(Wire__CacheQuery *query, bool as_json)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    struct error error;
    if (ask(query, &reply, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    if (!as_json)
        print_caches(reply->caches);
    else if (print_json(caches_json(reply->caches)) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    return check_dropped(query, reply->caches);
}

static int warm(const struct command *command)
{
    struct feedd_options options = dataset_options(command);
    options.sources = command->paths + 1;
    options.source_options = command->source_options;
    struct error error;
    if (client_warm(&options, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    return EXIT_SUCCESS;
}

int cache(const struct command *command)
{
    const char *action = command->paths[0] ?: "list";
    Wire__CacheQuery query = WIRE__CACHE_QUERY__INIT;
    size_t count = 0;
    while (command->paths[0] && command->paths[1 + count])
        count++;
    bool warms = strcmp(action, "warm") == 0 && count > 0 && !command->all;
    bool drops = strcmp(action, "drop") == 0 && (count > 0) != command->all;
    bool lists = strcmp(action, "list") == 0 && count == 0 && !command->all;
    if (!warms && (command->source_options || (!drops && !lists)))
        return complain("cache takes list, warm PATH..., drop ID... or drop --all", "", EXIT_USAGE);
    for (size_t i = 1; drops && i <= count; i++) {
        const char *id = command->paths[i];
        if (id[strspn(id, "0123456789abcdef")])
            return complain("drop takes the ids that `feedctl cache` lists, not ", id, EXIT_USAGE);
    }
    if (warms && warm(command) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    query.drop_all = command->all;
    query.n_drop = drops ? count : 0;
    query.drop = (char **)command->paths + 1;
    return show_caches(&query, command->as_json);
}

#include "engine/opener.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>

#include "cache/disk/disk_cache.h"
#include "cache/memory/memory_caches.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "engine/pipeline_open.h"
#include "proto/channel.h"
#include "store/mirror/pack.h"

#define MAX_ABANDONED 128

#define ID_SIZE 17

/* Openers whose owner has gone, and whose thread has not. */
static atomic_uint abandoned_count;

struct opener {
    bool is_abandoned;
    atomic_uint references; /* the owner's and the thread's */
    Wire__Message *request;
    int root_fd, done_fd;
    struct pipeline_settings settings;
    struct source_progress progress;
    struct activity_log *activity_log;
    struct fetcher *fetcher;

    _Atomic int result; /* publishes the rest */
    struct pipeline *pipeline;
    Wire__Caches *caches;
    struct error error;
};

static void opener_release(struct opener *opener)
{
    if (atomic_fetch_sub(&opener->references, 1) > 1)
        return;
    if (opener->is_abandoned)
        atomic_fetch_sub(&abandoned_count, 1);
    if (opener->request)
        wire__message__free_unpacked(opener->request, NULL);
    if (opener->caches)
        wire__caches__free_unpacked(opener->caches, NULL);
    pipeline_free(opener->pipeline);
    activity_log_free(opener->activity_log);
    fetcher_release(opener->fetcher);
    close_fd(&opener->root_fd);
    close_fd(&opener->done_fd);
    free(opener);
}

static int open_pipeline(struct opener *opener, const Wire__Open *request)
{
    activity_log_follow_thread(opener->activity_log);
    int result =
        pipeline_open(request, take_fd(&opener->root_fd), opener->fetcher, &opener->settings,
                      &opener->progress, &opener->pipeline, &opener->error);
    activity_log_follow_thread(NULL);
    if (result == 0 && opener->settings.disk_cache)
        cache_trim(opener->settings.disk_cache);
    if (result == 0)
        opener->pipeline->activity_log = TAKE(opener->activity_log);
    return result;
}

/* Answers a CacheQuery, for `feedctl cache`. */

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

/* Drops what the query names, and lists the caches in memory and on disk. Blocks. */
static int caches_answer(const Wire__CacheQuery *query, const struct pipeline_settings *settings,
                         Wire__Caches **answer, struct error *error)
{
    AUTO(cache_listing) struct cache_listing listing = {query, WIRE__CACHES__INIT, 0};
    struct cache_scan scan = {is_dropped, add_disk_entry, .context = &listing};
    struct memory_cache_visitor visitor = {is_dropped, add_cache, &listing};
    if (memory_caches_visit(settings->memory_caches, &visitor, error) < 0 ||
        (settings->disk_cache && cache_scan(settings->disk_cache, &scan, error) < 0))
        return error->code;
    listing.caches.memory_budget = memory_caches_budget(settings->memory_caches);
    listing.caches.disk_budget = scan.quota;
    return (*answer = wire_copy(&listing.caches.base)) ? 0 : fail_no_memory(error);
}

static void *serve_request(void *argument)
{
    struct opener *opener = argument;
    pthread_setname_np(pthread_self(), "feedd-open");
    const Wire__Message *request = opener->request;
    int result = request->body_case == WIRE__MESSAGE__BODY_OPEN
                     ? open_pipeline(opener, request->open)
                     : caches_answer(request->cache_query, &opener->settings, &opener->caches,
                                     &opener->error);
    atomic_store(&opener->result, result);
    eventfd_write(opener->done_fd, 1);
    opener_release(opener);
    return NULL;
}

static int start_thread(struct opener *opener, struct error *error)
{
    opener->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (opener->done_fd < 0)
        return fail(error, errno, "cannot create an eventfd: %m");
    pthread_t thread;
    atomic_store(&opener->references, 2);
    int errnum = pthread_create(&thread, NULL, serve_request, opener);
    if (errnum) {
        atomic_store(&opener->references, 1);
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    pthread_detach(thread);
    return 0;
}

int opener_start(const Wire__Message *request, int root_fd, struct activity_log *activity_log,
                 struct fetcher *fetcher, const struct pipeline_settings *settings,
                 struct opener **started, struct error *error)
{
    AUTO_CLOSE int owned_fd = root_fd;
    if (atomic_load(&abandoned_count) >= MAX_ABANDONED) {
        activity_log_free(activity_log);
        return fail(error, EBUSY,
                    "%d earlier loaders of yours are still stuck opening their datasets: look for "
                    "a mount that hangs",
                    MAX_ABANDONED);
    }
    struct opener *opener = malloc(sizeof(*opener));
    if (!opener) {
        activity_log_free(activity_log);
        return fail_no_memory(error);
    }
    *opener = (struct opener){
        .references = 1,
        .request = wire_copy(&request->base),
        .root_fd = take_fd(&owned_fd),
        .done_fd = -1,
        .settings = *settings,
        .activity_log = activity_log,
        .fetcher = fetcher_retain(fetcher),
    };
    int result = opener->request ? start_thread(opener, error) : fail_no_memory(error);
    if (result < 0)
        opener_release(opener);
    else
        *started = opener;
    return result;
}

void opener_free(struct opener *opener)
{
    if (!opener)
        return;
    atomic_store(&opener->progress.cancelled, true);
    opener->is_abandoned = true;
    atomic_fetch_add(&abandoned_count, 1);
    opener_release(opener);
}

int opener_fd(const struct opener *opener)
{
    return opener->done_fd;
}

void opener_describe_progress(const struct opener *opener, Wire__Progress *message)
{
    const struct byte_progress *bytes = &opener->progress.bytes;
    const char *activity = bytes->activity;
    message->files = opener->progress.files;
    if (!activity)
        return;
    uint64_t done = bytes->done;
    message->activity = (char *)activity;
    message->total_bytes = bytes->total;
    message->done_bytes = MIN(done, message->total_bytes);
}

int opener_finish(struct opener *opener, struct pipeline **pipeline, Wire__Caches **caches,
                  struct error *error)
{
    int result = atomic_load(&opener->result);
    if (result < 0)
        *error = opener->error;
    *pipeline = TAKE(opener->pipeline);
    *caches = TAKE(opener->caches);
    return result;
}

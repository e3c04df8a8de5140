#include "store/router.h"

#include "store/remote/scans.h"

struct router {
    struct store store;
    struct store *files, *objects;
    atomic_bool has_refused_url;
    struct scans scans;
};

static struct router *router_of(struct store *store)
{
    return CONTAINER_OF(store, struct router, store);
}

/* NULL for a URL that has no store. */
static struct store *store_for(struct store *store, const char *path)
{
    return is_url(path) ? router_of(store)->objects : router_of(store)->files;
}

static int refuse_url(struct store *store, struct error *error)
{
    router_of(store)->has_refused_url = true;
    fail(error, ENOLINK, "the dataset names URLs, and its client has started no fetcher");
    return store_note_failure(error);
}

static int router_stat(struct store *store, const char *path, struct file_status *status)
{
    struct store *lower = store_for(store, path);
    return lower ? lower->ops->stat(lower, path, status) : refuse_url(store, &(struct error){0});
}

static int router_list(struct store *store, const char *path, struct store_listing *listing)
{
    struct store *lower = store_for(store, path);
    return lower ? lower->ops->list(lower, path, listing) : refuse_url(store, &(struct error){0});
}

static int router_read(struct store *store, struct read_request *request)
{
    struct store *lower = store_for(store, request->path);
    if (!lower)
        return refuse_url(store, request->error);
    if (request->keeps_open && lower == router_of(store)->objects)
        return scans_read(&router_of(store)->scans, lower, request);
    return lower->ops->read(lower, request);
}

static void router_prepare(struct store *store, struct read_request *request)
{
    struct store *lower = store_for(store, request->path);
    if (lower)
        lower->ops->prepare(lower, request);
}

static bool router_finish(struct store *store, struct read_request *request)
{
    struct store *lower = store_for(store, request->path);
    return lower && lower->ops->finish && lower->ops->finish(lower, request);
}

static int64_t router_prefetch(struct store *store, const struct read_request *request)
{
    struct store *lower = store_for(store, request->path);
    return lower && lower->ops->prefetch ? lower->ops->prefetch(lower, request) : -ENOSPC;
}

static void router_free(struct store *store)
{
    struct router *router = router_of(store);
    scans_cleanup(&router->scans);
    store_free(router->files);
    store_free(router->objects);
    free(router);
}

static const struct store_ops router_ops = {
    .stat = router_stat,
    .list = router_list,
    .read = router_read,
    .prepare = router_prepare,
    .finish = router_finish,
    .prefetch = router_prefetch,
    .free = router_free,
};

struct store *router_new(struct store *files)
{
    struct router *router = files ? malloc(sizeof(*router)) : NULL;
    if (!router) {
        store_free(files);
        return NULL;
    }
    *router = (struct router){{&router_ops, .references = 1}, files, .scans = SCANS_INIT};
    return &router->store;
}

struct store *router_files(struct store *store)
{
    return router_of(store)->files;
}

static void replace(struct store *store, struct store **place, struct store *lower)
{
    store_free(*place);
    *place = lower;
    store->makes_local_copies |= lower->makes_local_copies;
}

void router_set_files(struct store *store, struct store *files)
{
    replace(store, &router_of(store)->files, files);
}

void router_set_objects(struct store *store, struct store *objects)
{
    replace(store, &router_of(store)->objects, objects);
}

int router_check(struct store *store, struct error *error)
{
    return router_of(store)->has_refused_url ? refuse_url(store, error) : 0;
}

void router_end_opening(struct store *store)
{
    scans_cleanup(&router_of(store)->scans);
}

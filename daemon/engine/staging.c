#include "engine/staging.h"

#include "base/log.h"
#include "base/parallel.h"
#include "engine/workers/sample.h"
#include "source/parts.h"
#include "store/mirror/objects.h"
#include "store/mirror/pack.h"
#include "store/router.h"

/* Samples of each source that are looked at to tell where its files are. */
#define PROBES 16

#define WARMING_TASKS 256

/* Progress is reported after each such part of an object. */
#define WARMING_STEP (32 * MIB)

typedef int (*file_visitor)(void *context, const struct source_file *file, struct error *error);

/* Visits the non-local files that the sample's first reads, or the reads they lead to, would touch.
 */
static int visit_files(const struct source *source, uint64_t id, file_visitor visit, void *context,
                       struct error *error)
{
    AUTO(fetch) struct fetch fetch = {0};
    for (size_t i = 0; i < source->column_count && fetch.wanted_count < FETCH_MAX_WANTED; i++) {
        AUTO(value) struct value value = {0};
        if (!source->columns[i].refusal)
            source->format->get(source, id, source->columns[i].name, &fetch, &value, error);
    }
    const struct source *holder = source_holder_of(source, &id);
    const struct source_file *later =
        holder->format->find_later_file ? holder->format->find_later_file(holder, id) : NULL;
    int result = later && !later->is_local ? visit(context, later, error) : 0;
    for (unsigned i = 0; result == 0 && i < fetch.wanted_count; i++) {
        const struct source_file *file = &fetch.wanted[i].file;
        result = file->is_local || file->is_copy ? 0 : visit(context, file, error);
    }
    return result;
}

static int is_shared(void *context, const struct source_file *file, struct error *error)
{
    char path[PATH_MAX];
    source_file_path(file, path);
    struct file_status status;
    /* Without a fetcher, looking a URL up has the client start one. With one, it costs a request.
     */
    const struct pipeline *pipeline = context;
    if (is_url(path) && pipeline->fetcher)
        return 0;
    return store_stat(file->store, path, &status) == 0 && status.is_shared;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as mixes are */
static bool has_shared_files(struct pipeline *pipeline, const struct source *source)
{
    struct source_parts parts = source_list_parts(source);
    bool found = false;
    for (size_t i = 0; !found && i < parts.count; i++)
        found = has_shared_files(pipeline, parts.sources[i]);
    uint64_t step = div_round_up(source->samples, PROBES);
    for (uint64_t id = 0; parts.count == 0 && !found && id < source->samples; id += step)
        found = visit_files(source, id, is_shared, pipeline, &(struct error){0});
    return found;
}

/* Keyed by the patterns, not their files, so that adding a shard copies only that shard. */
static int choose_options(const struct pipeline *pipeline, const char *kind,
                          const struct strings *patterns, struct mirror_options *options,
                          struct error *error)
{
    struct disk_cache *cache = pipeline->settings.disk_cache;
    const struct disk_quota *quota = cache ? disk_cache_mirror_quota(cache) : NULL;
    if (!quota || !pack_suits(quota))
        return fail(error, EINVAL,
                    "the cache folder is not on a local disk, or cannot be written: set "
                    "FEEDD_CACHE_DIR, or the daemon's cache_dir");
    uint64_t key = hash_text(kind, 0);
    for (size_t i = 0; i < patterns->count; i++)
        key = hash_text(patterns->items[i], key);
    *options = (struct mirror_options){quota, key, patterns->items[0], pipeline->reads_direct,
                                       pipeline->opened_ns};
    return 0;
}

static int mirror_files(struct pipeline *pipeline, const struct strings *patterns,
                        struct error *error)
{
    struct mirror_options options;
    struct store *mirror;
    if (choose_options(pipeline, "staged", patterns, &options, error) < 0 ||
        mirror_open(router_files(pipeline->store), &options, &mirror, error) < 0)
        return error->code;
    router_set_files(pipeline->store, mirror);
    return 0;
}

void staging_enable(struct pipeline *pipeline, const struct strings *patterns)
{
    struct error error;
    if (pipeline->settings.staging && has_shared_files(pipeline, pipeline->source) &&
        mirror_files(pipeline, patterns, &error) < 0 && error.code != -EINVAL)
        log_fault(BLAME_SYSTEM, "%s is not staged: %s", patterns->items[0], error.text);
}

int staging_enable_objects(struct pipeline *pipeline, struct store *remote,
                           const struct strings *patterns, struct error *error)
{
    struct mirror_options options;
    if (choose_options(pipeline, "objects", patterns, &options, error) < 0 ||
        object_mirror_open(remote, &options, &pipeline->object_mirror, error) < 0)
        return error->code;
    router_set_objects(pipeline->store, pipeline->object_mirror);
    return 0;
}

struct warming {
    const struct pipeline *pipeline;
    const struct source_request *request;
    uint64_t began_ns;
    bool is_second_pass;
    const char *last_name; /* of a task's last file, which most samples share */
};

static int advance(void *context, uint64_t count, struct error *error)
{
    return source_advance(((struct warming *)context)->request, count, error);
}

/* The first pass only begins the fetches, so that many more are in flight than there are tasks. */
static int fetch_object(struct warming *warming, const struct source_file *file,
                        struct error *error)
{
    struct store *mirror = warming->pipeline->object_mirror;
    for (uint64_t offset = 0; offset < file->size; offset += WARMING_STEP) {
        char path[PATH_MAX];
        struct range range = {*file, offset, MIN(WARMING_STEP, file->size - offset)};
        struct read_request read = read_request_for(warming->pipeline, &range, path, error);
        bool is_on_its_way = !warming->is_second_pass && mirror->ops->prefetch(mirror, &read) >= 0;
        if ((!is_on_its_way && object_mirror_fetch(mirror, &read) < 0) ||
            advance(warming, offset > 0, error) < 0)
            return error->code;
    }
    return 0;
}

static int copy_file(void *context, const struct source_file *file, struct error *error)
{
    struct warming *warming = context;
    if (file->name == warming->last_name)
        return 0;
    warming->last_name = file->name;
    char path[PATH_MAX];
    source_file_path(file, path);
    struct copy_order order = {
        path,    file->size, file->version, warming->began_ns, warming->is_second_pass,
        advance, warming};
    struct store *files = router_files(warming->pipeline->store);
    int result = 0;
    if (!is_url(path))
        result = files->makes_local_copies ? mirror_copy_now(files, &order, error) : 0;
    else if (warming->pipeline->object_mirror)
        result = fetch_object(warming, file, error);
    else
        result = fail(error, ENOLINK, "its client has started no fetcher");
    return result < 0 ? error_prefix(error, "%s", path) : advance(warming, 1, error);
}

static int warm_part(void *context, size_t task, struct error *error)
{
    struct warming warming = *(struct warming *)context;
    const struct source *source = warming.pipeline->source;
    uint64_t share = div_round_up(source->samples, WARMING_TASKS);
    for (uint64_t id = task * share; id < MIN((task + 1) * share, source->samples); id++) {
        if (visit_files(source, id, copy_file, &warming, error) < 0)
            return error->code;
    }
    return 0;
}

int staging_warm(struct pipeline *pipeline, const struct source_request *request,
                 const struct strings *patterns, struct error *error)
{
    if (!pipeline->settings.staging)
        return fail(error, EINVAL, "this feedd is set to staging = no");
    bool has_files = has_shared_files(pipeline, pipeline->source);
    if (!has_files && !pipeline->object_mirror)
        return fail(error, EINVAL,
                    "%s is not read from shared storage, so there is nothing to stage",
                    patterns->items[0]);
    struct warming warming = {.pipeline = pipeline, .request = request, .began_ns = now_ns()};
    if (has_files && mirror_files(pipeline, patterns, error) < 0)
        return error->code;
    byte_progress_set(&request->progress->bytes, "staging", 0, 0);
    int result = parallel_for(WARMING_TASKS, warm_part, &warming, error);
    /* The first pass skips files that others are copying, so that no task waits on another. */
    warming.is_second_pass = true;
    result = result ?: parallel_for(WARMING_TASKS, warm_part, &warming, error);
    if (has_files)
        mirror_flush(router_files(pipeline->store));
    if (pipeline->object_mirror)
        mirror_flush(pipeline->object_mirror);
    return result;
}

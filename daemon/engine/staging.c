#include "engine/staging.h"

#include "base/log.h"
#include "base/parallel.h"
#include "source/parts.h"
#include "store/mirror/mirror.h"
#include "store/mirror/pack.h"

/* Samples of each source that are looked at to tell where its files are. */
#define PROBES 16

#define WARMING_TASKS 256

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

static int is_remote(void *context, const struct source_file *file, struct error *error)
{
    char path[PATH_MAX];
    source_file_path(file, path);
    struct file_status status;
    return store_stat(file->store, path, &status) == 0 && status.is_shared;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as mixes are */
static bool has_remote_files(const struct source *source)
{
    struct source_parts parts = source_list_parts(source);
    bool found = false;
    for (size_t i = 0; !found && i < parts.count; i++)
        found = has_remote_files(parts.sources[i]);
    uint64_t step = div_round_up(source->samples, PROBES);
    for (uint64_t id = 0; parts.count == 0 && !found && id < source->samples; id += step)
        found = visit_files(source, id, is_remote, NULL, &(struct error){0});
    return found;
}

/* Keyed by the patterns, not their files, so that adding a shard copies only that shard. */
static int stack_mirror(struct pipeline *pipeline, struct disk_cache *cache,
                        const struct strings *patterns, struct error *error)
{
    const struct disk_quota *quota = cache ? disk_cache_mirror_quota(cache) : NULL;
    if (!quota || !pack_suits(quota))
        return fail(error, EINVAL,
                    "the cache folder is not on a local disk, or cannot be written: set "
                    "FEEDD_CACHE_DIR, or the daemon's cache_dir");
    uint64_t key = hash_text("staged", 0);
    for (size_t i = 0; i < patterns->count; i++)
        key = hash_text(patterns->items[i], key);
    struct mirror_options options = {quota, key, patterns->items[0], pipeline->reads_direct,
                                     pipeline->opened_ns};
    struct store *lower = pipeline->store;
    if (mirror_open(lower, &options, &pipeline->store, error) < 0)
        return error->code;
    store_free(lower);
    return 0;
}

void staging_enable(struct pipeline *pipeline, const struct source_request *request,
                    const struct strings *patterns)
{
    struct error error;
    if (pipeline->settings.staging && has_remote_files(pipeline->source) &&
        stack_mirror(pipeline, request->disk_cache, patterns, &error) < 0 && error.code != -EINVAL)
        log_fault(BLAME_SYSTEM, "%s is not staged: %s", patterns->items[0], error.text);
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
    if (mirror_copy_now(warming->pipeline->store, &order, error) < 0)
        return error_prefix(error, "%s", path);
    return advance(warming, 1, error);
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
    if (!has_remote_files(pipeline->source))
        return fail(error, EINVAL,
                    "%s is not read from shared storage, so there is nothing to stage",
                    patterns->items[0]);
    struct warming warming = {.pipeline = pipeline, .request = request, .began_ns = now_ns()};
    if (stack_mirror(pipeline, request->disk_cache, patterns, error) < 0)
        return error->code;
    byte_progress_set(&request->progress->bytes, "staging", 0, 0);
    int result = parallel_for(WARMING_TASKS, warm_part, &warming, error);
    /* The first pass skips files that others are copying, so that no task waits on another. */
    warming.is_second_pass = true;
    result = result ?: parallel_for(WARMING_TASKS, warm_part, &warming, error);
    mirror_flush(pipeline->store);
    return result;
}

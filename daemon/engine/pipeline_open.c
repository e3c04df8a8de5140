#include "engine/pipeline_open.h"

#include <string.h>

#include "cache/memory/memory_caches.h"
#include "common/text.h"
#include "common/util.h"
#include "engine/layout.h"
#include "engine/measure.h"
#include "engine/mixing.h"
#include "engine/staging.h"
#include "engine/workers/cache_lookup.h"
#include "field/image.h"
#include "field/setup.h"
#include "host/cgroup.h"
#include "source/open.h"
#include "store/posix.h"
#include "transform/mix/mix.h"

#define MAX_JSON_SIZE (4 * MIB)

/* An empty text gives NULL. */
static int parse_json(const char *text, const char *what, json_t **json, struct error *error)
{
    if (strlen(text) > MAX_JSON_SIZE)
        return fail(error, EINVAL, "%s: the JSON has %zu bytes, and the limit is %zu", what,
                    strlen(text), MAX_JSON_SIZE);
    json_error_t problem;
    if (*text && !(*json = json_loads(text, JSON_REJECT_DUPLICATES, &problem)))
        return fail(error, EINVAL, "%s: bad JSON at line %d, column %d: %s", what, problem.line,
                    problem.column, problem.text);
    return 0;
}

static int add_path(const Wire__Open *request, size_t index, struct strings *paths,
                    struct error *error)
{
    errno = 0;
    AUTO_FREE char *path = string_from_wire(request->paths[index]);
    AUTO_FREE char *directory = string_from_wire(request->working_directory);
    if ((!path || !directory) && errno == ENOMEM)
        return fail_no_memory(error);
    if (!path || !*path || !directory)
        return fail(error, EINVAL, "the source's path is empty or holds a NUL byte");
    if (strncmp(path, "pipe:", 5) == 0)
        return fail(error, EINVAL, "feedd runs no commands, so it cannot read %s: give a path",
                    path);
    if (*path != '/' && strstr(path, "://"))
        return fail(error, EINVAL, "feedd reads only files, not %s: download or mount it", path);
    if (*path != '/' && *directory != '/')
        return fail(error, EINVAL, "the working directory has gone: give %s as an absolute path",
                    path);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    char *absolute = *path == '/' ? TAKE(path) : text_format("%s/%s", directory, path);
    return strings_add(paths, absolute) < 0 ? fail_no_memory(error) : 0;
}

static int open_source(struct pipeline *pipeline, const Wire__Open *request,
                       struct source_request source, struct strings *paths, struct error *error)
{
    for (size_t i = 0; i < request->n_paths; i++) {
        if (add_path(request, i, paths, error) < 0)
            return error->code;
    }
    /* Retry the open, since only reopening a file cures a stale handle. */
    int result;
    unsigned retries = 0;
    do {
        json_auto_t *options = NULL; /* parsed anew, since an open may change it */
        result = parse_json(request->source_options, "source options", &options, error);
        source.options = options;
        result = result ?: source_open(source, paths, &pipeline->source, error);
    } while (should_retry(result, &retries));
    if (result < 0)
        return result;
    if (pipeline->shuffle_block > 1)
        pipeline->source->order_options[OPTION_SHUFFLE_BLOCK] = pipeline->shuffle_block;
    pipeline->reads_direct = pipeline->source->bytes > source.page_cache_room;
    return 0;
}

/* Listing a dataset can take minutes, and a mistake in the transform should not wait for it. */
static int check_transform(const json_t *steps, struct error *error)
{
    AUTO(transform) struct transform *trial = transform_new(false);
    return trial ? transform_append(trial, steps, DRAW_SHARED_CHAIN, error) : fail_no_memory(error);
}

static bool has_output(const struct field *field, const char *name)
{
    return name && (strcmp(field->name, name) == 0 ||
                    (field->length_name && strcmp(field->length_name, name) == 0));
}

static int check_names(const struct field *first, const struct field *field, struct error *error)
{
    for (const struct field *other = first; other < field; other++) {
        if (has_output(other, field->name) || has_output(other, field->length_name))
            return fail(error, EINVAL, "two fields are called '%s'",
                        has_output(other, field->name) ? field->name : field->length_name);
    }
    return 0;
}

static int add_fields(struct pipeline *pipeline, json_t *specs, struct field_context context,
                      struct error *error)
{
    size_t count = json_array_size(specs);
    if (count < 1 || count > MAX_FIELDS)
        return fail(error, EINVAL, "fields must list 1 to %d fields", MAX_FIELDS);
    if (!(pipeline->fields = calloc(count, sizeof(*pipeline->fields))))
        return fail_no_memory(error);

    context.specs = specs;
    for (; context.index < count; context.index++) {
        struct field *field = &pipeline->fields[pipeline->field_count++];
        json_t *spec = json_array_get(specs, context.index);
        if (field_init(field, spec, &context, error) < 0)
            return error->code;
        if (check_names(pipeline->fields, field, error) < 0 || field_check_parts(field, error) < 0)
            return error->code;
    }
    bool transformed = false;
    for (context.index = 0; context.index < count; context.index++) {
        struct field *field = &pipeline->fields[context.index];
        if (field->type->link && field->type->link(field, pipeline->fields, &context, error) < 0)
            return error->code;
        transformed |= field->type == &image_field || field->type == &mask_field;
    }
    if (json_array_size(context.transform) > 0 && !transformed)
        return fail(error, EINVAL, "there is a transform, but no Image field for it to work on");
    return 0;
}

/* A mismatch only warns, since one $FEEDD_BASELINE applies to all of a script's loaders. */
static int match_baseline(struct pipeline *pipeline, struct error *error)
{
    struct baseline *baseline = &pipeline->baseline;
    if (!baseline->is_set || ((uint64_t)baseline->dataset_samples == pipeline->source->samples &&
                              baseline->batch_size == pipeline->batch_size))
        return 0;
    baseline->is_set = false;
    char *warning = text_format(
        "the baseline is for %lld samples in batches of %lld, so this loader is not held to it",
        baseline->dataset_samples, baseline->batch_size);
    return strings_add(&pipeline->source->warnings, warning) < 0 ? fail_no_memory(error) : 0;
}

static int build(struct pipeline *pipeline, const Wire__Open *request, struct source_request source,
                 struct error *error)
{
    json_auto_t *steps = NULL;
    json_auto_t *batch_steps = NULL;
    json_auto_t *specs = NULL;
    AUTO(strings) struct strings paths = {0};
    if (layout_check_request(request, error) < 0 ||
        parse_json(request->transform, "transform", &steps, error) < 0 ||
        parse_json(request->batch_transform, "batch_transform", &batch_steps, error) < 0 ||
        parse_json(request->fields, "fields", &specs, error) < 0)
        return error->code;
    source.fields = specs;
    if ((*request->baseline && baseline_parse(request->baseline, &pipeline->baseline, error) < 0) ||
        (steps && check_transform(steps, error) < 0) ||
        (batch_steps && mixing_parse(pipeline, batch_steps, error) < 0) ||
        open_source(pipeline, request, source, &paths, error) < 0)
        return error->code;
    if (request->describe_only)
        return request->warm ? staging_warm(pipeline, &source, &paths, error) : 0;
    if (!specs && field_default_specs(pipeline->source, &specs, error) < 0)
        return error->code;

    struct field_context context = {.source = pipeline->source,
                                    .transform = steps,
                                    .channels_last = request->channels_last,
                                    .defer_normalization = request->defer_normalization};
    struct disk_cache *seek_cache = pipeline->settings.seek_tables ? source.disk_cache : NULL;
    int result = add_fields(pipeline, specs, context, error);
    for (unsigned i = 0; result == 0 && i < pipeline->field_count; i++)
        result = measure_field(pipeline, &pipeline->fields[i], error)
                     ?: image_field_open_seek_store(&pipeline->fields[i], pipeline->source,
                                                    seek_cache, error);
    if (result < 0 || mixing_prepare(pipeline, error) < 0 ||
        layout_slots(pipeline, request, error) < 0 || match_baseline(pipeline, error) < 0)
        return error->code;
    if (!request->no_staging)
        staging_enable(pipeline, &source, &paths);
    return sample_cache_enable(pipeline, request, paths.items[0], error);
}

int pipeline_open(const Wire__Open *request, int root_fd, const struct pipeline_settings *settings,
                  struct source_progress *progress, struct pipeline **opened, struct error *error)
{
    AUTO(store) struct store *store = posix_store_new(root_fd);
    if (!store)
        return fail_no_memory(error);
    AUTO(pipeline) struct pipeline *pipeline = malloc(sizeof(*pipeline));
    if (!pipeline)
        return fail_no_memory(error);
    *pipeline = (struct pipeline){
        .store = TAKE(store),
        .settings = *settings,
        .spill_fd = -1,
        .batch_size = request->batch_size,
        .seed = request->seed,
        .epoch_size = request->epoch_size,
        .repeats = request->repeats > 1 ? request->repeats : 1,
        .shuffle_block = request->shuffle ? MAX(request->shuffle_block, 1) : 0,
        .skip_damaged = request->skip_damaged,
        .first_opened_ns = request->first_opened_ns,
        .opened_ns = now_ns(),
    };
    struct source_request source = {pipeline->store, settings->disk_cache, .progress = progress};
    source.page_cache_room = settings->page_cache_room ?: cgroup_available_memory("") + 1;
    source.order_version = request->order_version;
    source.shuffle = request->shuffle;
    int result = build(pipeline, request, source, error);
    if (result == 0)
        *opened = TAKE(pipeline);
    return result;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    for (unsigned i = 0; i < pipeline->field_count; i++)
        field_cleanup(&pipeline->fields[i]);
    free(pipeline->fields);
    mixer_free(pipeline->mixer);
    memory_cache_close(pipeline->cache_table);
    source_free(pipeline->source);
    store_free(pipeline->store);
    close_fd(&pipeline->spill_fd);
    activity_log_free(pipeline->activity_log);
    free(pipeline);
}

#include "engine/pipeline_open.h"

#include <string.h>

#include "cache/memory/memory_caches.h"
#include "common/text.h"
#include "common/util.h"
#include "engine/layout.h"
#include "engine/mixing.h"
#include "engine/staging.h"
#include "engine/workers/cache_lookup.h"
#include "engine/workers/sample.h"
#include "field/image.h"
#include "field/setup.h"
#include "host/cgroup.h"
#include "order/draw.h"
#include "source/open.h"
#include "store/posix.h"
#include "store/remote/remote.h"
#include "store/router.h"
#include "transform/mix/mix.h"

#define MAX_JSON_SIZE (4 * MIB)

/* How far to look for a sound sample to take shapes from. */
#define MAX_MEASURED_SAMPLES 1000

/* How much to read to learn the sizes of ragged rows. */
#define RAGGED_SAMPLES 16
#define RAGGED_BYTES (32 * MIB)

#define MIN_RAGGED_ROW 256
#define MAX_RAGGED_BATCH (256 * MIB)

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
    const char *scheme_end = is_absolute(path) ? NULL : strstr(path, "://");
    if (scheme_end) /* the rest may hold a secret */
        return fail(error, EINVAL,
                    "feedd reads " URL_SCHEMES ", but not %.*s://: download or mount it",
                    (int)(scheme_end - path), path);
    if (!is_absolute(path) && *directory != '/')
        return fail(error, EINVAL, "the working directory has gone: give %s as an absolute path",
                    path);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    char *absolute = is_absolute(path) ? TAKE(path) : text_format("%s/%s", directory, path);
    return strings_add(paths, absolute) < 0 ? fail_no_memory(error) : 0;
}

static int add_paths(const Wire__Open *request, struct strings *paths, struct error *error)
{
    int result =
        request->n_paths ? 0 : fail(error, EINVAL, "the source must have at least one path");
    for (size_t i = 0; result == 0 && i < request->n_paths; i++)
        result = add_path(request, i, paths, error);
    return result;
}

static int open_source(struct pipeline *pipeline, const Wire__Open *request,
                       struct source_request source, const struct strings *paths,
                       struct error *error)
{
    /* Retry the open, since only reopening a file cures a stale handle. A fetcher retries itself.
     */
    int result;
    unsigned retries = 0;
    do {
        json_auto_t *options = NULL; /* parsed anew, since an open may change it */
        result = parse_json(request->source_options, "source options", &options, error);
        source.options = options;
        result = result ?: source_open(source, paths, &pipeline->source, error);
    } while (!pipeline->fetcher && should_retry(result, &retries));
    if (result < 0)
        return result;
    if (pipeline->shuffle_block > 1)
        pipeline->source->order_options[OPTION_SHUFFLE_BLOCK] = pipeline->shuffle_block;
    pipeline->reads_direct = pipeline->source->bytes > source.direct_io_threshold;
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
        return fail(error, EINVAL, "fields must list 1 to %d fields%s", MAX_FIELDS,
                    count ? ": a Matrix makes one field of many columns" : "");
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

/* Reads a few samples to find the sizes that a field's options leave open. */

static int gather_blocking(struct sample *sample, const struct pipeline *pipeline, unsigned index,
                           struct error *error)
{
    struct read_request read;
    int result;
    while ((result = sample_gather(sample, pipeline, index, index + 1, &read, error)) == -EAGAIN) {
        read.data = sample_read_buffer(sample);
        if (!read.data)
            return fail_no_memory(error);
        if (store_read(&read) == 0)
            continue;
        fetch_drop_chunk(&sample->fetch);
        if (!sample_accept_new_size(sample, &read))
            return error->code;
    }
    return result;
}

static int measure_gathered(const struct pipeline *pipeline, struct field *field,
                            struct field_worker *worker, const struct sample *sample,
                            struct error *error)
{
    struct field_input input = {&sample->values[field - pipeline->fields],
                                .key = {.seed = pipeline->seed, .position = sample->id},
                                .id = sample->id};
    int result = field->type->measure(field, worker, &input, error);
    return result < 0 ? field_blame(field, error) : result;
}

static int measure_on(const struct pipeline *pipeline, struct field *field,
                      struct field_worker *worker, uint64_t id, struct error *error)
{
    unsigned index = (unsigned)(field - pipeline->fields);
    struct sample sample = {.id = id};
    int result = gather_blocking(&sample, pipeline, index, error)
                     ?: measure_gathered(pipeline, field, worker, &sample, error);
    struct sample_name name = {0};
    if (result < 0)
        sample_blame(&sample, pipeline, name.path, error);
    sample_reset(&sample, pipeline);
    if (result < 0)
        return error_prefix(error, "%s", name.path);
    pipeline->source->format->describe(pipeline->source, id, &name);
    field->measured_on = text_format("%s%s%s", name.label, *name.label ? " of " : "", name.path);
    return field->measured_on ? 0 : fail_no_memory(error);
}

/* Skips damaged samples, so that each is reported at its own batch. */
static int measure_shape(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    AUTO(field_worker) struct field_worker worker;
    if (field_worker_init(&worker, NULL) < 0)
        return fail_no_memory(error);
    int result = measure_on(pipeline, field, &worker, 0, error);
    uint64_t end = MIN(pipeline->source->samples, MAX_MEASURED_SAMPLES);
    for (uint64_t id = 1; result == -EBADMSG && id < end; id++) {
        struct error later;
        result = measure_on(pipeline, field, &worker, id, &later);
        if (result < 0 && result != -EBADMSG)
            *error = later;
    }
    return result;
}

struct row_sizes {
    uint64_t total, largest, count; /* in elements */
};

static uint64_t elements_in_row(const struct field *field)
{
    uint64_t elements = 1;
    for (unsigned dim = 0; dim < field->ndim; dim++)
        elements *= (uint64_t)field->shape[dim];
    return elements;
}

/* Only a guess is needed: rows that do not fit are spilled, and errors show at their batches. */
static int sample_row_sizes(const struct pipeline *pipeline, struct field *field,
                            struct field_worker *worker, struct row_sizes *sizes,
                            struct error *error)
{
    unsigned index = (unsigned)(field - pipeline->fields);
    uint64_t samples = pipeline->source->samples, bytes_read = 0;
    for (uint64_t i = 0; i < MIN(samples, RAGGED_SAMPLES) && bytes_read < RAGGED_BYTES; i++) {
        struct sample sample = {.id = samples <= RAGGED_SAMPLES ? i : mix64(i) % samples};
        int result = gather_blocking(&sample, pipeline, index, error);
        if (result == 0 && field->needs_measuring)
            result = measure_gathered(pipeline, field, worker, &sample, error);
        if (result == 0) {
            uint64_t stored = sample.values[index].size;
            uint64_t size = field->needs_measuring ? elements_in_row(field) : stored;
            bytes_read += stored;
            sizes->total += size;
            sizes->largest = MAX(sizes->largest, size);
            sizes->count++;
        }
        sample_reset(&sample, pipeline);
        if (result == -EUCLEAN) /* the next open would guess otherwise */
            return result;
    }
    return 0;
}

/* Sets the shape to the room that the pool allows for a row. */
static int measure_ragged(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    AUTO(field_worker) struct field_worker worker = {0};
    if (field->needs_measuring && field_worker_init(&worker, NULL) < 0)
        return fail_no_memory(error);
    struct row_sizes sizes = {0};
    int result = sample_row_sizes(pipeline, field, &worker, &sizes, error);
    if (result < 0)
        return result;
    uint64_t rows = pipeline->batch_size, mean = div_round_up(sizes.total, MAX(sizes.count, 1));
    uint64_t room = mean + div_round_up(sizes.largest, rows);
    /* Pixels get less to spare, since they are large, and the whole pool goes to the GPU. */
    room = field->needs_measuring ? room + mean / 4 + MIN_RAGGED_ROW
                                  : MIN(2 * room + MIN_RAGGED_ROW, MAX_RAGGED_BATCH / rows);
    for (unsigned dim = 0; dim < field->ndim; dim++)
        field->shape[dim] = dim ? 1 : (int64_t)room;
    return 0;
}

/* Sets the field's shape, or for a ragged field the room to allow for a row. Blocks on storage. */
static int measure_field(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    if (field->ragged)
        return measure_ragged(pipeline, field, error);
    return field->needs_measuring ? measure_shape(pipeline, field, error) : 0;
}

static int build(struct pipeline *pipeline, const Wire__Open *request, struct source_request source,
                 const struct strings *paths, struct error *error)
{
    json_auto_t *steps = NULL;
    json_auto_t *batch_steps = NULL;
    json_auto_t *specs = NULL;
    if (parse_json(request->transform, "transform", &steps, error) < 0 ||
        parse_json(request->batch_transform, "batch_transform", &batch_steps, error) < 0 ||
        parse_json(request->fields, "fields", &specs, error) < 0)
        return error->code;
    source.fields = specs;
    if ((*request->baseline && baseline_parse(request->baseline, &pipeline->baseline, error) < 0) ||
        (steps && check_transform(steps, error) < 0) ||
        (batch_steps && mixing_parse(pipeline, batch_steps, error) < 0) ||
        open_source(pipeline, request, source, paths, error) < 0)
        return error->code;
    if (request->describe_only)
        return request->warm ? staging_warm(pipeline, &source, paths, error) : 0;
    if (!specs && field_default_specs(pipeline->source, &specs, error) < 0)
        return error->code;

    struct field_context context = {.source = pipeline->source,
                                    .transform = steps,
                                    .channels_last = request->channels_last,
                                    .defer_normalization = request->defer_normalization,
                                    .ragged = request->ragged};
    struct disk_cache *seek_cache = pipeline->settings.seek_tables ? source.disk_cache : NULL;
    int result = add_fields(pipeline, specs, context, error);
    for (unsigned i = 0; result == 0 && i < pipeline->field_count; i++)
        result =
            measure_field(pipeline, &pipeline->fields[i], error)
                ?: field_open_seek_store(&pipeline->fields[i], pipeline->source, seek_cache, error);
    if (result < 0 || mixing_prepare(pipeline, error) < 0 ||
        layout_slots(pipeline, request, error) < 0 || match_baseline(pipeline, error) < 0)
        return error->code;
    if (!request->no_staging)
        staging_enable(pipeline, paths);
    return sample_cache_enable(pipeline, request, paths->items[0], error);
}

/* The mirror of objects comes before the source, so that it keeps what opening reads. */
static int build_with_objects(struct pipeline *pipeline, const Wire__Open *request,
                              struct source_request source, const struct strings *paths,
                              struct error *error)
{
    AUTO(store) struct store *remote = remote_store_new(pipeline->fetcher);
    if (!remote)
        return fail_no_memory(error);
    pipeline->remote = store_retain(remote);
    router_set_objects(pipeline->store, pipeline->remote);
    struct error obstacle = {0};
    if (pipeline->settings.staging && !request->no_staging)
        staging_enable_objects(pipeline, remote, paths, &obstacle);
    if (obstacle.code && request->warm) {
        *error = obstacle;
        return error->code;
    }
    int result = build(pipeline, request, source, paths, error);
    remote_end_opening(remote);
    router_end_opening(pipeline->store);
    /* A format may have taken the loss for a file that cannot be read. */
    if (fetcher_check(pipeline->fetcher, error) < 0 || result < 0)
        return error->code;
    if (obstacle.code && strings_add(&pipeline->source->warnings,
                                     text_format("each epoch will fetch %s again, since %s",
                                                 paths->items[0], obstacle.text)) < 0)
        return fail_no_memory(error);
    return 0;
}

int pipeline_open(const Wire__Open *request, int root_fd, struct fetcher *fetcher,
                  const struct pipeline_settings *settings, struct source_progress *progress,
                  struct pipeline **opened, struct error *error)
{
    AUTO(store) struct store *store = router_new(posix_store_new(root_fd));
    if (!store)
        return fail_no_memory(error);
    AUTO(strings) struct strings paths = {0};
    if (layout_check_request(request, error) < 0 || add_paths(request, &paths, error) < 0)
        return error->code;
    AUTO(pipeline) struct pipeline *pipeline = malloc(sizeof(*pipeline));
    if (!pipeline)
        return fail_no_memory(error);
    *pipeline = (struct pipeline){
        .store = TAKE(store),
        .fetcher = fetcher,
        .settings = *settings,
        .spill_fd = -1,
        .batch_size = request->batch_size,
        .step_size = (uint64_t)request->batch_size * MAX(request->world_size, 1),
        .seed = request->seed,
        .epoch_size = request->epoch_size,
        .repeats = request->repeats > 1 ? request->repeats : 1,
        .shuffle_block = request->shuffle ? MAX(request->shuffle_block, 1) : 0,
        .skip_damaged = request->skip_damaged,
        .first_opened_ns = request->first_opened_ns,
        .opened_ns = now_ns(),
    };
    struct source_request source = {pipeline->store, settings->disk_cache,
                                    .memory_caches = settings->memory_caches, .progress = progress};
    source.direct_io_threshold = settings->direct_io_threshold ?: cgroup_available_memory("") + 1;
    source.order_version = request->order_version;
    source.shuffle = request->shuffle;
    source.is_random = request->shuffle || request->own_indices;
    int result = fetcher ? build_with_objects(pipeline, request, source, &paths, error)
                         : build(pipeline, request, source, &paths, error);
    result = router_check(pipeline->store, error) ?: result;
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
    memory_cache_close(pipeline->settings.memory_caches, pipeline->cache_table);
    source_free(pipeline->source);
    store_free(pipeline->store);
    close_fd(&pipeline->spill_fd);
    activity_log_free(pipeline->activity_log);
    free(pipeline);
}

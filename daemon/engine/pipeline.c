#include "engine/pipeline.h"

#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "engine/layout.h"
#include "engine/sample.h"

/* How far to look for a sound sample to take shapes from. */
#define MAX_MEASURED_SAMPLES 1000

/* An empty text gives NULL. */
static int parse_json(const char *text, const char *what, json_t **json, struct error *error)
{
    json_error_t problem;
    if (*text && !(*json = json_loads(text, JSON_REJECT_DUPLICATES, &problem)))
        return fail(error, EINVAL, "%s: bad JSON at line %d, column %d: %s", what, problem.line,
                    problem.column, problem.text);
    return 0;
}

static int add_path(const Wire__Open *request, size_t index, struct strings *paths,
                    struct error *error)
{
    AUTO_FREE char *path = string_from_wire(request->paths[index]);
    AUTO_FREE char *directory = string_from_wire(request->working_directory);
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
                       struct source_request source, struct error *error)
{
    AUTO(strings) struct strings paths = {0};
    for (size_t i = 0; i < request->n_paths; i++) {
        if (add_path(request, i, &paths, error) < 0)
            return error->code;
    }
    json_auto_t *options = NULL;
    if (parse_json(request->source_options, "source options", &options, error) < 0)
        return error->code;
    source.options = options;
    return source_open(source, &paths, &pipeline->source, error);
}

/* Listing a dataset can take minutes, and a mistake in the transform should not wait for it. */
static int check_transform(const json_t *steps, struct error *error)
{
    AUTO(transform) struct transform *trial = transform_new(false);
    return trial ? transform_append(trial, steps, DRAW_SHARED_CHAIN, error) : fail_no_memory(error);
}

static int add_fields(struct pipeline *pipeline, json_t *specs, struct field_context context,
                      struct error *error)
{
    size_t count = json_array_size(specs);
    if (count < 1 || count > MAX_FIELDS)
        return fail(error, EINVAL, "fields must list 1 to %d fields", MAX_FIELDS);
    if (!(pipeline->fields = calloc(count, sizeof(*pipeline->fields))))
        return fail_no_memory(error);

    bool transformed = false;
    for (; context.index < count; context.index++) {
        struct field *field = &pipeline->fields[pipeline->field_count++];
        json_t *spec = json_array_get(specs, context.index);
        if (field_init(field, spec, pipeline->source, &context, error) < 0)
            return error->code;
        for (const struct field *other = pipeline->fields; other < field; other++) {
            if (strcmp(other->name, field->name) == 0)
                return fail(error, EINVAL, "two fields are called '%s'", field->name);
        }
        transformed |= field->transform != NULL;
    }
    if (json_array_size(context.transform) > 0 && !transformed)
        return fail(error, EINVAL, "there is a transform, but no Image field for it to work on");
    return 0;
}

static int measure_on(const struct pipeline *pipeline, struct field *field, struct tools *tools,
                      uint64_t id, struct error *error)
{
    unsigned index = (unsigned)(field - pipeline->fields);
    struct sample sample = {.id = id};
    struct read_request read;
    int result;
    while ((result = sample_gather(&sample, pipeline, index, index + 1, &read, error)) == -EAGAIN) {
        read.data = sample_read_buffer(&sample);
        if ((result = read.data ? read_blocking(&read) : fail_no_memory(error)) < 0)
            break;
    }
    if (result == 0) {
        struct field_input input = {&sample.values[index],
                                    {.seed = pipeline->seed, .position = id}};
        if ((result = field->type->measure(field, tools, &input, error)) < 0)
            field_blame(field, error);
    }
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

/* Damaged samples are passed over here, so that each is reported at its own batch. */
static int measure_field(const struct pipeline *pipeline, struct field *field, struct error *error)
{
    AUTO(tools) struct tools tools;
    if (tools_init(&tools, NULL) < 0)
        return fail_no_memory(error);
    int result = measure_on(pipeline, field, &tools, 0, error);
    uint64_t end = MIN(pipeline->source->samples, MAX_MEASURED_SAMPLES);
    for (uint64_t id = 1; result == -EBADMSG && id < end; id++) {
        struct error later;
        result = measure_on(pipeline, field, &tools, id, &later);
        if (result < 0 && result != -EBADMSG)
            *error = later;
    }
    return result;
}

static int build(struct pipeline *pipeline, const Wire__Open *request, struct source_request source,
                 struct error *error)
{
    json_auto_t *steps = NULL;
    json_auto_t *specs = NULL;
    if (layout_check_request(request, error) < 0 ||
        parse_json(request->transform, "transform", &steps, error) < 0 ||
        parse_json(request->fields, "fields", &specs, error) < 0 ||
        (steps && check_transform(steps, error) < 0) ||
        open_source(pipeline, request, source, error) < 0)
        return error->code;
    if (request->describe_only)
        return 0;
    if (!specs && field_default_specs(pipeline->source, &specs, error) < 0)
        return error->code;

    struct field_context context = {.transform = steps,
                                    .channels_last = request->channels_last,
                                    .defer_normalization = request->defer_normalization};
    int result = add_fields(pipeline, specs, context, error);
    for (unsigned i = 0; result == 0 && i < pipeline->field_count; i++) {
        if (pipeline->fields[i].needs_measuring)
            result = measure_field(pipeline, &pipeline->fields[i], error);
    }
    return result < 0 ? result : layout_slots(pipeline, request, error);
}

int pipeline_open(const Wire__Open *request, int root_fd, const char *cache_dir,
                  struct source_progress *progress, struct pipeline **opened, struct error *error)
{
    AUTO_CLOSE int owned_fd = root_fd;
    AUTO(pipeline) struct pipeline *pipeline = malloc(sizeof(*pipeline));
    if (!pipeline)
        return fail_no_memory(error);
    *pipeline = (struct pipeline){
        .root_fd = take_fd(&owned_fd),
        .batch_size = request->batch_size,
        .seed = request->seed,
        .shuffle = request->shuffle,
        .skip_damaged = request->skip_damaged,
    };
    struct source_request source = {pipeline->root_fd, cache_dir, .progress = progress};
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
    source_free(pipeline->source);
    close_fd(&pipeline->root_fd);
    free(pipeline);
}

int pipeline_fill(const struct pipeline *pipeline, struct tools *tools, const struct value *values,
                  struct draw_key key, uint8_t *slot, uint32_t row, struct error *error)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        struct field_input input = {&values[i], key};
        struct ring_extent extent = {.offset = row * field->row_size};
        struct field_output output = {slot + field->offset + extent.offset, extent.shape};
        int result = field->type->fill(field, tools, &input, output, error);
        if (result < 0)
            return field_blame(field, error);
        if (field->ragged)
            memcpy(slot + field->extents_offset + row * sizeof(extent), &extent, sizeof(extent));
    }
    return 0;
}

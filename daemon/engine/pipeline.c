#include "engine/pipeline.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "engine/layout.h"

#define MAX_SAMPLE_SIZE (2 * GIB)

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

static int absolute_path(const Wire__Open *request, char **absolute, struct error *error)
{
    if (request->n_paths != 1)
        return fail(error, EINVAL, "give one path as the source, not %zu", request->n_paths);
    AUTO_FREE char *path = string_from_wire(request->paths[0]);
    AUTO_FREE char *directory = string_from_wire(request->working_directory);
    if (!path || !*path || !directory)
        return fail(error, EINVAL, "the source's path is empty or holds a NUL byte");
    if (*path != '/' && *directory != '/')
        return fail(error, EINVAL, "the working directory has gone: give %s as an absolute path",
                    path);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    *absolute = *path == '/' ? TAKE(path) : text_format("%s/%s", directory, path);
    return *absolute ? 0 : fail_no_memory(error);
}

static int open_source(struct pipeline *pipeline, const Wire__Open *request,
                       struct source_progress *progress, struct error *error)
{
    AUTO_FREE char *path = NULL;
    json_auto_t *options = NULL;
    if (absolute_path(request, &path, error) < 0 ||
        parse_json(request->source_options, "source options", &options, error) < 0)
        return error->code;
    struct source_request source = {pipeline->root_fd, path, options, progress};
    return source_open(&source, &pipeline->source, error);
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
        pipeline->needs_bytes |= pipeline->source->columns[field->column].stored;
        transformed |= field->transform != NULL;
    }
    if (json_array_size(context.transform) > 0 && !transformed)
        return fail(error, EINVAL, "there is a transform, but no Image field for it to work on");
    return 0;
}

int pipeline_locate(const struct pipeline *pipeline, uint64_t id, struct location *location,
                    struct read_request *read, struct error *error)
{
    pipeline->source->format->locate(pipeline->source, id, location);
    *read = (struct read_request){
        .root_fd = pipeline->root_fd,
        .path = location->path,
        .offset = location->offset,
        .length = pipeline->needs_bytes ? location->length : 0,
        .file_size = location->file_size,
        .error = error,
    };
    if (read->length > MAX_SAMPLE_SIZE)
        return fail(error, EBADMSG,
                    "%" PRIu64 " bytes is more than the 2 GiB that a sample may have",
                    read->length);
    return 0;
}

static struct field_input input_for(const struct pipeline *pipeline, const struct field *field,
                                    uint64_t id, const uint8_t *bytes, struct draw_key key)
{
    const struct source *source = pipeline->source;
    return (struct field_input){source->format->value(source, id, field->column, bytes), key};
}

static int measure_on(const struct pipeline *pipeline, struct field *field, struct tools *tools,
                      uint64_t id, struct error *error)
{
    struct location location;
    struct read_request read;
    AUTO_FREE uint8_t *bytes = NULL;
    int result = pipeline_locate(pipeline, id, &location, &read, error);
    if (result == 0) {
        read.data = bytes = malloc(read.length + 1);
        result = bytes ? read_blocking(&read) : fail_no_memory(error);
    }
    if (result == 0) {
        struct draw_key key = {.seed = pipeline->seed, .position = id};
        struct field_input input = input_for(pipeline, field, id, bytes, key);
        result = field->type->measure(field, tools, &input, error);
    }
    if (result < 0)
        return error_prefix(error, "%s", location.path);
    field->measured_on = strdup(location.path);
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

static int build(struct pipeline *pipeline, const Wire__Open *request,
                 struct source_progress *progress, struct error *error)
{
    json_auto_t *steps = NULL;
    json_auto_t *specs = NULL;
    if (layout_check_request(request, error) < 0 ||
        parse_json(request->transform, "transform", &steps, error) < 0 ||
        parse_json(request->fields, "fields", &specs, error) < 0 ||
        (steps && check_transform(steps, error) < 0) ||
        open_source(pipeline, request, progress, error) < 0)
        return error->code;
    if (!specs && !(specs = field_default_specs(pipeline->source)))
        return fail_no_memory(error);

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

int pipeline_open(const Wire__Open *request, int root_fd, struct source_progress *progress,
                  struct pipeline **opened, struct error *error)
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
    int result = build(pipeline, request, progress, error);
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

int pipeline_fill(const struct pipeline *pipeline, struct tools *tools, uint64_t id,
                  const uint8_t *bytes, struct draw_key key, uint8_t *slot, uint32_t row,
                  struct error *error)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        struct field_input input = input_for(pipeline, field, id, bytes, key);
        struct ring_extent extent = {.offset = row * field->row_size};
        struct field_output output = {slot + field->offset + extent.offset, extent.shape};
        int result = field->type->fill(field, tools, &input, output, error);
        if (result < 0)
            return result;
        if (field->ragged)
            memcpy(slot + field->extents_offset + row * sizeof(extent), &extent, sizeof(extent));
    }
    return 0;
}

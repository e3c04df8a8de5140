/* Arrow IPC files, given by name or listed by a Hugging Face folder. */
#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "source/arrow/cell.h"
#include "source/arrow/columns.h"
#include "source/arrow/huggingface.h"
#include "source/arrow/message.h"
#include "source/formats.h"

struct arrow {
    struct source source;
    const struct source_request *request; /* while opening */
    struct saved_dataset saved;
    bool allow_unclosed;
    const struct source_file *files;
    uint64_t *first_ids; /* of each file */
    struct arrow_schema schema;
    struct arrow_columns columns;
    struct index *index;
    struct buffer_cache *cache;
};

static int read_schema(struct arrow *dataset, struct error *error)
{
    AUTO(arrow_file) struct arrow_file file = ARROW_FILE_INIT;
    if (arrow_file_open(&dataset->files[0], &file, &dataset->schema, error) < 0)
        return error_prefix(error, "%s", dataset->files[0].name);
    return 0;
}

static int index_file(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct arrow *dataset = context;
    if (batches_index(dataset->request, number, &dataset->schema, !dataset->saved.features, part,
                      error) < 0)
        return error_prefix(error, "%s", dataset->files[number].name);
    return 0;
}

/*
 * The end marker is optional, but every writer adds it when closed, and Hugging Face's always do.
 */
static int fail_unfinished(const struct arrow *dataset, const char *path, json_int_t rows,
                           struct error *error)
{
    return fail(error, EBADMSG,
                "%s: row %" JSON_INTEGER_FORMAT ": the file is cut short: it has no end marker%s",
                path, rows,
                dataset->source.format == &huggingface_format
                    ? ""
                    : ". If it is whole, and its writer was only never closed, pass "
                      "feedd.ArrowFiles(paths, allow_unclosed=True)");
}

static int count_rows(struct arrow *dataset, struct error *error)
{
    size_t count = index_part_count(dataset->index);
    if (!(dataset->first_ids = calloc(count, sizeof(*dataset->first_ids))))
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        const json_t *meta = index_part_meta(dataset->index, i);
        json_int_t rows = json_integer_value(json_object_get(meta, "rows"));
        bool unfinished = json_is_true(json_object_get(meta, "unfinished"));
        if (unfinished && !dataset->allow_unclosed)
            return fail_unfinished(dataset, dataset->files[i].name, rows, error);
        dataset->first_ids[i] = dataset->source.samples;
        dataset->source.samples += (uint64_t)rows;
        source_fingerprint_file(&dataset->source, &dataset->files[i]);
    }
    return 0;
}

static int list_columns(struct arrow *dataset, const json_t *fields, struct error *error)
{
    /* As in load_from_disk(), the folder's features overrule the file's. */
    if (dataset->saved.features) {
        json_decref(dataset->schema.features);
        dataset->schema.features = json_incref(dataset->saved.features);
    }
    if (arrow_columns_list(&dataset->schema, dataset->saved.shown_columns, &dataset->columns,
                           error) < 0)
        return error->code;
    dataset->source.columns = dataset->columns.items;
    dataset->source.column_count = dataset->columns.count;
    return arrow_columns_classes(&dataset->schema, &dataset->columns, fields,
                                 &dataset->source.classes, error);
}

static int load(struct arrow *dataset, const struct source_request *request, struct error *error)
{
    if (!(dataset->cache = buffer_cache_for(request)))
        return fail_no_memory(error);
    dataset->files = request->files;
    if (read_schema(dataset, error) < 0)
        return error->code;
    /* The kinds differ: indexing compares files' features only if the folder has none. */
    const char *kind = dataset->saved.features ? "huggingface-1" : "arrow-2";
    struct index_recipe recipe = {kind, .parts = request->file_count, .build = index_file,
                                  .context = dataset};
    dataset->request = request;
    int result = index_open(request, &recipe, &dataset->source.warnings, &dataset->index, error);
    dataset->request = NULL;
    if (result < 0 || count_rows(dataset, error) < 0)
        return error->code;
    return list_columns(dataset, request->fields, error);
}

static int read_options(struct arrow *dataset, const struct source_request *request,
                        struct error *error)
{
    int allow_unclosed = false;
    if (request->options &&
        json_unpack(request->options, "{s?b!}", "allow_unclosed", &allow_unclosed) < 0)
        return source_refuse_options(request, error);
    dataset->allow_unclosed = allow_unclosed;
    return 0;
}

static int open_dataset(const struct source_request *request, struct source **opened,
                        struct error *error)
{
    struct arrow *dataset = calloc(1, sizeof(*dataset));
    if (!dataset)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &dataset->source;
    source->format = request->files[0].is_folder ? &huggingface_format : &arrow_format;
    if (read_options(dataset, request, error) < 0)
        return error->code;
    struct source_request of_files = *request;
    if (source->format == &huggingface_format) {
        if (saved_dataset_find(request, &dataset->saved, error) < 0)
            return error->code;
        of_files.files = dataset->saved.files;
        of_files.file_count = dataset->saved.paths.count;
    }
    if (load(dataset, &of_files, error) < 0 ||
        saved_dataset_compare(request, &dataset->saved, &dataset->schema, error) < 0)
        return error->code;
    *opened = TAKE(source);
    return 0;
}

static void free_dataset(struct source *source)
{
    struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    buffer_cache_free(dataset->cache);
    index_free(dataset->index);
    arrow_columns_cleanup(&dataset->columns);
    arrow_schema_cleanup(&dataset->schema);
    saved_dataset_cleanup(&dataset->saved);
    free(dataset->first_ids);
    free(dataset);
}

static uint64_t first_id(const struct arrow *dataset, struct index_record record)
{
    return dataset->first_ids[record.part] + batch_head(record).first_row;
}

/* The last record that starts at or before row `id`, which skips records without rows. */
static uint64_t find_batch(const struct arrow *dataset, uint64_t id)
{
    uint64_t low = 0;
    for (uint64_t high = index_count(dataset->index); high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        *(first_id(dataset, index_record(dataset->index, middle)) <= id ? &low : &high) = middle;
    }
    return low;
}

static int get(const struct source *source, uint64_t id, const char *name, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    size_t column = arrow_columns_find(&dataset->columns, name);
    if (column == source->column_count || source->columns[column].refusal)
        return -ENOENT;
    uint64_t number = find_batch(dataset, id);
    struct index_record record = index_record(dataset->index, number);
    struct buffer_reader reader = {dataset->cache, fetch, &dataset->files[record.part],
                                   (enum codec)batch_head(record).codec};
    struct batch batch = {&dataset->schema, dataset->index, number, record, reader};
    return cell_read(&batch, dataset->columns.fields[column], id - first_id(dataset, record), value,
                     error);
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    size_t file = index_record(dataset->index, find_batch(dataset, id)).part;
    source_file_path(&dataset->files[file], name->path);
    snprintf(name->label, sizeof(name->label), "row %" PRIu64, id - dataset->first_ids[file]);
}

static int recognises_file(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return !file->is_folder && (arrow_head_is_sound(head, SOURCE_HEAD_SIZE) ||
                                has_extension(file->name, ".arrow .arrows .feather .ipc"));
}

static int recognises_folder(const struct source_file *file, const uint8_t *head,
                             struct error *error)
{
    return saved_dataset_is_in(file, error);
}

const struct source_format arrow_format = {
    .name = "Arrow",
    .recognises = recognises_file,
    .open = open_dataset,
    .free = free_dataset,
    .get = get,
    .describe = describe,
};

const struct source_format huggingface_format = {
    .name = "Hugging Face",
    .recognises = recognises_folder,
    .open = open_dataset,
    .free = free_dataset,
    .get = get,
    .describe = describe,
};

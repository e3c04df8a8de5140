/* Arrow IPC files, given by name or listed by a Hugging Face folder. */
#include "source/arrow/arrow.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "source/arrow/cell.h"
#include "source/arrow/columns.h"
#include "source/arrow/message.h"
#include "source/arrow/records.h"
#include "source/arrow/schema.h"
#include "source/arrow/unpacked.h"
#include "source/formats.h"
#include "source/source.h"

#define STATE "state.json"
#define INFO "dataset_info.json"
#define SPLITS "dataset_dict.json"
#define MAX_JSON_SIZE (64 * MIB)

/* Folders that Hugging Face's save_to_disk() wrote, or what a Dataset says itself. Starts zeroed.
 */
struct saved_dataset {
    struct strings paths;
    struct source_file *files; /* one for each path */
    json_t *features;          /* of the first folder, or NULL */
    json_t *shown_columns;     /* the columns that set_format() chose in every folder, or NULL */
};

/* Returns 1 if save_to_disk() wrote the folder, 0 if not, or a negative errno. */
static int saved_dataset_is_in(const struct source_file *folder, struct error *error)
{
    int splits = folder_has(folder, SPLITS, error);
    if (splits)
        return splits;
    int state = folder_has(folder, STATE, error);
    return state > 0 ? folder_has(folder, INFO, error) : state;
}

static int read_json(const struct source_file *folder, const char *name, json_t **json,
                     struct error *error)
{
    AUTO_FREE char *path = text_format("%s/%s", folder->name, name);
    if (!path)
        return fail_no_memory(error);
    struct source_file file;
    if (source_file_find(folder->store, path, &file, error) < 0)
        return error->code;
    return source_file_read_json(&file, MAX_JSON_SIZE, json, error) < 0
               ? error_prefix(error, "%s", path)
               : 0;
}

static int refuse_splits(const struct source_file *folder, struct error *error)
{
    json_auto_t *root = NULL;
    if (read_json(folder, SPLITS, &root, error) < 0)
        return error->code;
    const json_t *splits = json_object_get(root, "splits");
    char list[512] = "";
    for (size_t i = 0; i < json_array_size(splits); i++)
        text_add_to_list(list, sizeof(list), "%s",
                         json_string_value(json_array_get(splits, i)) ?: "?");
    return fail(error, EINVAL, "%s is a DatasetDict: give the folder of one of its splits (%s)",
                folder->name, list);
}

/* As in concatenate_datasets(), a choice of columns lasts only if all folders make it. */
static void note_format(const json_t *state, bool is_first, struct saved_dataset *saved)
{
    json_t *shown = json_is_true(json_object_get(state, "_output_all_columns"))
                        ? NULL
                        : json_object_get(state, "_format_columns");
    if (is_first)
        saved->shown_columns = json_incref(shown);
    else if (!json_equal(shown, saved->shown_columns))
        json_decref(TAKE(saved->shown_columns));
}

/* Only the files that the state lists: cache files may lie beside them. */
static int add_folder(const struct source_file *folder, bool is_first, struct saved_dataset *saved,
                      struct error *error)
{
    int found = saved_dataset_is_in(folder, error);
    if (found == 0)
        return fail(error, EINVAL, "%s is not a Hugging Face folder, as the first path is",
                    folder->name);
    int splits = found < 0 ? found : folder_has(folder, SPLITS, error);
    if (splits)
        return splits < 0 ? splits : refuse_splits(folder, error);
    json_auto_t *state = NULL;
    if (read_json(folder, STATE, &state, error) < 0)
        return error->code;
    const json_t *files = json_object_get(state, "_data_files");
    if (!json_is_array(files))
        return fail(error, EBADMSG, "%s/" STATE ": it has no list of _data_files", folder->name);
    if (json_array_size(json_object_get(state, "_indices_data_files")))
        return fail(error, EINVAL, "%s keeps its row order in a file apart: save it again",
                    folder->name);
    note_format(state, is_first, saved);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(files, i), "filename"));
        if (!name)
            return fail(error, EBADMSG, "%s/" STATE ": file %zu has no filename", folder->name, i);
        if (strings_add(&saved->paths, text_format("%s/%s", folder->name, name)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static int read_features(const struct source_file *folder, json_t **features, struct error *error)
{
    json_auto_t *info = NULL;
    if (read_json(folder, INFO, &info, error) < 0)
        return error->code;
    json_t *found = json_object_get(info, "features");
    *features = json_is_object(found) ? json_incref(found) : NULL;
    return 0;
}

/* Finds the Arrow files of all the request's folders. Errors name the file. */
static int saved_dataset_find(const struct source_request *request, struct saved_dataset *saved,
                              struct error *error)
{
    for (size_t i = 0; i < request->file_count; i++) {
        if (add_folder(&request->files[i], i == 0, saved, error) < 0)
            return error->code;
    }
    if (saved->paths.count == 0)
        return fail(error, EINVAL, "%s has no samples", request->path);
    if (!(saved->files = calloc(saved->paths.count, sizeof(*saved->files))))
        return fail_no_memory(error);
    for (size_t i = 0; i < saved->paths.count; i++) {
        if (source_advance(request, 1, error) < 0 ||
            source_file_find(request->store, saved->paths.items[i], &saved->files[i], error) < 0)
            return error->code;
    }
    return read_features(&request->files[0], &saved->features, error);
}

/* Fails unless all the request's folders have the first one's features for these columns. */
static int saved_dataset_compare(const struct source_request *request,
                                 const struct saved_dataset *saved,
                                 const struct arrow_schema *schema, struct error *error)
{
    for (size_t i = 1; saved->features && i < request->file_count; i++) {
        json_auto_t *features = NULL;
        if (source_advance(request, 1, error) < 0 ||
            read_features(&request->files[i], &features, error) < 0)
            return error->code;
        if (arrow_schema_compare_features(schema, features, saved->features, error) < 0)
            return error_prefix(error, "%s", request->files[i].name);
    }
    return 0;
}

static void saved_dataset_cleanup(struct saved_dataset *saved)
{
    strings_cleanup(&saved->paths);
    free(saved->files);
    json_decref(saved->features);
    json_decref(saved->shown_columns);
}

struct arrow {
    struct source source;
    const struct source_request *request; /* while opening */
    struct saved_dataset saved;
    bool allow_unclosed;
    json_t *chosen_columns; /* a Dataset's, while opening; NULL for all */
    const struct source_file *files;
    uint64_t *first_ids; /* of each file */
    struct arrow_schema schema;
    struct arrow_columns columns;
    struct index *index; /* of the copies, if there are any */
    struct unpacked *copies;
    const struct source_file *data_files; /* what is read for each file: its copy, or itself */
    struct buffer_cache *cache;
};

static int read_schema(struct arrow *dataset, struct error *error)
{
    AUTO(arrow_file) struct arrow_file file = {0};
    if (arrow_file_open(&dataset->data_files[0], &file, &dataset->schema, error) < 0)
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
    json_t *chosen = dataset->chosen_columns, *shown = dataset->saved.shown_columns;
    if ((chosen ? arrow_columns_choose(&dataset->schema, chosen, shown, &dataset->columns, error)
                : arrow_columns_list(&dataset->schema, shown, &dataset->columns, error)) < 0)
        return error->code;
    dataset->source.columns = dataset->columns.items;
    dataset->source.column_count = dataset->columns.count;
    dataset->source.has_unchecked_listing = dataset->columns.may_name_files;
    return arrow_columns_classes(&dataset->schema, &dataset->columns, fields,
                                 &dataset->source.classes, error);
}

/* Reads in order need each buffer once, and for those the memory cache is enough. */
static int use_copies(struct arrow *dataset, const struct source_request *request,
                      struct error *error)
{
    struct arrow_copies copies = {0};
    if (request->is_random &&
        arrow_copies_open(request, dataset->index, &dataset->source.warnings, &copies, error) < 0)
        return error->code;
    if (copies.files) {
        index_free(dataset->index);
        dataset->index = copies.index;
        dataset->copies = copies.files;
        dataset->data_files = unpacked_files(copies.files);
    }
    return 0;
}

static int load(struct arrow *dataset, const struct source_request *request, struct error *error)
{
    if (!(dataset->cache = buffer_cache_for(request)))
        return fail_no_memory(error);
    dataset->data_files = request->files;
    dataset->files = dataset->files ?: request->files;
    if (read_schema(dataset, error) < 0)
        return error->code;
    /* The kinds differ: indexing compares files' features only if the folder has none. */
    const char *kind = dataset->saved.features ? "huggingface-2" : "arrow-3";
    struct index_recipe recipe = {kind, .parts = request->file_count, .build = index_file,
                                  .context = dataset};
    dataset->request = request;
    int result = index_open(request, &recipe, &dataset->source.warnings, &dataset->index, error);
    dataset->request = NULL;
    if (result < 0 || count_rows(dataset, error) < 0)
        return error->code;
    return list_columns(dataset, request->fields, error) ?: use_copies(dataset, request, error);
}

static int read_options(struct arrow *dataset, const struct source_request *request,
                        struct error *error)
{
    int allow_unclosed = false;
    json_t *object = NULL, *features = NULL, *shown = NULL;
    if (request->options && json_unpack(request->options, "{s?b, s?o !}", "allow_unclosed",
                                        &allow_unclosed, "dataset", &object) < 0)
        return source_refuse_options(request, error);
    if (object && (dataset->source.format != &arrow_format ||
                   json_unpack(object, "{s:o, s:o, s?o !}", "columns", &dataset->chosen_columns,
                               "features", &features, "shown", &shown) < 0))
        return fail(error, EINVAL, "dataset is for Arrow files, and takes columns and features");
    dataset->allow_unclosed = allow_unclosed;
    dataset->saved.features = json_incref(features);
    dataset->saved.shown_columns = json_incref(shown);
    return 0;
}

static int open_dataset(const struct source_request *request, struct source *source,
                        struct error *error)
{
    struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    if (read_options(dataset, request, error) < 0)
        return error->code;
    if (source->format == &arrow_format)
        return load(dataset, request, error);
    if (saved_dataset_find(request, &dataset->saved, error) < 0)
        return error->code;
    struct source_request of_files = *request;
    of_files.files = dataset->saved.files;
    of_files.file_count = dataset->saved.paths.count;
    if (load(dataset, &of_files, error) < 0 ||
        saved_dataset_compare(request, &dataset->saved, &dataset->schema, error) < 0)
        return error->code;
    return 0;
}

int arrow_open_converted(const struct source_request *request, const struct source_file *copies,
                         struct source **opened, struct error *error)
{
    struct arrow *dataset = calloc(1, sizeof(*dataset));
    if (!dataset)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &dataset->source;
    source->format = &arrow_format;
    dataset->files = request->files;
    struct source_request of_copies = *request;
    of_copies.files = copies;
    if (load(dataset, &of_copies, error) < 0)
        return error->code;
    *opened = TAKE(source);
    return 0;
}

static void free_dataset(struct source *source)
{
    struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    buffer_cache_free(dataset->cache);
    index_free(dataset->index);
    unpacked_free(dataset->copies);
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

static struct batch batch_of(const struct arrow *dataset, uint64_t id, struct fetch *fetch)
{
    uint64_t number = find_batch(dataset, id);
    struct index_record record = index_record(dataset->index, number);
    struct buffer_reader reader = {dataset->cache, fetch, &dataset->data_files[record.part],
                                   (enum codec)batch_head(record).codec};
    return (struct batch){&dataset->schema, dataset->index, number,
                          record,           reader,         dataset->files->store};
}

static int get(const struct source *source, uint64_t id, const char *name, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    size_t column = arrow_columns_find(&dataset->columns, name);
    if (column == source->column_count || source->columns[column].refusal)
        return -ENOENT;
    struct batch batch = batch_of(dataset, id, fetch);
    return cell_read(&batch, dataset->columns.fields[column], id - first_id(dataset, batch.record),
                     value, error);
}

static bool find_records(const struct source *source, uint64_t id, const char *name,
                         struct records *records)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    size_t column = arrow_columns_find(&dataset->columns, name);
    if (column == source->column_count || source->columns[column].refusal)
        return false;
    struct batch batch = batch_of(dataset, id, NULL);
    records->first_id = first_id(dataset, batch.record);
    return batch_find_records(&batch, dataset->columns.fields[column], records);
}

size_t arrow_file_of(const struct source *source, uint64_t id)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    return index_record(dataset->index, find_batch(dataset, id)).part;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct arrow *dataset = CONTAINER_OF(source, struct arrow, source);
    size_t file = arrow_file_of(source, id);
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
    .size = sizeof(struct arrow),
    .recognises = recognises_file,
    .open = open_dataset,
    .free = free_dataset,
    .get = get,
    .describe = describe,
    .find_records = find_records,
};

const struct source_format huggingface_format = {
    .name = "Hugging Face",
    .size = sizeof(struct arrow),
    .recognises = recognises_folder,
    .open = open_dataset,
    .free = free_dataset,
    .get = get,
    .describe = describe,
    .find_records = find_records,
};

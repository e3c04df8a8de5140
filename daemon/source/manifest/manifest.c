/* Manifests: tables that list a path, and perhaps a label and other values, for each sample. */
#include <inttypes.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"
#include "order/order.h"
#include "source/formats.h"
#include "source/manifest/cell.h"
#include "source/manifest/columns.h"
#include "source/manifest/index.h"
#include "source/manifest/json_lines.h"
#include "source/manifest/paths.h"
#include "store/file.h"

#define HEAD_SIZE (64 * KIB)
#define PATH_COLUMN_NAME "file_name"

struct manifest {
    struct source source;
    struct strings texts;        /* the paths of `files` and `folders` */
    struct source_file *files;   /* the manifests */
    struct source_file *folders; /* what the paths in each are relative to */
    size_t suffix_length;
    struct index *index;
    struct manifest_schema schema;
    struct manifest_columns columns;
};

/* Hugging Face's folders of images or audio, which have a manifest called metadata. */

static const char *const file_names[] = {"metadata.csv", "metadata.jsonl"};
static const char *const split_folders[] = {"train/", "validation/", "val/", "test/",
                                            "data/train/"};

/* Other datasets have a metadata.csv too, with other columns. */
static int has_path_column(struct store *store, const char *path, struct error *error)
{
    struct source_file file;
    if (source_file_find(store, path, &file, error) < 0)
        return error->code;
    size_t size = MIN(file.size, HEAD_SIZE);
    AUTO_FREE char *head = malloc(size + 1);
    if (!head)
        return fail_no_memory(error);
    if (source_file_read(&file, head, size, 0, error) < 0)
        return error_prefix(error, "%s", path);
    return memmem(head, size, PATH_COLUMN_NAME, strlen(PATH_COLUMN_NAME)) != NULL;
}

/* Counts the metadata files in `split`, which is "" or ends in a slash. Gives the last one's path.
 */
static int count_in(const struct source_file *folder, const char *split, char **found,
                    struct error *error)
{
    int count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(file_names); i++) {
        AUTO_FREE char *path = text_format("%s/%s%s", folder->name, split, file_names[i]);
        if (!path)
            return fail_no_memory(error);
        int result = folder_has(folder, path + strlen(folder->name) + 1, error);
        if (result > 0)
            result = has_path_column(folder->store, path, error);
        if (result < 0)
            return result;
        if (result > 0) {
            free(*found);
            *found = TAKE(path);
            count++;
        }
    }
    return count;
}

static int count_in_splits(const struct source_file *folder, char **found, struct error *error)
{
    int count = 0;
    for (size_t i = 0; count == 0 && i < ARRAY_SIZE(split_folders); i++)
        count = count_in(folder, split_folders[i], found, error);
    return count;
}

/* Returns 1 if the folder or one of its splits has a metadata file with a file_name column. */
static int metadata_recognise(const struct source_file *folder, struct error *error)
{
    AUTO_FREE char *path = NULL;
    int count = count_in(folder, "", &path, error) ?: count_in_splits(folder, &path, error);
    return MIN(count, 1);
}

/* Gives the path of the folder's own metadata file, which the caller frees. */
static int metadata_find(const struct source_file *folder, char **path, struct error *error)
{
    AUTO_FREE char *found = NULL;
    int count = count_in(folder, "", &found, error);
    if (count == 1) {
        *path = TAKE(found);
        return 0;
    }
    if (count > 1)
        return fail(error, EINVAL, "%s has both metadata.csv and metadata.jsonl: give one of them",
                    folder->name);
    if (count < 0 || count_in_splits(folder, &found, error) < 0)
        return error->code;
    if (found)
        return fail(error, EINVAL,
                    "the folders in %s are splits, not classes: give one, as in %.*s", folder->name,
                    (int)(strrchr(found, '/') - found), found);
    return fail(error, EINVAL, "%s has no metadata.csv or metadata.jsonl with a file_name column",
                folder->name);
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return file->is_folder
               ? metadata_recognise(file, error)
               : has_extension(file->name, ".csv .tsv .txt .lst " JSON_LINES_EXTENSIONS);
}

static int find_manifest(struct manifest *manifest, const struct source_request *request,
                         size_t number, struct error *error)
{
    const struct source_file *given = &request->files[number];
    if (given->is_folder != request->files->is_folder ||
        !(given->is_folder || request->options || recognises(given, NULL, error)))
        return fail(error, EINVAL, "%s is not a manifest, as %s is", given->name, request->path);
    manifest->files[number] = *given;
    if (!given->is_folder)
        return 0;
    char *path = NULL;
    if (metadata_find(given, &path, error) < 0)
        return error->code;
    if (strings_add(&manifest->texts, path) < 0)
        return fail_no_memory(error);
    return source_file_find(request->store, path, &manifest->files[number], error);
}

static int find_folder(struct manifest *manifest, size_t number, const char *root,
                       struct error *error)
{
    struct source_file base = manifest->files[number];
    size_t length = (size_t)(source_file_base_name(&base) - base.name) - 1;
    char *directory = root ? strdup(root) : strndup(base.name, length);
    if (strings_add(&manifest->texts, directory) < 0)
        return fail_no_memory(error);
    /* Unlike a file system, a store takes two slashes for another name than one. */
    while (is_url(directory) && strlen(directory) > url_root_length(directory) &&
           directory[strlen(directory) - 1] == '/')
        directory[strlen(directory) - 1] = '\0';
    if (root && source_file_find(base.store, directory, &base, error) < 0)
        return error_prefix(error, "root");
    manifest->folders[number] =
        (struct source_file){base.store, .directory = directory, .version = base.version,
                             .is_local = base.is_local, .device = base.device};
    return 0;
}

static bool is_list_of_names(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_array_size(list) > 0;
}

static int manifest_options_parse(const struct source_request *request,
                                  struct manifest_options *options, struct error *error)
{
    *options = (struct manifest_options){.suffix = ""};
    if (!json_object_get(request->options, "manifest"))
        return source_refuse_options(request, error);
    int exact_names = false;
    json_error_t problem;
    if (json_unpack_ex(request->options, &problem, JSON_STRICT,
                       "{s:{s?s, s?s, s?s, s?s, s?s, s?o, s?b}}", "manifest", "root",
                       &options->root, "suffix", &options->suffix, "path_column",
                       &options->path_column, "label_column", &options->label_column,
                       "label_separator", &options->label_separator, "columns", &options->columns,
                       "exact_names", &exact_names) < 0)
        return fail(error, EINVAL,
                    "a manifest takes root, suffix, columns, path_column, label_column, "
                    "label_separator and exact_names: %s",
                    problem.text);
    options->exact_names = exact_names;
    if (options->root && !is_absolute(options->root))
        return fail(error, EINVAL, "a manifest's root must be absolute, unlike '%s'",
                    options->root);
    if (options->columns && !is_list_of_names(options->columns))
        return fail(error, EINVAL, "a manifest's columns must be a list of names");
    if (options->label_separator && !*options->label_separator)
        return fail(error, EINVAL, "a manifest's label_separator must not be empty");
    return 0;
}

static int find_manifests(struct manifest *manifest, const struct source_request *request,
                          struct manifest_set *set, struct error *error)
{
    if (manifest_options_parse(request, &set->options, error) < 0)
        return error->code;
    set->options.is_metadata = request->files->is_folder;
    manifest->suffix_length = strlen(set->options.suffix);
    manifest->files = calloc(request->file_count, sizeof(*manifest->files));
    manifest->folders = calloc(request->file_count, sizeof(*manifest->folders));
    if (!manifest->files || !manifest->folders)
        return fail_no_memory(error);
    for (size_t i = 0; i < request->file_count; i++) {
        if (find_manifest(manifest, request, i, error) < 0 ||
            find_folder(manifest, i, set->options.root, error) < 0)
            return error->code;
    }
    set->request = *request;
    set->request.files = manifest->files;
    set->request.path = manifest->files->name;
    set->folders = manifest->folders;
    return 0;
}

/* False if the row's cell in that column is empty. */
static bool find_file(const struct manifest *manifest, const struct manifest_entry *entry,
                      size_t column, struct source_file *file)
{
    struct manifest_cell cell = {.text = entry->path};
    if (column != PATH_COLUMN && (!manifest_entry_cell(entry, column, &cell) || !cell.number_count))
        return false;
    const struct source_file *folder = &manifest->folders[entry->manifest];
    *file = manifest_listed_file(folder, cell.text);
    source_file_from_listing(file, cell.numbers ? index_take_file(&cell.numbers) : entry->listed,
                             folder);
    return true;
}

/*
 * Hashes the listed values, so that saving the manifest in another dialect keeps checkpoints valid.
 */
static void take_fingerprint(struct manifest *manifest)
{
    struct source *source = &manifest->source;
    for (uint64_t id = 0; id < source->samples; id++) {
        struct manifest_entry entry = manifest_entry(manifest->index, id);
        struct source_file file;
        find_file(manifest, &entry, PATH_COLUMN, &file);
        source_add_file(source, &file);
        source->names_hash = hash_text(entry.path, source->names_hash + (uint64_t)entry.label);
        source->sizes_hash = hash_number(file.size, source->sizes_hash);
    }
}

/* Cache keys cover every file that a field can read, which the fingerprint does not. */
static void add_cache_keys(struct manifest *manifest, const struct manifest_set *set)
{
    struct source *source = &manifest->source;
    for (size_t column = FIRST_NAMED_COLUMN; column < manifest->schema.column_count; column++) {
        if (manifest->schema.columns[column].role != ROLE_FILE)
            continue;
        for (uint64_t id = 0; id < source->samples; id++) {
            struct manifest_entry entry = manifest_entry(manifest->index, id);
            struct source_file file;
            if (find_file(manifest, &entry, column, &file))
                source_add_file(source, &file);
        }
    }
    for (size_t i = 0; i < set->request.file_count; i++)
        source->full_version = hash_number(manifest->files[i].version.key, source->full_version);
    if (set->options.root)
        source->place_hash = hash_text(set->options.root, source->place_hash);
}

static const char *class_name(const struct manifest *manifest, uint64_t label)
{
    return (const char *)index_record(manifest->index, manifest->schema.samples + label).bytes;
}

static size_t class_count(const struct manifest *manifest)
{
    return index_count(manifest->index) - manifest->schema.samples;
}

static int describe_dataset(struct manifest *manifest, const struct manifest_set *set,
                            struct error *error)
{
    struct source *source = &manifest->source;
    if (manifest_index_schema(manifest->index, &manifest->schema, error) < 0)
        return error->code;
    source->samples = manifest->schema.samples;
    for (size_t label = 0; label < class_count(manifest); label++) {
        if (strings_add(&source->classes, strdup(class_name(manifest, label))) < 0)
            return fail_no_memory(error);
    }
    struct column_traits traits = {.has_classes = source->classes.count > 0,
                                   .is_metadata = set->options.is_metadata};
    if (manifest_columns_build(&manifest->columns, &manifest->schema, traits, error) < 0)
        return error->code;
    if (set->options.is_metadata)
        source->order_version = ORDER_VERSION;
    source->columns = manifest->columns.listed;
    source->column_count = manifest->columns.listed_count;
    take_fingerprint(manifest);
    add_cache_keys(manifest, set);
    return 0;
}

static int open_manifest(const struct source_request *request, struct source *source,
                         struct error *error)
{
    struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    struct manifest_set set;
    if (find_manifests(manifest, request, &set, error) < 0 ||
        manifest_index_open(&set, &source->warnings, &manifest->index, error) < 0 ||
        describe_dataset(manifest, &set, error) < 0)
        return error->code;
    return 0;
}

static void free_manifest(struct source *source)
{
    struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    manifest_columns_cleanup(&manifest->columns);
    free(manifest->schema.columns);
    index_free(manifest->index);
    strings_cleanup(&manifest->texts);
    free(manifest->files);
    free(manifest->folders);
    free(manifest);
}

static int get_label(const struct manifest *manifest, const struct manifest_entry *entry,
                     struct value *value, struct error *error)
{
    if (!manifest->schema.has_labels || manifest->schema.columns[LABEL_COLUMN].refusal)
        return -ENOENT;
    struct manifest_cell cell;
    if (!manifest->schema.has_label_lists || !manifest_entry_cell(entry, LABEL_COLUMN, &cell)) {
        value_set_number(value, DTYPE_INT64, &entry->label);
        return 0;
    }
    int64_t *labels = calloc(cell.number_count + 1, sizeof(*labels));
    if (!labels)
        return fail_no_memory(error);
    for (size_t i = 0; i < cell.number_count; i++)
        labels[i] = (int64_t)index_take_number(&cell.numbers);
    *value = (struct value){(uint8_t *)labels,
                            cell.number_count * sizeof(*labels),
                            DTYPE_INT64,
                            1,
                            {(int64_t)cell.number_count},
                            .owned = labels};
    return 0;
}

/* The cell's text, or NULL if out of memory. The caller frees `*made`. */
static const char *text_of(const struct manifest *manifest, const struct manifest_entry *entry,
                           size_t column, char **made)
{
    struct manifest_cell cell;
    if (column == PATH_COLUMN && manifest->suffix_length)
        return *made = strndup(entry->path, strlen(entry->path) - manifest->suffix_length);
    if (column == PATH_COLUMN)
        return entry->path;
    if (manifest_entry_cell(entry, column, &cell))
        return cell.text;
    if (column != LABEL_COLUMN)
        return "";
    return class_count(manifest) ? class_name(manifest, (uint64_t)entry->label)
                                 : (*made = text_format("%" PRId64, entry->label));
}

static int get_cell(const struct manifest *manifest, const struct manifest_entry *entry,
                    struct cell_request request, struct value *value, struct error *error)
{
    AUTO_FREE char *made = NULL;
    const char *text = text_of(manifest, entry, request.column, &made);
    if (!text)
        return fail_no_memory(error);
    const struct manifest_column *column = &manifest->schema.columns[request.column];
    if (request.form == FORM_INTEGER)
        return cell_to_integer(text, value, error);
    if (request.form == FORM_FLOAT)
        return cell_to_float(text, column->has_decimal_comma, value, error);
    if (request.form == FORM_ARRAY)
        return cell_to_array(text, value, error);
    value_set_text(value, text);
    value->owned = TAKE(made);
    bool is_path =
        column->role == ROLE_PATH || column->role == ROLE_FILE; /* a path may be any bytes */
    if (!is_path && text_utf8_prefix(value->bytes, value->size) < value->size)
        return fail(error, EBADMSG, "'%.200s' is not UTF-8: save the manifest as UTF-8", text);
    return 0;
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    struct cell_request request;
    if (!manifest_columns_find(&manifest->columns, column, &request))
        return -ENOENT;
    struct manifest_entry entry = manifest_entry(manifest->index, id);
    if (request.form == FORM_LABEL)
        return get_label(manifest, &entry, value, error);
    if (request.form != FORM_FILE)
        return get_cell(manifest, &entry, request, value, error);
    struct source_file file;
    return find_file(manifest, &entry, request.column, &file)
               ? fetch_value(fetch, &file, 0, file.size, value, error)
               : -ENOENT;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    struct manifest_entry entry = manifest_entry(manifest->index, id);
    struct source_file file;
    find_file(manifest, &entry, PATH_COLUMN, &file);
    source_file_path(&file, name->path);
    snprintf(name->label, sizeof(name->label), "line %" PRIu64 " of %.200s", entry.line,
             source_file_base_name(&manifest->files[entry.manifest]));
}

static void invalidate(const struct source *source)
{
    index_discard(CONTAINER_OF(source, struct manifest, source)->index);
}

const struct source_format manifest_format = {
    .name = "manifest",
    .size = sizeof(struct manifest),
    .recognises = recognises,
    .open = open_manifest,
    .free = free_manifest,
    .get = get,
    .describe = describe,
    .invalidate = invalidate,
};

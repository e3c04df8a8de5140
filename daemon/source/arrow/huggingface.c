#include "source/arrow/huggingface.h"

#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "source/json_file.h"

#define STATE "state.json"
#define INFO "dataset_info.json"
#define SPLITS "dataset_dict.json"
#define MAX_JSON_SIZE (64 * MIB)

int saved_dataset_is_in(const struct source_file *folder, struct error *error)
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
    for (size_t i = 0; i < json_array_size(splits); i++) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof(list) - used, "%s%s", i ? ", " : "",
                 json_string_value(json_array_get(splits, i)) ?: "?");
    }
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

int saved_dataset_find(const struct source_request *request, struct saved_dataset *saved,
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

int saved_dataset_compare(const struct source_request *request, const struct saved_dataset *saved,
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

void saved_dataset_cleanup(struct saved_dataset *saved)
{
    strings_cleanup(&saved->paths);
    free(saved->files);
    json_decref(saved->features);
    json_decref(saved->shown_columns);
}

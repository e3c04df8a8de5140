/* A folder of images, with the labels and the order of torchvision's ImageFolder. */
#include <xxhash.h>

#include "common/util.h"
#include "source/folder/folder_index.h"
#include "source/formats.h"

enum {
    IMAGE,
    PATH,
    LABEL
};

static const struct column columns[] = {
    [IMAGE] = {"image", .kind = COLUMN_IMAGE},
    [PATH] = {"path", COLUMN_TEXT, .hidden = true, .names_sample = true},
    /* Last, as a flat folder has none. */
    [LABEL] = {"label", COLUMN_INT, .has_classes = true},
};

struct image_folder {
    struct source source;
    struct source_file top;
    char *base;
    struct index *index;
    uint64_t first; /* the index's number for sample 0: loose images come before the classes' */
};

static int warn_of_omissions(struct image_folder *folder)
{
    struct strings *warnings = &folder->source.warnings;
    return folder_index_warn(folder->index, folder->base, warnings)
               ?: warn_left_out(warnings, folder->base, "images that are in no class folder",
                                folder_index_entry(folder->index, 0).name, folder->first);
}

static int find_classes(struct image_folder *folder, bool allow_empty, struct error *error)
{
    struct source *source = &folder->source;
    uint64_t total = index_count(folder->index), loose = folder_index_loose_images(folder->index);
    if (total == 0)
        return fail(error, EINVAL,
                    "%s has no images: their names must end in one of %s. For shards, name the "
                    "files, as in %s/*.tar",
                    folder->base, IMAGE_EXTENSIONS, folder->base);
    int64_t empty = -1;
    if (total > loose && folder_index_classes(folder->index, &source->classes, &empty) < 0)
        return fail_no_memory(error);
    if (empty >= 0 && !allow_empty)
        return fail(error, EINVAL,
                    "the class folder %s/%s has no images: remove it, or keep its label with "
                    "feedd.ImageFolder(path, allow_empty=True)",
                    folder->base, source->classes.items[empty]);
    folder->first = source->classes.count ? loose : 0;
    source->samples = total - folder->first;
    source->columns = columns;
    source->column_count = source->classes.count ? ARRAY_SIZE(columns) : LABEL;
    return warn_of_omissions(folder) < 0 ? fail_no_memory(error) : 0;
}

static struct source_file file_of(const struct image_folder *folder, struct folder_entry entry)
{
    struct source_file file = {folder->top.store, folder->base, .name = entry.name};
    source_file_from_listing(&file, entry.listed, &folder->top);
    return file;
}

static int take_fingerprint(struct image_folder *folder, struct error *error)
{
    struct source *source = &folder->source;
    XXH64_state_t *names = XXH64_createState();
    if (!names)
        return fail_no_memory(error);
    XXH64_reset(names, 0);
    for (uint64_t id = 0; id < source->samples; id++) {
        struct folder_entry entry = folder_index_entry(folder->index, folder->first + id);
        struct source_file file = file_of(folder, entry);
        source_add_file(source, &file);
        XXH64_update(names, entry.name, strlen(entry.name) + 1);
        source->sizes_hash = hash_number(file.size, source->sizes_hash);
    }
    source->names_hash = XXH64_digest(names);
    XXH64_freeState(names);
    /* An empty class shifts the labels without appearing in any file name. */
    for (size_t i = 0; i < source->classes.count; i++)
        source->names_hash = hash_text(source->classes.items[i], source->names_hash);
    return 0;
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return file->is_folder || has_extension(file->name, IMAGE_EXTENSIONS);
}

static int open_folder(const struct source_request *request, struct source *source,
                       struct error *error)
{
    if (request->file_count > 1)
        return fail(error, EINVAL,
                    "give one folder of images, or a manifest that lists them, not %zu paths",
                    request->file_count);
    int allow_empty = false;
    json_error_t problem;
    if (request->options && json_unpack_ex(request->options, &problem, JSON_STRICT, "{s?b}",
                                           "allow_empty", &allow_empty))
        return fail(error, EINVAL, "an image folder's one option is allow_empty, true or false: %s",
                    problem.text);

    struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    folder->top = *request->files;
    const char *name = source_file_base_name(request->files);
    folder->base = request->files->is_folder
                       ? strdup(request->path)
                       : strndup(request->path, (size_t)(name - 1 - request->path));
    if (!folder->base)
        return fail_no_memory(error);
    if (folder_index_open(request, false, &source->warnings, &folder->index, error) < 0 ||
        find_classes(folder, allow_empty, error) < 0 || take_fingerprint(folder, error) < 0)
        return error->code;
    return 0;
}

static void free_folder(struct source *source)
{
    struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    index_free(folder->index);
    free(folder->base);
    free(folder);
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    struct folder_entry entry = folder_index_entry(folder->index, folder->first + id);
    if (strcmp(column, columns[IMAGE].name) == 0) {
        struct source_file file = file_of(folder, entry);
        return fetch_value(fetch, &file, 0, file.size, value, error);
    }
    if (strcmp(column, columns[PATH].name) == 0)
        value_set_text(value, entry.name);
    else if (strcmp(column, columns[LABEL].name) == 0 && source->classes.count)
        value_set_number(value, DTYPE_INT64, &(int64_t){(int64_t)entry.label});
    else
        return -ENOENT;
    return 0;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    struct source_file file =
        file_of(folder, folder_index_entry(folder->index, folder->first + id));
    source_file_path(&file, name->path);
}

/* A file rewritten in place does not change its folder's times, so only a read detects it. */
static void invalidate(const struct source *source)
{
    index_discard(CONTAINER_OF(source, struct image_folder, source)->index);
}

const struct source_format image_folder_format = {
    .name = "image folder",
    .size = sizeof(struct image_folder),
    .recognises = recognises,
    .open = open_folder,
    .free = free_folder,
    .get = get,
    .describe = describe,
    .invalidate = invalidate,
};

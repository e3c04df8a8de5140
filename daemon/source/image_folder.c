/* A folder of images, with the labels and the order of torchvision's ImageFolder. */
#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "common/text.h"
#include "common/util.h"
#include "source/walk.h"

#define OTHER_PICTURE_EXTENSIONS ".avif .gif .heic .heif .jfif .jp2 .jxl .pbm .pnm"

enum {
    IMAGE,
    PATH,
    LABEL
};

static const struct column columns[] = {
    [IMAGE] = {"image", COLUMN_IMAGE, .hidden = false},
    [PATH] = {"path", COLUMN_TEXT, .hidden = true},
    [LABEL] = {"label", COLUMN_INT, .hidden = false}, /* last, as a flat folder has none */
};

struct image_file {
    uint64_t name_offset;
    uint64_t size;
    uint32_t label;
};

struct image_folder {
    struct source source;
    int root_fd;
    char *base;
    struct image_file *files;
    size_t files_capacity;
    char *names; /* relative to the base, each ending in NUL */
    size_t names_size, names_capacity;
};

/* Things that were left out, which the user should hear of. */
struct omission {
    size_t count;
    char example[256];
};

struct omissions {
    struct omission hidden_folders, resource_forks, other_pictures, loose_images;
};

static void omit(struct omission *omission, const char *path)
{
    if (omission->count++ == 0)
        snprintf(omission->example, sizeof(omission->example), "%s", path);
}

static bool wants_file(void *context, const char *path, const char *name)
{
    struct omissions *omissions = context;
    if (has_extension(name, OTHER_PICTURE_EXTENSIONS))
        omit(&omissions->other_pictures, path);
    if (!has_extension(name, IMAGE_EXTENSIONS))
        return false;
    if (strncmp(name, "._", 2) != 0)
        return true;
    omit(&omissions->resource_forks, path);
    return false;
}

static int add_file(struct image_folder *folder, const char *name, uint64_t size, uint32_t label)
{
    size_t count = folder->source.samples, name_size = strlen(name) + 1;
    if (array_reserve(&folder->files, &folder->files_capacity, count + 1, sizeof(*folder->files)) ||
        array_reserve(&folder->names, &folder->names_capacity, folder->names_size + name_size, 1))
        return -ENOMEM;
    folder->files[count] = (struct image_file){folder->names_size, size, label};
    memcpy(folder->names + folder->names_size, name, name_size);
    folder->names_size += name_size;
    folder->source.samples++;
    return 0;
}

static int add_files(struct image_folder *folder, const struct walk *walk, struct error *error)
{
    uint32_t label = (uint32_t)folder->source.classes.count;
    for (size_t i = 0; i < walk->count; i++) {
        if (add_file(folder, walk->files[i].path, walk->files[i].size, label) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static int add_classes(struct image_folder *folder, const struct source_request *request,
                       const struct strings *names, struct omissions *omissions,
                       const char **empty_class, struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (name[0] == '.') {
            omit(&omissions->hidden_folders, name);
            continue;
        }
        AUTO(walk)
        struct walk walk = {.request = request, .wants = wants_file, .context = omissions};
        if (walk_tree(&walk, name, error) < 0 || add_files(folder, &walk, error) < 0)
            return error->code;
        if (walk.count == 0 && !*empty_class)
            *empty_class = name;
        if (strings_add(&folder->source.classes, strdup(name)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static int warn(struct image_folder *folder, const struct omission *omission, const char *what)
{
    if (omission->count == 0)
        return 0;
    return strings_add(&folder->source.warnings,
                       text_format("%s: left out %s: %s%s (%zu in all)", folder->base, what,
                                   omission->example, omission->count > 1 ? ", ..." : "",
                                   omission->count));
}

static int warn_of_omissions(struct image_folder *folder, const struct omissions *omissions,
                             struct error *error)
{
    if (warn(folder, &omissions->hidden_folders, "hidden folders, which are not classes") ||
        warn(folder, &omissions->resource_forks, "macOS resource files") ||
        warn(folder, &omissions->other_pictures, "pictures not named " IMAGE_EXTENSIONS) ||
        warn(folder, &omissions->loose_images, "images that are in no class folder"))
        return fail_no_memory(error);
    return 0;
}

static int list_images(struct image_folder *folder, const struct source_request *request,
                       bool allow_empty, struct error *error)
{
    struct omissions omissions = {0};
    AUTO(strings) struct strings subfolders = {0};
    AUTO(walk) struct walk top = {.request = request, .wants = wants_file, .context = &omissions};
    const char *empty_class = NULL;
    if (walk_top(&top, &subfolders, error) < 0 ||
        add_classes(folder, request, &subfolders, &omissions, &empty_class, error) < 0)
        return error->code;

    if (folder->source.samples == 0) {
        strings_cleanup(&folder->source.classes);
        if (add_files(folder, &top, error) < 0)
            return error->code;
    } else if (empty_class && !allow_empty) {
        return fail(error, EINVAL,
                    "the class folder %s/%s has no images: remove it, or keep its label with "
                    "feedd.ImageFolder(path, allow_empty=True)",
                    folder->base, empty_class);
    } else {
        for (size_t i = 0; i < top.count; i++)
            omit(&omissions.loose_images, top.files[i].path);
    }
    if (folder->source.samples == 0)
        return fail(error, EINVAL, "%s has no images: their names must end in one of %s",
                    folder->base, IMAGE_EXTENSIONS);
    return warn_of_omissions(folder, &omissions, error);
}

static int add_lone_image(struct image_folder *folder, uint64_t size, struct error *error)
{
    char *slash = strrchr(folder->base, '/');
    *slash = '\0';
    return add_file(folder, slash + 1, size, 0) < 0 ? fail_no_memory(error) : 0;
}

static void take_fingerprint(struct image_folder *folder)
{
    struct source *source = &folder->source;
    source->names_hash = XXH64(folder->names, folder->names_size, 0);
    /* An empty class moves the labels without naming a file. */
    for (size_t i = 0; i < source->classes.count; i++) {
        const char *name = source->classes.items[i];
        source->names_hash = XXH64(name, strlen(name), source->names_hash);
    }
    for (uint64_t id = 0; id < source->samples; id++) {
        uint64_t size = htole64(folder->files[id].size);
        source->sizes_hash = XXH64(&size, sizeof(size), source->sizes_hash);
    }
}

static bool recognises(const struct source_file *file, const uint8_t *head)
{
    return file->is_folder || has_extension(file->name, IMAGE_EXTENSIONS);
}

static int open_folder(const struct source_request *request, struct source **opened,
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

    struct image_folder *folder = calloc(1, sizeof(*folder));
    if (!folder)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &folder->source;
    source->format = &image_folder_format;
    folder->root_fd = request->root_fd;
    if (!(folder->base = strdup(request->path)))
        return fail_no_memory(error);

    int result = request->files->is_folder ? list_images(folder, request, allow_empty, error)
                                           : add_lone_image(folder, request->files->size, error);
    if (result < 0)
        return result;
    source->columns = columns;
    source->column_count = source->classes.count ? ARRAY_SIZE(columns) : LABEL;
    take_fingerprint(folder);
    *opened = TAKE(source);
    return 0;
}

static void free_folder(struct source *source)
{
    struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    free(folder->base);
    free(folder->files);
    free(folder->names);
    free(folder);
}

static struct source_file file_of(const struct image_folder *folder, uint64_t id)
{
    const struct image_file *file = &folder->files[id];
    return (struct source_file){folder->root_fd, folder->base, folder->names + file->name_offset,
                                .size = file->size};
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct image_folder *folder = CONTAINER_OF(source, struct image_folder, source);
    struct source_file file = file_of(folder, id);
    if (strcmp(column, columns[IMAGE].name) == 0) {
        value->size = file.size;
        return fetch_bytes(fetch, &file, 0, file.size, &value->bytes, error);
    }
    if (strcmp(column, columns[PATH].name) == 0)
        value_set_text(value, file.name);
    else if (strcmp(column, columns[LABEL].name) == 0 && source->classes.count)
        value_set_number(value, DTYPE_INT64, &(int64_t){folder->files[id].label});
    else
        return -ENOENT;
    return 0;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    struct source_file file = file_of(CONTAINER_OF(source, struct image_folder, source), id);
    source_file_path(&file, name->path);
}

const struct source_format image_folder_format = {
    .name = "image folder",
    .recognises = recognises,
    .open = open_folder,
    .free = free_folder,
    .get = get,
    .describe = describe,
};

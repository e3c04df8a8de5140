#include "source/folder/walk.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "store/names.h"

struct ancestor {
    const struct ancestor *parent;
    uint64_t device, inode;
};

static int fail_on(const struct walk *walk, const char *path, int result, struct error *error)
{
    if (result == -ENOMEM)
        return fail_no_memory(error);
    return fail(error, storage_errno(-result), "cannot read %s/%s: %s", walk->request->path, path,
                store_strerror(walk->request->path, result));
}

/* One folder, while it is being listed. */
struct visit {
    struct walk *walk;
    const char *folder;
    struct strings *subfolders; /* NULL if only the folder's version is wanted */
    struct error *error;
    bool has_failed;
};

static int add_entry(struct walk *walk, const char *folder, const struct store_entry *entry,
                     struct strings *folders, struct error *error)
{
    const char *name = entry->name;
    AUTO_FREE char *path = text_format("%s%s%s", folder, *folder ? "/" : "", name);
    if (!path)
        return fail_no_memory(error);
    if (entry->kind == FILE_FOLDER)
        return strings_add(folders, TAKE(path)) < 0 ? fail_no_memory(error) : 0;

    bool wanted = walk->wants(walk->context, path, name);
    if (!wanted && entry->kind != FILE_UNKNOWN)
        return 0;
    struct file_status status = {0};
    int result = entry->stat(entry, &status);
    /* A dead link beside the class folders may have been a class, and would shift the labels. */
    bool may_be_class = !*folder && !strchr(name, '.');
    if (result == -ENOENT && (wanted || may_be_class))
        return fail(error, EIO, "%s/%s is a link to something that does not exist",
                    walk->request->path, path);
    if (result < 0 && result != -ENOENT)
        return fail_on(walk, path, result, error);

    if (result == 0 && status.kind == FILE_FOLDER)
        return strings_add(folders, TAKE(path)) < 0 ? fail_no_memory(error) : 0;
    if (!wanted)
        return 0;
    if (status.kind != FILE_REGULAR)
        return fail(error, EIO, "%s/%s is not a regular file", walk->request->path, path);
    if (strlen(walk->request->path) + 1 + strlen(path) >= PATH_MAX)
        return fail_on(walk, path, -ENAMETOOLONG, error);

    if (array_reserve(&walk->files, &walk->capacity, walk->count + 1, sizeof(*walk->files)) < 0)
        return fail_no_memory(error);
    size_t name_offset = strlen(path) - strlen(name);
    walk->files[walk->count++] =
        (struct walk_file){TAKE(path), name_offset, listed_file_of(&status, walk->request->files)};
    return 0;
}

static int visit_entry(void *context, const struct store_entry *entry)
{
    struct visit *visit = context;
    int result = source_advance(visit->walk->request, 1, visit->error);
    if (result == 0 && visit->subfolders)
        result = add_entry(visit->walk, visit->folder, entry, visit->subfolders, visit->error);
    visit->has_failed = result < 0;
    return result;
}

static int visit_folder(struct visit visit, struct store_listing *listing)
{
    const struct source_request *request = visit.walk->request;
    AUTO_FREE char *path = text_format("%s/%s", request->path, visit.folder);
    struct store_listing asked = {visit_entry, &visit, .wants_version_only = !visit.subfolders};
    int result = path ? request->store->ops->list(request->store, path, &asked) : -ENOMEM;
    *listing = (struct store_listing){.folder = asked.folder, .version = asked.version};
    if (result == 0 || visit.has_failed)
        return result;
    if (result == -EMEDIUMTYPE)
        return fail(visit.error, EINVAL, "%s is in procfs or sysfs, which feedd does not read",
                    path);
    return fail_on(visit.walk, visit.folder, result, visit.error);
}

int walk_folder_version(const struct source_request *request, const char *path, uint64_t *version,
                        struct error *error)
{
    struct store_listing listing;
    struct walk walk = {.request = request};
    int result = visit_folder((struct visit){&walk, path, .error = error}, &listing);
    *version = listing.version;
    return result;
}

/* Adds a folder's files and lists its subfolders. Fills in `self`. */
static int list_folder(struct walk *walk, const char *path, struct ancestor *self,
                       struct strings *folders, struct error *error)
{
    struct store_listing listing;
    int result = visit_folder((struct visit){walk, path, folders, .error = error}, &listing);
    if (result < 0)
        return result;
    self->device = listing.folder.device;
    self->inode = listing.folder.inode;
    for (const struct ancestor *above = self->parent; above; above = above->parent) {
        if (above->device == self->device && above->inode == self->inode)
            return fail(error, EINVAL, "%s/%s is a link to a folder that holds it: remove the link",
                        walk->request->path, path);
    }
    walk->listed(walk->context, path, listing.version);
    return 0;
}

static int descend(struct walk *walk, const char *folder, const struct ancestor *parent,
                   struct error *error)
{
    AUTO(strings) struct strings folders = {0};
    struct ancestor self = {.parent = parent};
    int result = list_folder(walk, folder, &self, &folders, error);
    for (size_t i = 0; result == 0 && i < folders.count; i++)
        result = descend(walk, folders.items[i], &self, error);
    return result;
}

static int compare_names(const char *left, const char *right)
{
    return names_compare(left, strlen(left), right, strlen(right));
}

static int compare_folders(const void *left, const void *right)
{
    return compare_names(*(char *const *)left, *(char *const *)right);
}

/* Directories compare as whole strings, so "a-b" comes between "a" and "a/b". */
static int compare_files(const void *left_file, const void *right_file)
{
    const struct walk_file *left = left_file, *right = right_file;
    size_t left_length = left->name_offset - (left->name_offset > 0);
    size_t right_length = right->name_offset - (right->name_offset > 0);
    int order = names_compare(left->path, left_length, right->path, right_length);
    if (order != 0)
        return order;
    return compare_names(left->path + left->name_offset, right->path + right->name_offset);
}

static void sort_from(struct walk *walk, size_t first)
{
    if (walk->count > first)
        qsort(walk->files + first, walk->count - first, sizeof(*walk->files), compare_files);
}

int walk_top(struct walk *walk, struct strings *folders, struct error *error)
{
    size_t first = walk->count;
    struct ancestor self = {0};
    int result = list_folder(walk, "", &self, folders, error);
    sort_from(walk, first);
    if (folders->count > 1)
        qsort(folders->items, folders->count, sizeof(*folders->items), compare_folders);
    return result;
}

int walk_tree(struct walk *walk, const char *folder, struct error *error)
{
    size_t first = walk->count;
    int result = descend(walk, folder, NULL, error);
    sort_from(walk, first);
    return result;
}

void walk_cleanup(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        free(walk->files[i].path);
    free(TAKE(walk->files));
    walk->count = walk->capacity = 0;
}

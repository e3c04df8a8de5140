#include "source/walk.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "rootfs.h"
#include "source/names.h"
#include "storage/retry.h"

struct ancestor {
    const struct ancestor *parent;
    dev_t device;
    ino_t inode;
};

static int fail_on(const struct walk *walk, const char *path, int result, struct error *error)
{
    if (result == -ENOMEM)
        return fail_no_memory(error);
    return fail(error, storage_errno(-result), "cannot read %s/%s: %s", walk->request->path, path,
                strerror(-result));
}

static int open_path(const struct walk *walk, const char *path, int flags)
{
    AUTO_FREE char *full = text_format("%s/%s", walk->request->path, path);
    return full ? rootfs_open(walk->request->root_fd, full, flags) : -ENOMEM;
}

static int stat_entry(const struct walk *walk, int folder_fd, const char *name, const char *path,
                      struct stat *status)
{
    int result = fstatat(folder_fd, name, status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
    if (result == 0 ? !S_ISLNK(status->st_mode) : storage_errno(-result) != ECOMM)
        return result;
    /* By its whole path: a link's target starts at the client's root, and a handle may be stale. */
    AUTO_FREE char *full = text_format("%s/%s", walk->request->path, path);
    return full ? rootfs_stat(walk->request->root_fd, full, status) : -ENOMEM;
}

static int add_entry(struct walk *walk, int folder_fd, const char *folder,
                     const struct dirent *entry, struct strings *folders, struct error *error)
{
    const char *name = entry->d_name;
    AUTO_FREE char *path = text_format("%s%s%s", folder, *folder ? "/" : "", name);
    if (!path)
        return fail_no_memory(error);
    if (entry->d_type == DT_DIR)
        return strings_add(folders, TAKE(path)) < 0 ? fail_no_memory(error) : 0;

    bool wanted = walk->wants(walk->context, path, name);
    if (!wanted && entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return 0;
    struct stat status = {0};
    int result = stat_entry(walk, folder_fd, name, path, &status);
    /* A dead link beside the class folders may have been a class, and would shift the labels. */
    bool may_be_class = !*folder && !strchr(name, '.');
    if (result == -ENOENT && (wanted || may_be_class))
        return fail(error, EIO, "%s/%s is a link to something that does not exist",
                    walk->request->path, path);
    if (result < 0 && result != -ENOENT)
        return fail_on(walk, path, result, error);

    if (result == 0 && S_ISDIR(status.st_mode))
        return strings_add(folders, TAKE(path)) < 0 ? fail_no_memory(error) : 0;
    if (!wanted)
        return 0;
    if (!S_ISREG(status.st_mode))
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

/* An open folder, whose version is complete once every entry has been read. */
struct folder {
    const char *path;
    DIR *directory;
    struct stat status;
    bool is_versioned_by_names; /* as its times cannot be trusted */
    uint64_t version;
};

static void folder_cleanup(struct folder *folder)
{
    if (folder->directory)
        closedir(folder->directory);
}

static int folder_open(const struct walk *walk, struct folder *folder, struct error *error)
{
    AUTO_CLOSE int fd = open_path(walk, folder->path, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || fstat(fd, &folder->status) < 0)
        return fail_on(walk, folder->path, fd < 0 ? fd : -errno, error);
    struct filesystem filesystem = filesystem_of(fd);
    if (filesystem.is_kernel_view)
        return fail(error, EINVAL, "%s/%s is in procfs or sysfs, which feedd does not read",
                    walk->request->path, folder->path);
    folder->is_versioned_by_names = filesystem.has_frozen_folder_times;
    if (!folder->is_versioned_by_names)
        folder->version = file_version_of(&folder->status, !filesystem.has_unstable_inodes).key;
    if (!(folder->directory = fdopendir(fd)))
        return fail_on(walk, folder->path, -errno, error);
    take_fd(&fd);
    return 0;
}

/* Returns 1 with an entry, and 0 after the last. */
static int folder_next(const struct walk *walk, struct folder *folder, const struct dirent **entry,
                       struct error *error)
{
    do {
        errno = 0;
        if (!(*entry = readdir(folder->directory)))
            return errno ? fail_on(walk, folder->path, -errno, error) : 0;
        if (source_advance(walk->request, 1, error) < 0)
            return error->code;
    } while (strcmp((*entry)->d_name, ".") == 0 || strcmp((*entry)->d_name, "..") == 0);
    /* A sum, since entries come in any order. */
    if (folder->is_versioned_by_names)
        folder->version += hash_text((*entry)->d_name, 0);
    return 1;
}

int walk_folder_version(const struct source_request *request, const char *path, uint64_t *version,
                        struct error *error)
{
    const struct walk walk = {.request = request};
    AUTO(folder) struct folder folder = {.path = path};
    int result = folder_open(&walk, &folder, error);
    if (result == 0 && folder.is_versioned_by_names) {
        for (const struct dirent *entry; (result = folder_next(&walk, &folder, &entry, error)) > 0;)
            continue;
    }
    *version = folder.version;
    return result;
}

/* Adds a folder's files and lists its subfolders. Fills in `self`. */
static int list_folder(struct walk *walk, const char *path, struct ancestor *self,
                       struct strings *folders, struct error *error)
{
    AUTO(folder) struct folder folder = {.path = path};
    int result = folder_open(walk, &folder, error);
    if (result < 0)
        return result;
    self->device = folder.status.st_dev;
    self->inode = folder.status.st_ino;
    for (const struct ancestor *above = self->parent; above; above = above->parent) {
        if (above->device == self->device && above->inode == self->inode)
            return fail(error, EINVAL, "%s/%s is a link to a folder that holds it: remove the link",
                        walk->request->path, path);
    }
    for (const struct dirent *entry; (result = folder_next(walk, &folder, &entry, error)) > 0;) {
        if (add_entry(walk, dirfd(folder.directory), path, entry, folders, error) < 0)
            return error->code;
    }
    if (result == 0)
        walk->listed(walk->context, path, folder.version);
    return result;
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

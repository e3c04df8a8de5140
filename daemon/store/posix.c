#include "store/posix.h"

#include <dirent.h>
#include <pthread.h>
#include <string.h>

#include "common/text.h"
#include "store/rootfs.h"

struct posix_store {
    struct store store;
    int root_fd;
    bool owns_root_fd;

    /* The latest device's file system. Asking again would cost a network mount a round trip. */
    pthread_mutex_t lock;
    dev_t known_device;
    struct filesystem known_filesystem;
};

struct open_folder {
    struct store_entry entry; /* the one being visited */
    struct store *store;
    const char *path;
    DIR *directory;
    int fd; /* the directory's */
    dev_t device;
    struct filesystem filesystem;
};

static struct posix_store *posix_of(struct store *store)
{
    return CONTAINER_OF(store, struct posix_store, store);
}

static struct filesystem find_filesystem(struct posix_store *posix, int fd, dev_t device)
{
    pthread_mutex_lock(&posix->lock);
    bool is_known = device != 0 && device == posix->known_device;
    struct filesystem filesystem = posix->known_filesystem;
    pthread_mutex_unlock(&posix->lock);
    if (is_known)
        return filesystem;
    filesystem = filesystem_of(fd);
    pthread_mutex_lock(&posix->lock);
    posix->known_device = device;
    posix->known_filesystem = filesystem;
    pthread_mutex_unlock(&posix->lock);
    return filesystem;
}

static struct file_status status_of(struct stat found, struct filesystem filesystem)
{
    /* Frozen times are often those of the mount, and a new mount must not outdate an index. */
    if (S_ISDIR(found.st_mode) && filesystem.has_frozen_folder_times)
        found.st_mtim = found.st_ctim = (struct timespec){0};
    return (struct file_status){
        .kind = S_ISREG(found.st_mode)   ? FILE_REGULAR
                : S_ISDIR(found.st_mode) ? FILE_FOLDER
                                         : FILE_SPECIAL,
        .size = (uint64_t)found.st_size,
        .version = file_version_of(&found, !filesystem.has_unstable_inodes),
        .device = found.st_dev,
        .inode = found.st_ino,
        .is_local = filesystem.is_local,
        .is_shared = filesystem.is_shared,
    };
}

static int posix_stat(struct store *store, const char *path, struct file_status *status)
{
    AUTO_CLOSE int fd = rootfs_open(posix_of(store)->root_fd, path, O_PATH);
    struct stat found;
    if (fd < 0 || fstat(fd, &found) < 0)
        return fd < 0 ? fd : -errno;
    *status = status_of(found, find_filesystem(posix_of(store), fd, found.st_dev));
    return 0;
}

static int stat_entry(const struct store_entry *entry, struct file_status *status)
{
    const struct open_folder *folder = CONTAINER_OF(entry, struct open_folder, entry);
    struct stat found;
    if (fstatat(folder->fd, entry->name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
        !S_ISLNK(found.st_mode) && found.st_dev == folder->device) {
        *status = status_of(found, folder->filesystem);
        return 0;
    }
    /* By the whole path: a link's target starts at the client's root, and a handle may be stale. */
    AUTO_FREE char *path = text_format("%s/%s", folder->path, entry->name);
    return path ? store_stat(folder->store, path, status) : -ENOMEM;
}

static enum file_kind kind_of(const struct dirent *entry)
{
    switch (entry->d_type) {
    case DT_REG:
        return FILE_REGULAR;
    case DT_DIR:
        return FILE_FOLDER;
    case DT_LNK:
    case DT_UNKNOWN:
        return FILE_UNKNOWN;
    default:
        return FILE_SPECIAL;
    }
}

static int visit_entries(struct open_folder *folder, struct store_listing *listing)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder->directory);
        if (!entry)
            return -errno;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        /* A sum, since entries come in any order. */
        if (folder->filesystem.has_frozen_folder_times)
            listing->version += XXH3_64bits(entry->d_name, strlen(entry->d_name));
        folder->entry = (struct store_entry){entry->d_name, kind_of(entry), stat_entry};
        int result = listing->visit(listing->context, &folder->entry);
        if (result < 0)
            return result;
    }
}

static int posix_list(struct store *store, const char *path, struct store_listing *listing)
{
    AUTO_CLOSE int fd = rootfs_open(posix_of(store)->root_fd, path, O_RDONLY | O_DIRECTORY);
    struct stat found;
    if (fd < 0 || fstat(fd, &found) < 0)
        return fd < 0 ? fd : -errno;
    struct open_folder folder = {.store = store, .path = path, .device = found.st_dev};
    folder.filesystem = find_filesystem(posix_of(store), fd, found.st_dev);
    if (folder.filesystem.is_kernel_view)
        return -EMEDIUMTYPE;
    listing->folder = status_of(found, folder.filesystem);
    listing->version = listing->folder.version.key;
    if (listing->wants_version_only && !folder.filesystem.has_frozen_folder_times)
        return 0;
    if (!(folder.directory = fdopendir(fd)))
        return -errno;
    folder.fd = take_fd(&fd);
    int result = visit_entries(&folder, listing);
    closedir(folder.directory);
    return result;
}

static void posix_prepare(struct store *store, struct read_request *request)
{
    request->root_fd = posix_of(store)->root_fd;
}

static int posix_read(struct store *store, struct read_request *request)
{
    request->root_fd = posix_of(store)->root_fd;
    return read_blocking(request);
}

static void posix_free(struct store *store)
{
    if (posix_of(store)->owns_root_fd)
        close_fd(&posix_of(store)->root_fd);
    free(posix_of(store));
}

static const struct store_ops posix_ops = {
    .stat = posix_stat,
    .list = posix_list,
    .read = posix_read,
    .prepare = posix_prepare,
    .free = posix_free,
};

struct store *posix_store_borrowing(int root_fd)
{
    struct posix_store *posix = malloc(sizeof(*posix));
    if (!posix)
        return NULL;
    *posix = (struct posix_store){
        {&posix_ops, .references = 1}, root_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    return &posix->store;
}

struct store *posix_store_new(int root_fd)
{
    struct store *store = posix_store_borrowing(root_fd);
    if (store)
        posix_of(store)->owns_root_fd = true;
    else
        close_fd(&root_fd);
    return store;
}

#include "store/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/patterns.h"
#include "common/text.h"
#include "common/util.h"

static struct listed_file pack_listed(uint64_t size, const struct file_version *version,
                                      bool is_on_same_device)
{
    return (struct listed_file){size, 2 * (uint64_t)file_version_pack(version) + is_on_same_device};
}

struct listed_file listed_file_of(const struct file_status *status,
                                  const struct source_file *lister)
{
    return pack_listed(status->size, &status->version, status->device == lister->device);
}

struct listed_file listed_file_alone(const struct source_file *file)
{
    return pack_listed(file->size, &file->version, true);
}

void source_file_from_listing(struct source_file *file, struct listed_file listed,
                              const struct source_file *lister)
{
    bool is_on_same_device = listed.traits % 2;
    file->size = listed.size;
    file->version = file_version_unpack((uint32_t)(listed.traits / 2),
                                        is_on_same_device ? &lister->version : NULL);
    file->is_local = lister->is_local && is_on_same_device;
}

static struct source_file file_with_status(struct store *store, const char *path,
                                           const struct file_status *status)
{
    return (struct source_file){
        .store = store,
        .name = path,
        .size = status->size,
        .version = status->version,
        .device = status->device,
        .is_folder = status->kind == FILE_FOLDER,
        .is_local = status->is_local,
    };
}

int source_file_find(struct store *store, const char *path, struct source_file *file,
                     struct error *error)
{
    struct file_status status = {0};
    int result = store_stat(store, path, &status);
    if (result == -ENOENT || result == -ENOTDIR)
        return fail(error, EINVAL, "%.900s does not exist: %s", path,
                    is_url(path) ? store_strerror(path, result) : "check the path of the dataset");
    if (result < 0)
        return fail(error, result == -EINVAL ? EINVAL : storage_errno(-result),
                    "cannot open %.900s: %s", path, store_strerror(path, result));
    if (status.kind == FILE_SPECIAL)
        return fail(error, EINVAL,
                    "%s is not a dataset that feedd can read: it is not a regular file", path);
    *file = file_with_status(store, path, &status);
    return 0;
}

int lookup_outcome(int result, const char *path, struct error *error)
{
    static const int absent[] = {ENOENT, ENOTDIR, EISDIR, EINVAL, ENAMETOOLONG,
                                 ELOOP,  EXDEV,   EACCES, EPERM};
    if (result >= 0)
        return 1;
    for (size_t i = 0; i < ARRAY_SIZE(absent); i++) {
        if (result == -absent[i])
            return 0;
    }
    return fail(error, storage_errno(-result), "cannot open %s: %s", path,
                store_strerror(path, result));
}

int path_exists(struct store *store, const char *path, size_t length, struct error *error)
{
    AUTO_FREE char *part = strndup(path, length);
    struct file_status status;
    return part ? lookup_outcome(store_stat(store, part, &status), part, error)
                : fail_no_memory(error);
}

int source_file_look_for(struct store *store, const char *path, struct source_file *file,
                         struct error *error)
{
    struct file_status status = {0};
    int found = lookup_outcome(store_stat(store, path, &status), path, error);
    if (found <= 0 || status.kind != FILE_REGULAR)
        return MIN(found, 0);
    *file = file_with_status(store, path, &status);
    return 1;
}

int folder_has(const struct source_file *folder, const char *name, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/%s", folder->name, name);
    if (!path)
        return fail_no_memory(error);
    return source_file_look_for(folder->store, path, &(struct source_file){0}, error);
}

static int exists(void *store, const char *path, size_t length, struct error *error)
{
    return path_exists(store, path, length, error);
}

static int offer(void *matches, const struct store_entry *entry)
{
    return glob_matches_offer(matches, entry->name);
}

static int list(void *context, const char *folder, struct glob_matches *matches,
                struct error *error)
{
    struct store *store = context;
    struct store_listing listing = {offer, .context = matches};
    int result = store->ops->list(store, folder, &listing);
    if (result >= 0 || result == -ENOENT || result == -ENOTDIR || result == -EMEDIUMTYPE)
        return 0;
    return fail(error, result == -EOPNOTSUPP ? EINVAL : storage_errno(-result),
                "cannot list %s: %s", folder, store_strerror(folder, result));
}

int pattern_expand(struct store *store, const char *pattern, struct strings *paths,
                   struct error *error)
{
    return pattern_expand_in((struct pattern_files){exists, list, store}, pattern, paths, error);
}

void source_file_path(const struct source_file *file, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s%s%s", file->directory ?: "", file->directory ? "/" : "",
             file->name);
}

const char *source_file_base_name(const struct source_file *file)
{
    const char *slash = strrchr(file->name, '/');
    return slash ? slash + 1 : file->name;
}

struct file_reader file_reader_for(const struct source_file *file)
{
    return (struct file_reader){file,
                                {.store = file->store,
                                 .is_local = file->is_local,
                                 .keeps_open = true,
                                 .file_size = file->size,
                                 .version = file->version,
                                 .fd = -1}};
}

void file_reader_cleanup(struct file_reader *reader)
{
    if (reader->file)
        close_fd(&reader->request.fd);
}

int file_read(struct file_reader *reader, void *buffer, size_t size, uint64_t offset,
              struct error *error)
{
    const struct source_file *file = reader->file;
    if (size > 0 && (offset > file->size || size > file->size - offset))
        return fail(error, EBADMSG, "the file is cut short at byte %" PRIu64,
                    MAX(offset, file->size));
    char path[PATH_MAX];
    if (file->directory)
        source_file_path(file, path);
    struct read_request *request = &reader->request;
    request->path = file->directory ? path : file->name;
    request->offset = offset;
    request->length = size;
    request->data = buffer;
    struct error cause; /* as a read sets its error even if it succeeds */
    request->error = &cause;
    int result = store_read(request);
    request->path = NULL;
    request->error = NULL;
    if (result < 0)
        *error = cause;
    return result;
}

void file_reader_forget(const struct file_reader *reader, uint64_t offset, uint64_t length)
{
    posix_fadvise(reader->request.fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED);
}

int source_file_read(const struct source_file *file, void *buffer, size_t size, uint64_t offset,
                     struct error *error)
{
    AUTO(file_reader) struct file_reader reader = file_reader_for(file);
    return file_read(&reader, buffer, size, offset, error);
}

int source_file_check_allowed(const struct source_file *file, struct error *error)
{
    AUTO(file_reader) struct file_reader reader = file_reader_for(file);
    reader.request.keeps_open = false; /* a scan would answer an empty read by itself */
    return file_read(&reader, NULL, 0, 0, error);
}

int source_file_read_head(const struct source_file *file, uint8_t head[SOURCE_HEAD_SIZE],
                          struct error *error)
{
    return source_file_read(file, head, MIN(SOURCE_HEAD_SIZE, file->size), 0, error);
}

bool has_extension(const char *name, const char *extensions)
{
    size_t end = is_web_url(name) ? strcspn(name, "?") : strlen(name);
    const char *extension = memrchr(name, '.', end);
    if (!extension)
        return false;
    size_t length = (size_t)(name + end - extension);
    for (const char *known = extensions; known; known = strchr(known + 1, '.')) {
        if (strcspn(known, " ") == length && strncasecmp(known, extension, length) == 0)
            return true;
    }
    return false;
}

#include "source/manifest/paths.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "source/manifest/text.h"

#define MAX_EXTENSION_LENGTH 4

bool has_media_extension(const char *text)
{
    return has_extension(text, PICTURE_EXTENSIONS " " AUDIO_EXTENSIONS " .avif .heic .jxl .m4a");
}

bool has_some_extension(const char *text)
{
    const char *dot = strrchr(text, '.');
    if (!dot || !isalpha((unsigned char)dot[1]))
        return false;
    size_t length = 0;
    while (isalnum((unsigned char)dot[1 + length]))
        length++;
    return !dot[1 + length] && length <= MAX_EXTENSION_LENGTH;
}

struct source_file manifest_listed_file(const struct source_file *folder, const char *path)
{
    return (struct source_file){folder->store, is_absolute(path) ? NULL : folder->directory,
                                .name = path};
}

int manifest_measure(const struct source_file *folder, const char *path, struct listed_file *listed)
{
    struct source_file file = manifest_listed_file(folder, path);
    char whole[PATH_MAX];
    source_file_path(&file, whole);
    if (strlen(whole) == PATH_MAX - 1)
        return -ENAMETOOLONG;
    struct file_status status;
    int result = store_stat(file.store, whole, &status);
    if (result < 0)
        return result;
    *listed = listed_file_of(&status, folder);
    return status.kind == FILE_REGULAR ? 0 : status.kind == FILE_FOLDER ? -EISDIR : -EINVAL;
}

static int measure_with_either_slash(const struct source_file *folder, char *path,
                                     struct listed_file *listed)
{
    int result = manifest_measure(folder, path, listed);
    if (result != -ENOENT || !strchr(path, '\\'))
        return result;
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return manifest_measure(folder, path, listed);
}

/* Lists such as Places365's start each path with a slash, although the path is relative. */
static int measure_as_meant(const struct source_file *folder, char *path,
                            struct listed_file *listed)
{
    int result = measure_with_either_slash(folder, path, listed);
    if (result != -ENOENT || *path != '/' || manifest_measure(folder, path + 1, listed) < 0)
        return result;
    memmove(path, path + 1, strlen(path));
    return 0;
}

int manifest_file_exists(const struct source_file *folder, const char *cell, const char *suffix,
                         struct error *error)
{
    /* A guess must not send requests to whatever hosts the cells name. */
    if (!*cell || is_url(cell))
        return 0;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s", cell, suffix);
    struct listed_file listed;
    int result = measure_as_meant(folder, path, &listed);
    char whole[PATH_MAX];
    struct source_file file = manifest_listed_file(folder, path);
    source_file_path(&file, whole);
    return lookup_outcome(result, whole, error);
}

int manifest_find_file(const struct source_file *folder, char *path, struct listed_file *listed,
                       struct error *error)
{
    int result = measure_as_meant(folder, path, listed);
    if (result == 0)
        return 0;
    char whole[PATH_MAX];
    struct source_file file = manifest_listed_file(folder, path);
    source_file_path(&file, whole);
    if (result == -ENOENT || result == -ENOTDIR)
        return fail(error, EINVAL, "%.700s does not exist%s", whole,
                    manifest_is_plain_text(path) ? "" : ": save the manifest as UTF-8");
    /* For a URL, -EINVAL means a wrong setting, such as the region. */
    if (result == -EISDIR || (result == -EINVAL && !is_url(whole)))
        return fail(error, EINVAL, "%.700s is not a regular file", whole);
    if (lookup_outcome(result, whole, error) < 0)
        return error->code;
    return fail(error, EINVAL, "cannot open %.700s: %s", whole, store_strerror(whole, result));
}

bool manifest_is_foreign_url(const struct source_file *folder, const char *own_path,
                             const char *cell)
{
    const char *home = is_absolute(own_path) ? own_path : folder->directory;
    size_t length = url_root_length(cell);
    return length > 0 && (length != url_root_length(home) || memcmp(cell, home, length) != 0);
}

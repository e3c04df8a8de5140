#include "source/manifest/metadata.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"

#define HEAD_SIZE (64 * KIB)
#define PATH_COLUMN_NAME "file_name"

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

int metadata_recognise(const struct source_file *folder, struct error *error)
{
    AUTO_FREE char *path = NULL;
    int count = count_in(folder, "", &path, error) ?: count_in_splits(folder, &path, error);
    return MIN(count, 1);
}

int metadata_find(const struct source_file *folder, char **path, struct error *error)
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

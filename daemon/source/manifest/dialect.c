#include "source/manifest/dialect.h"

#include <ctype.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "rootfs.h"

#define MAX_LEADING_ROWS 20
#define MAX_TRIAL_SIZE (64 * KIB) /* more than a line, since a quoted cell may span several */

/* Some that feedd cannot decode too, so that such a row is not taken for a title. */
#define MEDIA_EXTENSIONS \
    IMAGE_EXTENSIONS " " MANIFEST_AUDIO_EXTENSIONS " .gif .jfif .avif .heic .jxl .m4a"

/* Best first. */
static const char *const path_names[] = {
    "path", "filepath",  "imagepath", "imgpath", "audiopath", "filename", "file", "image",
    "img",  "imagefile", "imagename", "audio",   "fname",     "wav",      NULL};
static const char *const label_names[] = {
    "label", "labels",    "class",     "target",   "labelid", "classid", "classindex",
    "cls",   "classname", "labelname", "category", "y",       NULL};

struct source_file manifest_listed_file(const struct source_file *folder, const char *path)
{
    return (struct source_file){folder->root_fd, *path == '/' ? NULL : folder->directory,
                                .name = path};
}

int manifest_measure(const struct source_file *folder, const char *path, struct listed_file *listed)
{
    struct source_file file = manifest_listed_file(folder, path);
    char whole[PATH_MAX];
    source_file_path(&file, whole);
    if (strlen(whole) == PATH_MAX - 1)
        return -ENAMETOOLONG;
    struct stat status;
    int result = rootfs_stat(file.root_fd, whole, &status);
    if (result < 0)
        return result;
    *listed = listed_file_of(&status, folder);
    return S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
}

/* One row cut into cells, leaving the text as it is. */
struct trial {
    char *copy;
    struct cells cells;
};

static void trial_cleanup(struct trial *trial)
{
    free(trial->copy);
    cells_cleanup(&trial->cells);
}

/* Bad quotes are reported later, with their line. */
static int trial_split(struct trial *trial, const char *line, char separator, struct error *error)
{
    free(trial->copy);
    char *cursor = trial->copy = strndup(line, MAX_TRIAL_SIZE);
    if (!cursor)
        return fail_no_memory(error);
    int result = cells_take_row(&trial->cells, separator, &cursor, &(size_t){0}, error);
    return result == -EBADMSG ? 0 : result;
}

/* "File Name" is "filename". */
static bool is_called(const char *cell, const char *name)
{
    for (; *cell; cell++) {
        if (!strchr(" _-#", *cell) && tolower((unsigned char)*cell) != *name++)
            return false;
    }
    return !*name;
}

static size_t find_named(const struct cells *header, const char *const *names)
{
    for (; *names; names++) {
        for (size_t column = 0; column < header->count; column++) {
            if (is_called(header->items[column], *names))
                return column;
        }
    }
    return NO_COLUMN;
}

static int names_file(const struct source_file *folder, const char *cell, bool must_exist,
                      struct error *error)
{
    if (!must_exist)
        return has_extension(cell, MEDIA_EXTENSIONS);
    struct listed_file file;
    return *cell ? lookup_outcome(manifest_measure(folder, cell, &file), cell, error) : 0;
}

/* 1 if one of `separators` makes a cell name a file. A file that exists is the better evidence. */
static int try_as_sample(const struct source_file *folder, const char *line, const char *separators,
                         struct trial *row, struct dialect *dialect, struct error *error)
{
    for (int must_exist = 1; must_exist >= 0; must_exist--) {
        for (const char *separator = separators; *separator; separator++) {
            bool by_space = *separator == SEPARATOR_LAST_SPACE;
            if (separators[1] && *separator != SEPARATOR_NONE &&
                !memchr(line, *separator, strcspn(line, "\n")))
                continue;
            if (trial_split(row, line, *separator, error) < 0)
                return error->code;
            for (size_t i = 0; i < (by_space ? row->cells.count == 2 : row->cells.count); i++) {
                int found = names_file(folder, row->cells.items[i], must_exist, error);
                if (found) {
                    dialect->separator = *separator;
                    dialect->path_column = i;
                    return found;
                }
            }
        }
    }
    return 0;
}

/* With no column named as the label, it is the only other one that holds anything. */
static int infer_label(const struct cells *row, const struct cells *header, struct dialect *dialect,
                       struct error *error)
{
    for (size_t column = 0; column < dialect->columns; column++) {
        if (column == dialect->path_column || !*cells_at(header ?: row, column))
            continue;
        if (dialect->label_column != NO_COLUMN)
            return fail(error, EINVAL,
                        "line %zu: several columns could be the label: call one 'label' in a "
                        "header row, or keep only the paths",
                        dialect->first_line);
        dialect->label_column = column;
    }
    return 0;
}

static int assign_columns(const struct source_file *folder, const struct cells *row,
                          const char *above, struct dialect *dialect, struct error *error)
{
    AUTO(trial) struct trial trial = {0};
    if (trial_split(&trial, above, dialect->separator, error) < 0)
        return error->code;
    const struct cells *header = &trial.cells;
    size_t path = find_named(header, path_names);
    dialect->label_column = find_named(header, label_names);
    if (dialect->label_column == dialect->path_column)
        dialect->label_column = NO_COLUMN;
    bool is_header = path != NO_COLUMN || dialect->label_column != NO_COLUMN;
    if (is_header && header->count < row->count && dialect->label_column == NO_COLUMN)
        is_header = false; /* a title such as "Image" */
    if (is_header)
        dialect->doubtful_line = 0;
    const char *named = cells_at(row, path);
    if (is_header && path != NO_COLUMN) {
        int fits = !*named || names_file(folder, named, false, error)
                       ? 1
                       : names_file(folder, named, true, error);
        if (fits < 0)
            return fits;
        if (fits)
            dialect->path_column = path;
    }
    dialect->columns = is_header ? header->count : row->count;
    return dialect->label_column != NO_COLUMN
               ? 0
               : infer_label(row, is_header ? header : NULL, dialect, error);
}

/* Excel's hint, which it may have quoted. */
static bool read_hint(const char *line, char *separators)
{
    line += *line == '"';
    if (strncasecmp(line, "sep=", 4) != 0 || !line[4] || line[4] == '\n')
        return false;
    separators[0] = line[4];
    separators[1] = '\0';
    return true;
}

int dialect_detect(const struct source_file *folder, const char *text, struct dialect *dialect,
                   struct error *error)
{
    char separators[] = {'\t', ';', ',', '|', SEPARATOR_LAST_SPACE, SEPARATOR_NONE, '\0'};
    AUTO(trial) struct trial row = {0};
    const char *above = "";
    *dialect = (struct dialect){0};
    for (size_t offset = 0, number = 1, rows = 0, length; text[offset] && rows < MAX_LEADING_ROWS;
         offset += length + (text[offset + length] != '\0'), number++) {
        const char *line = text + offset;
        length = strcspn(line, "\n");
        if (strspn(line, " \t,;|\"") == length || (rows == 0 && read_hint(line, separators)))
            continue;
        dialect->first_offset = offset;
        dialect->first_line = number;
        int found = try_as_sample(folder, line, separators, &row, dialect, error);
        if (found)
            return found < 0 ? found : assign_columns(folder, &row.cells, above, dialect, error);
        above = line;
        dialect->doubtful_line = number;
        rows++;
    }
    return fail(error, EINVAL,
                "no image or audio file is named at its start: a manifest has a path on each row, "
                "with its extension, and perhaps a label");
}

#include "source/manifest/header.h"

#include <ctype.h>
#include <string.h>

#include "source/manifest/paths.h"

#define WORD_BREAKS " _-."
#define FILE_NAME_ENDING "_file_name"

/* In each list the best name comes first. */
static const char *const path_names[] = {
    "path",          "filepath", "imagepath",   "imgpath",   "audiopath",
    "filename",      "file",     "image",       "img",       "imagefile",
    "imagename",     "audio",    "fname",       "wav",       "imagefilename",
    "imagefilepath", "imgfile",  "imgname",     "audiofile", "audiofilename",
    "audiofilepath", "wavpath",  "wavfilename", "images",    "photo",
    "picture",       NULL};
static const char *const id_names[] = {"imageid", "imgid", "audioid", "fileid", "id", "name", NULL};
static const char *const label_names[] = {
    "label",    "labels",     "class",        "target",   "labelid",    "classid",    "classindex",
    "cls",      "classname",  "labelname",    "category", "classlabel", "classidx",   "labelindex",
    "labelidx", "categoryid", "categoryname", "classes",  "targets",    "categories", NULL};
static const char *const plural_label_names[] = {"labels", "classes", "targets", "categories",
                                                 NULL};
static const char *const path_endings[] = {"path", "file", "filename", NULL};

/* "File Name" is "filename". */
static bool is_called(const char *cell, const char *name)
{
    for (; *cell; cell++) {
        if (strchr(" _-#", *cell))
            continue;
        if (tolower((unsigned char)*cell) != *name++)
            return false;
    }
    return !*name;
}

static bool is_one_of(const char *cell, const char *const *names)
{
    while (*names && !is_called(cell, *names))
        names++;
    return *names != NULL;
}

/* Whether the cell's last words make one of the names. */
static bool ends_in_one_of(const char *cell, const char *const *names)
{
    while (!is_one_of(cell, names)) {
        cell += strcspn(cell, WORD_BREAKS);
        cell += strspn(cell, WORD_BREAKS);
        if (!*cell)
            return false;
    }
    return true;
}

bool is_label_name(const char *name)
{
    return is_one_of(name, label_names) || is_called(name, "y");
}

bool is_plural_label_name(const char *name)
{
    return is_one_of(name, plural_label_names);
}

bool is_path_name(const char *name)
{
    return is_one_of(name, path_names) || ends_in_one_of(name, path_endings);
}

size_t file_name_stem_length(const char *name)
{
    size_t length = strlen(name), ending = strlen(FILE_NAME_ENDING);
    return length > ending && strcmp(name + length - ending, FILE_NAME_ENDING) == 0
               ? length - ending
               : 0;
}

static size_t find_exactly(const struct cells *header, const char *name)
{
    for (size_t column = 0; name && column < header->count; column++) {
        if (strcmp(header->items[column], name) == 0)
            return column;
    }
    return NO_COLUMN;
}

static size_t find_named(const struct cells *header, const char *const *names, size_t except)
{
    for (; *names; names++) {
        for (size_t column = 0; column < header->count; column++) {
            if (column != except && is_called(header->items[column], *names))
                return column;
        }
    }
    return NO_COLUMN;
}

size_t header_find_path(const struct cells *header, const struct manifest_options *options)
{
    if (options->path_column)
        return find_exactly(header, options->path_column);
    size_t column = options->is_metadata ? find_exactly(header, "file_name") : NO_COLUMN;
    if (column == NO_COLUMN)
        column = find_named(header, path_names, NO_COLUMN);
    if (column == NO_COLUMN && *options->suffix)
        column = find_named(header, id_names, NO_COLUMN);
    return column;
}

size_t header_find_label(const struct cells *header, size_t path_column,
                         const struct manifest_options *options)
{
    if (options->label_column)
        return find_exactly(header, options->label_column);
    size_t column = find_named(header, label_names, path_column);
    /* Beside an x that is not the path, y is a coordinate. */
    if (column == NO_COLUMN &&
        find_named(header, (const char *const[]){"x", NULL}, path_column) == NO_COLUMN)
        column = find_named(header, (const char *const[]){"y", NULL}, path_column);
    return column;
}

bool is_known_header(const struct cells *row, size_t path_column,
                     const struct manifest_options *options)
{
    if (find_exactly(row, options->path_column) != NO_COLUMN ||
        find_exactly(row, options->label_column) != NO_COLUMN)
        return true;
    const char *name = cells_at(row, path_column);
    if (is_path_name(name) || ends_in_one_of(name, id_names))
        return true;
    /* "0.pgn,target" is a mistyped sample. */
    return !has_some_extension(name) && find_named(row, label_names, NO_COLUMN) != NO_COLUMN;
}

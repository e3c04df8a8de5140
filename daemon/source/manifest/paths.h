/* The files that a manifest's cells name. A `folder` has the directory that they are relative to.
 */
#pragma once

#include "store/file.h"

#define PICTURE_EXTENSIONS IMAGE_EXTENSIONS " .gif .jfif"

/* Whether the text ends as the name of an image or audio file does, decodable or not. */
bool has_media_extension(const char *text);

/* Whether the text ends as any file's name does, as "0.pgn" and "notes.txt" do. */
bool has_some_extension(const char *text);

/* A file that a row names, with no size yet. Borrows `path`. */
struct source_file manifest_listed_file(const struct source_file *folder, const char *path);

/* Fills `listed`. Returns 0, or a negative errno unless the path is a regular file. */
int manifest_measure(const struct source_file *folder, const char *path,
                     struct listed_file *listed);

/* 1 if the cell and the suffix make the path of a regular file, and 0 if not. */
int manifest_file_exists(const struct source_file *folder, const char *cell, const char *suffix,
                         struct error *error);

/*
 * Like manifest_measure(), with a message: -EINVAL if the path is at fault, and -EIO if the storage
 * is. Changes backslashes in `path` to slashes if no file has the name as written.
 */
int manifest_find_file(const struct source_file *folder, char *path, struct listed_file *listed,
                       struct error *error);

/*
 * Whether a cell is a URL outside the bucket or host of the sample's own file. Such a column most
 * often says where the sample came from, so it is only text.
 */
bool manifest_is_foreign_url(const struct source_file *folder, const char *own_path,
                             const char *cell);

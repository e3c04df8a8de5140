/*
 * The listing of an image folder, as an index. Part 0 has the images that lie directly in the
 * folder, and each other part a run of its classes. A record is a label, a listed_file and a
 * relative path.
 */
#pragma once

#include "source/source.h"

struct folder_entry {
    uint64_t label;
    struct listed_file listed;
    const char *name;
};

/* Extensions of masks and depth maps that ImageFolder skips. */
#define MAP_EXTENSIONS ".gif .pbm .pnm .pfm .npy"

/*
 * Lists the images or, with `lists_maps`, the files with MAP_EXTENSIONS. Also accepts a single
 * image, whose name is then relative to its folder.
 */
int folder_index_open(const struct source_request *request, bool lists_maps,
                      struct strings *warnings, struct index **index, struct error *error);

struct folder_entry folder_index_entry(const struct index *index, uint64_t number);
uint64_t folder_index_loose_images(const struct index *index);

/* Adds every class to `classes`. Sets `*first_empty` to the first label without images, or -1. */
int folder_index_classes(const struct index *index, struct strings *classes, int64_t *first_empty);

/* Adds a warning for each kind of thing that the listing of `base` left out. */
int folder_index_warn(const struct index *index, const char *base, struct strings *warnings);

/* Adds one such warning, unless `count` is 0. */
int warn_left_out(struct strings *warnings, const char *base, const char *what, const char *example,
                  uint64_t count);

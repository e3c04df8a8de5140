/* What a user can say about a manifest, as {"manifest": {...}} in the source's options. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Borrows from the request's options. NULL stands for an option that was not given. */
struct manifest_options {
    const char *root;            /* the absolute folder that paths are relative to */
    const char *suffix;          /* added to each sample's path; never NULL */
    const char *path_column;     /* the name of the column that has the samples' paths */
    const char *label_column;    /* the name of the column that has the labels */
    const char *label_separator; /* what stands between the labels of one cell */
    const json_t *columns;       /* an array of names, which takes the place of a header */
    bool exact_names;            /* each label is a class name, whatever it looks like */
    bool is_metadata;            /* the manifests are those of Hugging Face folders */
};

/* What a set of manifests holds: its columns, and what the user has said of them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "source/source.h"

enum column_role {
    ROLE_PATH, /* the sample's own file */
    ROLE_LABEL,
    ROLE_VALUE, /* text or numbers */
    ROLE_FILE,  /* further files, such as masks */
};

/* Every schema starts with these two columns, indexed by their roles. The named columns follow. */
enum {
    PATH_COLUMN = ROLE_PATH,
    LABEL_COLUMN = ROLE_LABEL,
    FIRST_NAMED_COLUMN = 2,
};

struct manifest_column {
    const char *name;
    enum column_role role;      /* with ROLE_PATH or ROLE_LABEL, an alias of one of the first two */
    enum column_kind file_kind; /* for PATH_COLUMN and ROLE_FILE */
    const char *refusal;        /* why its files or its labels cannot be delivered, or NULL */
    bool is_ambiguous;          /* two columns have this name */
    bool has_decimal_comma;
};

struct manifest_schema {
    uint64_t samples;
    bool has_labels;
    bool has_label_lists;
    bool files_may_be_raw; /* the first path ends as neither an image nor audio does */
    bool path_is_unnamed;  /* no header or option names the column of the samples' paths */
    struct manifest_column *columns;
    size_t column_count;
};

/* Borrows from {"manifest": {...}} in the request's options. NULL for an option not given. */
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

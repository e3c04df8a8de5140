/* What is known of manifests as a whole: their columns, and what these hold. */
#pragma once

#include "source/source.h"

enum column_role {
    ROLE_PATH, /* the sample's own file */
    ROLE_LABEL,
    ROLE_VALUE, /* text or numbers */
    ROLE_FILE,  /* further files, such as masks */
};

/* Every schema starts with these two, whose places are their roles. The named columns follow. */
enum {
    PATH_COLUMN = ROLE_PATH,
    LABEL_COLUMN = ROLE_LABEL,
    FIRST_NAMED_COLUMN = 2,
};

struct manifest_column {
    const char *name;
    enum column_role role; /* ROLE_PATH and ROLE_LABEL make it a name for one of the first two */
    enum column_kind file_kind; /* for PATH_COLUMN and ROLE_FILE */
    const char *refusal;        /* why its files or its labels cannot be delivered, or NULL */
    bool is_ambiguous;          /* the name stands for two columns */
    bool has_decimal_comma;
};

struct manifest_schema {
    uint64_t samples;
    bool has_labels;
    bool has_label_lists;
    bool path_is_unnamed; /* no name says that the paths are the samples' own */
    struct manifest_column *columns;
    size_t column_count;
};

/* The columns that manifests offer to fields, each in every form that its cells can take. */
#pragma once

#include "source/manifest/schema.h"

enum form {
    FORM_FILE,  /* the content of the file that the cell names */
    FORM_LABEL, /* a class number, or an array of them */
    FORM_TEXT,
    FORM_INTEGER,
    FORM_FLOAT,
    FORM_ARRAY,
    FORMS,
};

/* The cell and form that a column name passed to get() refers to. */
struct cell_request {
    size_t column; /* in the schema */
    enum form form;
};

/* Starts zeroed. */
struct manifest_columns {
    struct column *listed, *forms;
    size_t listed_count, form_count;
    json_t *requests; /* by name */
    struct strings texts;
};

struct column_traits {
    bool has_classes;
    bool is_metadata; /* of a Hugging Face folder, whose images are turned upright */
};

/* The sample's own file is listed first. Borrows the schema's strings. */
int manifest_columns_build(struct manifest_columns *columns, const struct manifest_schema *schema,
                           struct column_traits traits, struct error *error);
void manifest_columns_cleanup(struct manifest_columns *columns);

/* Thread-safe. False if there is no column or form of that name. */
bool manifest_columns_find(const struct manifest_columns *columns, const char *name,
                           struct cell_request *request);

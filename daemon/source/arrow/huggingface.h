/* Folders that Hugging Face's save_to_disk() wrote. */
#pragma once

#include "source/arrow/schema.h"
#include "source/source.h"

/* Starts zeroed. */
struct saved_dataset {
    struct strings paths;
    struct source_file *files; /* one for each path */
    json_t *features;          /* of the first folder, or NULL */
    json_t *shown_columns;     /* the columns that set_format() chose in every folder, or NULL */
};

/* Returns 1 if save_to_disk() wrote the folder, 0 if not, or a negative errno. */
int saved_dataset_is_in(const struct source_file *folder, struct error *error);

/* Finds the Arrow files of all the request's folders. Errors name the file. */
int saved_dataset_find(const struct source_request *request, struct saved_dataset *saved,
                       struct error *error);
void saved_dataset_cleanup(struct saved_dataset *saved);

/* Fails unless all the request's folders have the first one's features for these columns. */
int saved_dataset_compare(const struct source_request *request, const struct saved_dataset *saved,
                          const struct arrow_schema *schema, struct error *error);

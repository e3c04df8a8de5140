/*
 * Which files of a folder make one Parquet dataset, by their names alone. The daemon and the Python
 * client each list the folder for themselves.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "common/list.h"

/* Where a Hugging Face Hub repository keeps its tables. */
#define PARQUET_HUB_FOLDER "data"

/* Whether a file or a folder of this name is no part of the dataset. */
bool parquet_name_is_skipped(const char *name);

struct parquet_choice {
    const char *folder;
    const char *split;     /* or NULL */
    const char *split_way; /* for the error: another way than a pattern to name a split, or "" */
};

/*
 * Sorts `found`, which has the Parquet files' paths within the folder, and appends the whole paths
 * of the chosen ones. Fails if they are of several splits or subsets. Errors name the folder.
 */
int parquet_choose_files(struct parquet_choice choice, struct strings *found, struct strings *paths,
                         struct error *error);

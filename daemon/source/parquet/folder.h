/* Finds the Parquet files of a folder: a Hugging Face Hub repository, or what Spark wrote. */
#pragma once

#include "source/source.h"

#define PARQUET_EXTENSIONS ".parquet .parq .pq"

/* Returns 1 if the folder is a Parquet dataset, 0 if not, or a negative errno. Blocks. */
int parquet_folder_recognise(const struct source_file *folder, struct error *error);

/*
 * Adds the files' paths, sorted. If `split` is not NULL, only that split's. Fails if the files are
 * of several splits or subsets. Blocks. Errors name the folder.
 */
int parquet_folder_list(const struct source_request *request, const struct source_file *folder,
                        const char *split, struct strings *paths, struct error *error);

/* Finds the index file that a user keeps for a shard, and lists the shard with its help. */
#pragma once

#include "source/webdataset/tar.h"

/*
 * The name of a shard's index file: "a.idx" for "/data/a.tar". It is never percent-encoded. The
 * caller frees it. NULL if memory is short.
 */
char *index_file_name(const struct source_file *shard);

/* What became of a shard's index file. The strings are printable, and the caller's to free. */
struct index_file_use {
    char *path;    /* of the file that was used, or NULL */
    char *problem; /* why the shard was scanned, if it was meant to have an index file; or NULL */
};

void index_file_use_cleanup(struct index_file_use *use);

/*
 * tar_list(), by way of the shard's index file if it has one that fits. That is looked for in
 * `folder`, or beside the shard for NULL.
 */
int index_file_list_shard(const struct tar_request *request, const char *folder, struct tar *tar,
                          struct index_file_use *use, struct error *error);

/* Groups the members of a shard into samples by key, even if they are not adjacent. */
#pragma once

#include "source/webdataset/tar.h"

/* Where a name's field starts: after the first dot of its last component. NULL if it has none. */
char *tar_find_field(char *name);

struct sample_member {
    const char *key, *field; /* fields that differ only in case are the same */
    const struct tar_member *member;
    const struct tar_member *first; /* the earliest member of its sample */
};

/*
 * `members` must be in the shard's order. Sets each member's `first`, and sorts the members by
 * sample, in the order in which the samples begin.
 *
 * Members with the same key are one sample, unless a field repeats. Then the key names a separate
 * sample in each concatenated archive and, if a field still repeats, in each run of adjacent
 * members. Fails with -EBADMSG if those runs have no field in common.
 */
int tar_group_samples(struct sample_member *members, size_t count, struct error *error);

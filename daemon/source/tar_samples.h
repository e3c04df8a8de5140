/* Groups the members of a shard into samples by their keys, wherever they lie in it. */
#pragma once

#include "source/tar.h"

struct sample_member {
    const char *key, *field;
    const struct tar_member *member;
    const struct tar_member *first; /* the earliest member of its sample */
};

/*
 * `members` start in the shard's order. Sets each one's `first`, and sorts them by sample, in the
 * order in which the samples begin.
 *
 * Members with one key are one sample unless a field repeats. Then the key stands for a sample in
 * each archive that was joined into the shard, and within an archive for one in each run of
 * neighbours. Fails with -EBADMSG if those runs have no field in common.
 */
int tar_group_samples(struct sample_member *members, size_t count, struct error *error);

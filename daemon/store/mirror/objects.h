/*
 * The mirror of an object store. A read fetches the pieces that it lacks, and is then served from
 * the copy. What the disk quota has no room for is read in exact ranges, and never displaces other
 * parts of its dataset: an epoch uses each sample once, so no other choice would save more.
 *
 * A loader uses a copy only if it knows the copy's version to be current, and the server has
 * accepted that loader's own credentials.
 */
#pragma once

#include "store/mirror/mirror.h"

/* As mirror_open(), for a store from remote_store_new(). */
int object_mirror_open(struct store *remote, const struct mirror_options *options,
                       struct store **opened, struct error *error);

/*
 * For a store from object_mirror_open(). Blocks until the copy has the request's range, and reads
 * nothing into `data`. Fails with -ENOSPC if the range cannot be kept.
 */
int object_mirror_fetch(struct store *store, struct read_request *request);

/* Serves an Open or a CacheQuery on a thread of its own, since that can take minutes or hang. */
#pragma once

#include "engine/pipeline.h"

struct opener;

/*
 * Copies `request`. Takes ownership of `root_fd` and `activity_log`, even on failure, and a
 * reference to `fetcher`, which may be NULL. Fails with -EBUSY while 128 abandoned openers are
 * stuck.
 */
int opener_start(const Wire__Message *request, int root_fd, struct activity_log *activity_log,
                 struct fetcher *fetcher, const struct pipeline_settings *settings,
                 struct opener **started, struct error *error);

/* Abandons the work if it is still going on. Never waits. */
void opener_free(struct opener *opener);

/* Becomes readable when opener_finish() may be called. */
int opener_fd(const struct opener *opener);
void opener_describe_progress(const struct opener *opener, Wire__Progress *message);

/* Returns the result. The caller owns `*pipeline` for an Open, or `*caches` for a CacheQuery. */
int opener_finish(struct opener *opener, struct pipeline **pipeline, Wire__Caches **caches,
                  struct error *error);

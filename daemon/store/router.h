/* The top of a dataset's stack: it sends URLs to one store, and all other paths to another. */
#pragma once

#include "store/store.h"

/* Takes `files`, even on failure. NULL if memory is short, or if `files` is NULL. */
struct store *router_new(struct store *files);

/* The rest take a store from router_new(), and are for the thread that opens the dataset. */

struct store *router_files(struct store *store);

/* These take the new store. Until there is one for URLs, they fail with -ENOLINK. */
void router_set_files(struct store *store, struct store *files);
void router_set_objects(struct store *store, struct store *objects);

/* Fails with -ENOLINK if a URL has been refused. */
int router_check(struct store *store, struct error *error);

/* Frees the memory that scans of objects took. */
void router_end_opening(struct store *store);

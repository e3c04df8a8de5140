/*
 * The store of objects: paths are URLs, which one client's fetcher serves. The fetcher has already
 * retried whatever fails here.
 */
#pragma once

#include "store/remote/fetcher.h"
#include "store/store.h"

/* Takes a reference to `fetcher`. NULL if memory is short. */
struct store *remote_store_new(struct fetcher *fetcher);

/* The rest take a store from remote_store_new(). */

/* Forgets what was learned of objects in order to open the dataset. */
void remote_end_opening(struct store *store);

/*
 * Whether the server has let this client read the object. For a small object, any in its folder
 * will do, since asking about each would cost as much as fetching them.
 */
bool remote_has_allowed(struct store *store, const char *path, uint64_t size);

/* A range of an object, of FETCHER_MAX_READ at most, whose bytes stay in the fetcher's memory. */
struct remote_read {
    struct object_call call;
    struct store *store;
    void (*done)(struct remote_read *read);
    uint64_t url_hash, folder_hash;
    struct file_status found; /* set unless call.error is */
};

/* Blocks, and returns the error's code. The caller cleans up `read->call`. */
int remote_read_range(struct store *store, const char *path, uint64_t offset, uint64_t length,
                      struct remote_read *read);

/* The same, as fetcher_start() does it. The store must last until `done` has been called. */
void remote_start_range(struct store *store, const char *path, uint64_t offset, uint64_t length,
                        struct remote_read *read, void (*done)(struct remote_read *read));

/* Gives a request the outcome of a read that was made for it. Returns the request's error code. */
int remote_read_judge(const struct remote_read *read, struct read_request *request);

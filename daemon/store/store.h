/*
 * A store stats, lists and reads a dataset's files. It is a table of operations with private state,
 * and may be stacked on another store, as in mirror(posix). Any thread may use it.
 */
#pragma once

#include <stdatomic.h>

#include "common/url.h"
#include "store/reader.h"
#include "store/retry.h"

enum file_kind {
    FILE_UNKNOWN, /* only in a folder's entry, such as a link */
    FILE_REGULAR,
    FILE_FOLDER,
    FILE_SPECIAL,
};

struct file_status {
    enum file_kind kind;
    uint64_t size;
    struct file_version version;
    uint64_t device, inode;
    bool is_local;  /* on a disk or in memory of this machine */
    bool is_shared; /* on storage that is worth mirroring */
};

/* Valid during a listing's visit(). */
struct store_entry {
    const char *name;
    enum file_kind kind;
    /* As the store's stat(), but cheaper. */
    int (*stat)(const struct store_entry *entry, struct file_status *status);
};

struct store_listing {
    /* Gets the entries in any order. A negative result ends the listing, and is its result. */
    int (*visit)(void *context, const struct store_entry *entry);
    void *context;
    bool wants_version_only; /* so entries are visited only if the version depends on them */

    /* Set by the store. */
    struct file_status folder;
    uint64_t version; /* changes when the folder gains or loses a name */
};

struct store {
    const struct store_ops *ops;
    atomic_uint references;
    bool makes_local_copies; /* so a file that is not local now may be so later */
};

struct store_ops {
    /*
     * These two block, follow links, and return 0 or a negative errno. list() fails with
     * -EMEDIUMTYPE for procfs and sysfs. store_strerror() describes a failure.
     */
    int (*stat)(struct store *store, const char *path, struct file_status *status);
    int (*list)(struct store *store, const char *path, struct store_listing *listing);

    /* Blocks. Makes one try at a request, prepared or not, and returns its error's code. */
    int (*read)(struct store *store, struct read_request *request);

    /*
     * Before a request goes to a reader or to read_if_cached(), which serve local files without
     * read(). May widen the range, point the request at a copy, or set `is_check`. Never blocks.
     */
    void (*prepare)(struct store *store, struct read_request *request);

    /*
     * Optional, after a prepared request has been served or has failed. Waits for nothing but a
     * copy's checksums, from the cache folder. May fail the request. Returns true if the request
     * gave nothing to use, and the bytes must be asked for again.
     */
    bool (*finish)(struct store *store, struct read_request *request);

    /*
     * Optional. Begins to copy the request's range to local storage, and blocks only while too much
     * is on its way. Returns the number of bytes that it asked for, or a negative errno if the
     * range will not be kept. The request needs no `data` or `error`.
     */
    int64_t (*prefetch)(struct store *store, const struct read_request *request);

    void (*free)(struct store *store);
};

/* Accepts NULL. */
static inline struct store *store_retain(struct store *store)
{
    if (store)
        store->references++;
    return store;
}

/* Drops a reference. Accepts NULL. */
static inline void store_free(struct store *store)
{
    if (store && --store->references == 0)
        store->ops->free(store);
}
DEFINE_AUTO(store)

/* Why this thread's last stat() or list() of `path` failed. A server says more than an errno. */
const char *store_strerror(const char *path, int result);

/* For stores of URLs: keeps the text for store_strerror(), and returns the error's code. */
int store_note_failure(const struct error *error);

/* Tries again after a passing error, which for a URL the fetcher has done. */
static inline int store_stat(struct store *store, const char *path, struct file_status *status)
{
    int result;
    unsigned retries = 0;
    do
        result = store->ops->stat(store, path, status);
    while (!is_url(path) && should_retry(-storage_errno(-result), &retries));
    return result;
}

/* Serves a request in the calling thread, with a fresh open after a passing error. */
static inline int store_read(struct read_request *request)
{
    int result;
    unsigned retries = 0;
    do
        result = request->store->ops->read(request->store, request);
    while (!is_url(request->path) && should_retry(result, &retries));
    return result;
}

/* Reads byte ranges of files, many at a time. The back ends differ in speed alone. */
#pragma once

#include <linux/openat2.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/cleanup.h"
#include "common/cpuset.h"
#include "common/error.h"
#include "store/file_version.h"

/* How many reads may be stuck before a reader's others have to wait for them. */
#define READER_MAX_STUCK 1024

/* How many others it should be given at once. */
#define READER_MAX_DEPTH 256

/* Enough for the sectors of any disk. */
#define DIRECT_ALIGNMENT 4096

struct read_request {
    struct store *store;
    const char *path;
    uint64_t offset, length;
    uint8_t *data;     /* the caller's */
    bool is_local;     /* on a disk or in memory of this machine */
    bool is_check;     /* it reads no bytes, and is made for `found` alone */
    bool keeps_open;   /* for the next blocking read. `fd` starts at -1; end with read_close(). */
    bool is_probe;     /* with `keeps_open`: one of a few reads, and so no sign of a scan */
    bool is_read_once; /* a copy would be of no use, as of a file that is being unpacked */
    uint64_t identity; /* the same only for the same file, or 0 */
    uint64_t began_ns; /* as now_ns() counts */

    /* Set by the store. */
    int root_fd;
    bool is_mirrored;      /* the bytes are to be kept */
    bool must_verify;      /* the bytes are of a copy, and must be compared with its checksums */
    int lent_fd;           /* if not 0, read this and check nothing: it is a file of our own */
    uint64_t lent_offset;  /* where the copy starts in that file. `offset` includes it. */
    uint64_t lent_version; /* of that file, before the read */

    /*
     * Past the page cache, where the file system can. The offset and `data` must then be aligned,
     * and `data` have room for the length rounded up.
     */
    bool is_direct;

    /* The file as it was listed. Any other size, or a rewrite since this version, is an error. */
    uint64_t file_size;
    struct file_version version;
    uint64_t tolerated_before_ns; /* a rewrite before this wall time, to the same size, is none */

    struct error *error; /* afterwards its code is 0, -EIO, -ECOMM, -ENOLINK, -ENOMEM or -EMFILE */

    /* The file as it was opened. */
    uint64_t found_size, found_mtime_ns;
    struct file_version found;
    uint64_t found_ns; /* if not 0, this is from an earlier read, which began then */

    /* The back end's. */
    STAILQ_ENTRY(read_request) link;
    struct open_how how;
    int fd;
    uint64_t done;
};

STAILQ_HEAD(read_list, read_request);

/* Whether a file of this version has been rewritten under the request's loader. */
bool read_finds_rewritten(const struct read_request *request, const struct file_version *found);

/* After a failure: whether the file had its new size before the loader was opened. */
bool read_found_listing_outdated(const struct read_request *request);

/* One thread owns a reader. Only wake() may come from others. */
struct reader {
    const struct reader_backend *backend;
};

struct reader_backend {
    const char *name;
    int (*create)(struct reader **reader, struct error *error);
    /* Nothing may be in flight. */
    void (*free)(struct reader *reader);
    /* The read starts no later than the next wait(). */
    void (*submit)(struct reader *reader, struct read_request *request);
    /*
     * Sleeps until a wake() or some progress, and no longer than `timeout_ns` unless that is 0.
     * Appends the finished requests, which may be none.
     */
    void (*wait)(struct reader *reader, uint64_t timeout_ns, struct read_list *finished);
    void (*wake)(struct reader *reader);

    /* This many of its requests may never finish, and the rest must not wait behind them. */
    void (*set_stuck_count)(struct reader *reader, unsigned count);

    /* Moves the threads that read on the caller's behalf, where the kernel lets it. */
    void (*confine)(struct reader *reader, const struct cpuset *cpus);
};

extern const struct reader_backend uring_backend, threads_backend;

/* "uring" or "threads"; for NULL, the first that works here. */
int reader_choose_backend(const char *name, const struct reader_backend **backend,
                          struct error *error);

/* For stores: one try at a request on a mounted file system. Returns its error's code. */
int read_blocking(struct read_request *request);

/* Opens and checks a prepared request's file for O_DIRECT. Returns a descriptor, or fails. */
int read_open_direct(struct read_request *request);

/* The file that a thread read last. Opening costs more than reading a row of tokens does. */
struct kept_file {
    uint64_t identity; /* 0 if none is open */
    uint64_t version_key;
    int fd;
};

void kept_file_close(struct kept_file *kept);

/* Serves a local request from the page cache. False if it cannot at once, or if anything is amiss.
 */
bool read_if_cached(struct read_request *request, struct kept_file *kept);

/* For object stores: notes what was found, and fails if that is not the object as it was listed. */
int read_check_object(struct read_request *request, uint64_t size,
                      const struct file_version *found);

/* For back ends: takes the result of opening the file. 0 if it is fit to read. */
int read_check_opened(struct read_request *request, int fd_or_errno);

/* For back ends: how much to ask for next. */
uint64_t read_next_size(const struct read_request *request);

/* For back ends: takes the result of one read. 0 if the request may go on. */
int read_check_progress(struct read_request *request, long count_or_errno);

/* For back ends: the last step, whatever the outcome. */
void read_close(struct read_request *request);

/* For back ends: the threads back end as a helper, which wakes `owner` after each request. */
int threads_create_helper(struct reader *owner, struct reader **reader, struct error *error);

/* As the helper's wait(), but never sleeps. */
void threads_collect(struct reader *reader, struct read_list *finished);

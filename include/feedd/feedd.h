/*
 * libfeedd: batches of training data from the feedd daemon.
 *
 * Errors. A call that fails returns a negative errno and writes no output. feedd_error_message()
 * then says what went wrong and what to change. The code says whose fault it is:
 *
 *   -EINVAL          the request: an option, a path, a transform, a state
 *   -EBADMSG, -EIO   the data: damaged, or not readable
 *   -ECOMM           remote storage that keeps failing: nothing has moved
 *   -EAGAIN          no one's: ask again
 *   any other        the daemon's or the machine's
 *
 * Threads. One thread at a time may use a loader. Any thread may use or release a batch. The
 * library starts no threads, installs no signal handlers and never aborts.
 *
 * Fork. A child must open loaders of its own: calls that would move an inherited one fail with
 * -ECHILD. Closing it, or releasing a batch, does nothing to the parent. An inherited batch is the
 * parent's memory, and valid only while the parent holds it.
 *
 * Structures with a `size` may grow. Set it to sizeof the structure.
 */
#ifndef FEEDD_FEEDD_H
#define FEEDD_FEEDD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FEEDD_API __attribute__((visibility("default")))

struct feedd_loader;
struct feedd_batch;

FEEDD_API const char *feedd_version(void);

/* The message of this thread's last failure, as printable UTF-8. Valid until the next failure. */
FEEDD_API const char *feedd_error_message(void);
/* The file that the last failure blames, or NULL. */
FEEDD_API const char *feedd_error_path(void);

/* ---- Opening ---- */

/* What to do when the samples left at the end of an epoch do not fill every rank's batch. */
enum feedd_last_step {
    FEEDD_LAST_SPLIT, /* share them out evenly; a rank left with none gets one filler row */
    FEEDD_LAST_DROP,
    FEEDD_LAST_PAD, /* top every batch up with filler rows */
};

/* DLPack's numbers. */
enum feedd_device_type {
    FEEDD_DEVICE_CPU = 1,
    FEEDD_DEVICE_CUDA = 2,
};

/* Who copies batches to the GPU. */
enum feedd_handoff {
    FEEDD_HANDOFF_AUTO,   /* ipc if a handshake shows that it works, else upload */
    FEEDD_HANDOFF_IPC,    /* the daemon, into our device memory */
    FEEDD_HANDOFF_UPLOAD, /* this library, on a side stream, during calls on the loader */
    FEEDD_HANDOFF_GDS,    /* as AUTO, and records come by GPUDirect Storage where that works */
};

/* What the daemon caches of each sample in memory. A user's matching loaders share the cache. */
enum feedd_cache {
    FEEDD_CACHE_NONE,
    FEEDD_CACHE_ENCODED, /* its bytes as they are stored */
    FEEDD_CACHE_DECODED, /* its pixels, as they are before the first random step */
};

/* As an epoch_size: there are no epochs, and each pass goes on where the last one stopped. */
#define FEEDD_ENDLESS (UINT64_C(1) << 50)

/* How far a slow open has come. Valid during the callback. Later releases may add members. */
struct feedd_progress {
    uint64_t count;                   /* of the files and records seen so far */
    uint64_t done_bytes, total_bytes; /* of the current activity; both 0 if its total is unknown */
    double seconds_left;              /* of the current activity; negative if unknown */
    const char *activity;             /* "indexing", "unpacking" or "staging" */
    const char *summary; /* such as "1.2 of 9.6 GiB (12%), about 3 min left"; empty with no total */
};

struct feedd_options {
    size_t size;

    const char *source;         /* a path, URL, glob or brace pattern */
    const char *const *sources; /* or several of them, and then NULL */
    const char *source_options; /* JSON, such as {"allow_empty": true}, or NULL */
    const char *fields;         /* JSON, such as [{"name": "image", "type": "Image"}], or NULL */
    const char *transform;      /* JSON, such as [{"op": "CenterCrop", "size": 224}], or NULL */
    const char *name;           /* shown to operators, or NULL */

    uint64_t seed;       /* must be equal on all ranks */
    uint32_t batch_size; /* for each rank; required */
    uint32_t rank;
    uint32_t world_size; /* default 1 */
    uint32_t last_step;  /* an enum feedd_last_step */
    uint32_t prefetch; /* batches made ahead; default 3. With 0, more if they are small numbers. */
    uint32_t max_errors;  /* samples that may be skipped in one pass; default 100 */
    uint32_t device_type; /* an enum feedd_device_type; default the CPU */
    int32_t device_id;    /* a CUDA ordinal; default -1, the current context's GPU or else 0 */
    uint32_t handoff;     /* an enum feedd_handoff */

    bool shuffle;
    bool own_indices; /* the caller gives the order: see feedd_loader_supply_indices() */
    bool channels_last;
    bool skip_damaged;
    bool pin_memory;          /* for batches on the CPU */
    bool normalize_on_device; /* images stay uint8: see feedd_loader_normalization() */

    double timeout_seconds; /* longest wait for the daemon; default 300, 0 for no limit */

    /* If set, called about ten times a second while opening. True fails the open with -EINTR. */
    bool (*interrupted)(void *context);
    void *context;

    /*
     * If set, called with `context` up to four times a second while a slow open makes progress.
     * `count` is the number of files and records seen so far. See also `detailed_progress`.
     */
    void (*progress)(void *context, uint64_t count);

    /* JSON, such as [{"op": "MixUp", "alpha": 0.2}], or NULL. Makes the labels soft. */
    const char *batch_transform;
    /* How many times in a row each sample comes; default 1. Repeats go to different ranks. */
    double repeats;
    /* The samples in an epoch, over all ranks; default 0, for the dataset's size. */
    uint64_t epoch_size;

    /* With shuffle: how many neighbouring samples stay together, for long reads; default 1. */
    uint32_t shuffle_block;
    uint32_t cache; /* an enum feedd_cache */
    bool staging;   /* data on shared storage is copied to the local disk; default true */

    /* The path of a file from `feedctl tune`, for alerts. NULL for $FEEDD_BASELINE, or none. */
    const char *baseline;

    /* The order version of a state to be loaded, which saves a reopen; default 0, the latest. */
    uint32_t order_version;

    /*
     * Shown to operators, for a loader whose own indices do the sharding. With the default
     * job_size, 0, they are rank and world_size; or, if world_size is 1, $RANK and $WORLD_SIZE.
     */
    uint64_t job_rank, job_size;

    /* Images and masks whose transform does not fix their size may vary in size, and are ragged. */
    bool ragged;

    /*
     * The words of a command that gives credentials for object stores, and then NULL; or NULL. It
     * is run with "aws" or "google" appended: docs/object-stores.md says what it prints.
     */
    const char *const *credentials_command;
    /*
     * http(s) URLs with a query or a password, and then NULL; or NULL. That secret is sent for each
     * object at or beneath its URL, as a source's own is. For a manifest's root or an index_folder,
     * which source_options must name without the secret.
     */
    const char *const *signed_urls;

    /* If set, called whenever `progress` would be, with a total and the time left where known. */
    void (*detailed_progress)(void *context, const struct feedd_progress *progress);
};

/* Sets the defaults: feedd_options_init(&options, sizeof(options)). */
FEEDD_API void feedd_options_init(struct feedd_options *options, size_t size);

/*
 * Opens a loader. Returns 0 and sets `*loader`, which the caller closes, or a negative errno.
 *
 * Connects to the daemon in $FEEDD_RUNTIME_DIR if that is set, else to the system daemon, else to a
 * private one, which it starts if needed. For URLs, starts feedd-fetch. Blocks while the dataset is
 * listed. Allocates the batches' memory, and starts prefetching epoch 0. Keeps no pointer into
 * `options`.
 */
FEEDD_API int feedd_loader_open(const struct feedd_options *options, struct feedd_loader **loader);

/*
 * Accepts NULL. Batches that the caller holds stay valid. With a GPU, this or the last release
 * waits for the work queued on batches, and up to 5 seconds for the daemon to let go of device
 * memory. What cannot be freed then (the daemon is stuck, a graph is being captured, or the last
 * release names no stream) is freed by a later call on another loader of that GPU.
 */
FEEDD_API void feedd_loader_close(struct feedd_loader *loader);

/* ---- The dataset. Strings belong to the loader; an index past the end gives NULL. ---- */

FEEDD_API uint64_t feedd_loader_dataset_size(const struct feedd_loader *loader);

/* For a mix, one past the last id of source `part`; 0 past the end. Other datasets are one part. */
FEEDD_API uint64_t feedd_loader_part_end(const struct feedd_loader *loader, size_t part);

/* The batches in a whole epoch. With own_indices, `indices` is this rank's number of them. */
FEEDD_API uint64_t feedd_loader_length(const struct feedd_loader *loader, uint64_t indices);

FEEDD_API const char *feedd_loader_class_name(const struct feedd_loader *loader, size_t label);
FEEDD_API const char *feedd_loader_field_name(const struct feedd_loader *loader, size_t field);
/* Image, Mask, Int, Float, Array, Str, Bytes, Audio or Offsets. NAME_length is an Int. */
FEEDD_API const char *feedd_loader_field_type(const struct feedd_loader *loader, size_t field);
/* What the user should be told, such as files that were left out. */
FEEDD_API const char *feedd_loader_warning(const struct feedd_loader *loader, size_t index);

/* How to normalise a field's uint8 values to get exactly what the daemon would have given. */
struct feedd_normalization {
    size_t size;
    float gain[3], bias[3]; /* level * gain[c] + bias[c], in float32 and not fused */
    uint8_t code, bits;     /* then round to this type */
};

/*
 * With normalize_on_device: fills `normalization` and returns 1 if the field's transform ends in
 * floats. Returns 0 if there is nothing to do.
 */
FEEDD_API int feedd_loader_normalization(const struct feedd_loader *loader, size_t field,
                                         struct feedd_normalization *normalization);

/* ---- Passes. A pass is one loop over an epoch. ---- */

/*
 * Returns 1 and sets `*batch`, which the caller releases. Returns 0 at the end of the pass; the
 * following call starts the next pass. Waits up to `wait_ms`, then fails with -EAGAIN; with -1,
 * only timeout_seconds limits the wait.
 *
 * If a batch fails because of its data, the next call continues with the batch after it. Until that
 * call, a saved state points at the failed batch.
 *
 * If the engine, the daemon or the fetcher has gone, this reopens the stream and gives the same
 * batch, within `wait_ms` except for the time to allocate memory. After any other failure of the
 * daemon the position is unchanged, and the next call tries again.
 */
FEEDD_API int feedd_loader_next(struct feedd_loader *loader, int wait_ms,
                                struct feedd_batch **batch);

/*
 * Like feedd_loader_next(), but gives a copy and does not advance. At the end of a pass it gives
 * the next pass's first batch, or with own_indices returns 0.
 */
FEEDD_API int feedd_loader_peek(struct feedd_loader *loader, int wait_ms,
                                struct feedd_batch **batch);

/* Undoes the feedd_loader_next() that just gave `batch`. On success the loader owns it again. */
FEEDD_API int feedd_loader_unget(struct feedd_loader *loader, struct feedd_batch *batch);

/* Returns a descriptor to poll() after -EAGAIN: when readable, call again. The loader owns it. */
FEEDD_API int feedd_loader_fd(struct feedd_loader *loader);

/*
 * Sets the CUDA stream that the caller is working on. While that stream is captured into a graph,
 * the loader defers whatever would break the capture: see feedd_batch_release(). The stream must
 * exist until another is set or the loader is closed.
 */
FEEDD_API void feedd_loader_set_stream(struct feedd_loader *loader, void *stream);

/* Abandons the current pass, if it has given a batch, so that the next call starts a new one. */
FEEDD_API int feedd_loader_new_pass(struct feedd_loader *loader);

/*
 * Sets the epoch of the next pass, which is otherwise one more than the last. After a load, giving
 * the loaded epoch keeps the loaded position.
 */
FEEDD_API int feedd_loader_set_epoch(struct feedd_loader *loader, uint64_t epoch);

/* Switches batch_transform's mixing off or on, from the next batch. Labels stay soft. */
FEEDD_API int feedd_loader_set_mixing(struct feedd_loader *loader, bool enabled);

/*
 * With own_indices: how many more indices to supply before asking for the next batch. `*supplied`
 * gets the number supplied in this pass; 0 means that the caller must start from the first.
 */
FEEDD_API size_t feedd_loader_indices_wanted(const struct feedd_loader *loader, uint64_t *supplied);

/* Copies this rank's next indices. `last` says that the pass has no more. */
FEEDD_API int feedd_loader_supply_indices(struct feedd_loader *loader, const int64_t *indices,
                                          size_t count, bool last);

/* ---- State ---- */

enum feedd_order {
    FEEDD_ORDER_SEQUENTIAL,
    FEEDD_ORDER_SHUFFLED,
    FEEDD_ORDER_OWN_INDICES,
};

/* Plain data: equal on all ranks, and good for any world size, batch size and later release. */
struct feedd_state {
    size_t size;
    uint64_t epoch;
    uint64_t position; /* samples of that epoch delivered, to all ranks together */
    /* What must match when it is loaded. */
    uint64_t seed;
    uint64_t samples;
    uint64_t names_hash;
    uint64_t sizes_hash;
    uint32_t order; /* an enum feedd_order */
    uint32_t order_version;
    double repeats;       /* 0 if samples are not repeated */
    uint32_t options[16]; /* opaque: the other options that decide the order */
};

FEEDD_API int feedd_loader_save(const struct feedd_loader *loader, struct feedd_state *state);

/*
 * Ends any pass; the next pass resumes from `state`, in constant time. Fails with -EINVAL if the
 * state does not match the loader. A state of another order version reopens the dataset as that
 * version read it: the call then blocks like an open, and the dataset's size, fields and classes
 * may change.
 */
FEEDD_API int feedd_loader_load(struct feedd_loader *loader, const struct feedd_state *state);

/* ---- Statistics, since the loader was opened ---- */

struct feedd_stats {
    size_t size;
    uint64_t batches;        /* delivered */
    uint64_t samples;        /* their rows */
    uint64_t skipped;        /* damaged samples that were replaced in them */
    uint64_t copied_batches; /* copied out because the caller held nearly every slot */
    uint64_t ring_bytes;     /* 0 while a lost engine is being replaced */
    uint32_t ready_batches;  /* now */
    uint32_t held_batches;   /* now; copied batches do not count */
    /* The caller's time within passes is wait + client + step. */
    double wait_seconds;          /* for batches that were not ready */
    double gpu_busy_wait_seconds; /* the part of wait_seconds with the GPU busy: no stall */
    double client_seconds;        /* taking batches; see feedd_loader_begin_step() */
    double step_seconds;          /* the caller's own work */
    double stall_ratio;           /* (wait - gpu_busy_wait + client) over all that time */
    /* Over each step's wait, leaving out time in which the GPU was busy. */
    double wait_p50_seconds, wait_p99_seconds, longest_wait_seconds;
    double epoch_gap_seconds;  /* all waits for the first batch of a later pass */
    double mean_ready_batches; /* at the moment of each request */
    /* The daemon's work, prefetching included. Times are summed over samples. */
    uint64_t samples_prepared;
    uint64_t bytes_read;
    double read_seconds;        /* a latency: reads overlap */
    double cached_read_seconds; /* this and the next three are the workers' time */
    double decode_seconds;
    double transform_seconds;
    double collate_seconds;
    uint64_t bytes_copied; /* to the GPU, on the ipc path */
    double copy_seconds;
    /* The way to the GPU. The strings belong to the loader. */
    const char *handoff; /* "ipc", "upload", "pinned" or "host" */
    const char *handoff_reason;
    uint64_t pinned_bytes;
    uint64_t device_bytes;
    uint64_t recoveries;     /* times that a lost engine or daemon was replaced */
    double recovery_seconds; /* from noticing each loss until the stream was open again */
    /* For a dataset of tokens, over all of it. A mix's sources count by weight. */
    double padding_share;   /* of all token positions */
    double truncated_share; /* of the targets, which the padded layout cuts off */
    /* Where the daemon got the samples from. */
    uint64_t reads;             /* merged reads of neighbours count as one */
    uint64_t bytes_read_staged; /* of bytes_read: from local copies of shared storage */
    uint64_t cache_hits;        /* of samples_prepared */
    /* GPUDirect Storage, as of the last batch. The strings belong to the loader. */
    const char *gds;         /* "direct", "unconfirmed", "compatibility" or "off" */
    const char *gds_reason;  /* empty if it was not asked for */
    uint64_t bytes_read_gds; /* of bytes_read: by cuFile */
};

FEEDD_API int feedd_loader_stats(const struct feedd_loader *loader, struct feedd_stats *stats);

/* Optional. Shows operators this epoch from now on, for a caller whose epochs are random seeds. */
FEEDD_API void feedd_loader_show_epoch(struct feedd_loader *loader, uint64_t epoch);

/* Optional. Counts the time since the last batch was given as client time, not step time. */
FEEDD_API void feedd_loader_begin_step(struct feedd_loader *loader);

/* Optional. Counts the time from now to the next batch as input, such as choosing indices. */
FEEDD_API void feedd_loader_end_step(struct feedd_loader *loader);

/* ---- Batches. Results stay valid, and tensor data writable, until the last release. ---- */

/*
 * On a GPU, dense fields, ids and valid are in device memory of its primary context. They are
 * complete when the batch is given, and any stream may use them at once. So are the rows of ragged
 * images and masks, but for any that did not fit the batch's memory: check each row's `device`. Str
 * and Bytes rows are on the host.
 */

/* DLPack's numbers. */
enum {
    FEEDD_INT = 0,
    FEEDD_UINT = 1,
    FEEDD_FLOAT = 2,
    FEEDD_BFLOAT = 4,
    FEEDD_BOOL = 6
};

/* Laid out as DLPack's DLTensor. */
struct feedd_tensor {
    void *data;
    struct {
        int32_t type;
        int32_t id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code;
        uint8_t bits;
        uint16_t lanes;
    } dtype;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL in a row of Str or Bytes */
    uint64_t byte_offset;   /* always 0 */
};

FEEDD_API uint32_t feedd_batch_rows(const struct feedd_batch *batch);

/*
 * A field, rows first; images are N x C x H x W, and Offsets are one vector for all the rows. NULL
 * if it is ragged or does not exist.
 */
FEEDD_API const struct feedd_tensor *feedd_batch_field(const struct feedd_batch *batch,
                                                       size_t field);

/*
 * One row of a ragged field, valid as long as the batch. An image is C x H x W, and a mask H x W.
 * Str and Bytes give bytes, with no NUL at the end. For a table's null, `data` is NULL.
 */
FEEDD_API int feedd_batch_ragged_row(const struct feedd_batch *batch, size_t field, uint32_t row,
                                     struct feedd_tensor *tensor);

/* int64: each row's index in the dataset. */
FEEDD_API const struct feedd_tensor *feedd_batch_ids(const struct feedd_batch *batch);

/* bool: false for fillers, and for substitutes of damaged samples. */
FEEDD_API const struct feedd_tensor *feedd_batch_valid(const struct feedd_batch *batch);

/* Names a damaged sample that was replaced, and the damage. NULL past the end (128 at most). */
FEEDD_API const char *feedd_batch_skipped(const struct feedd_batch *batch, size_t index);

/* Put these into a saved state to resume at this batch: for loops that fetch ahead. */
FEEDD_API uint64_t feedd_batch_epoch(const struct feedd_batch *batch);
FEEDD_API uint64_t feedd_batch_position(const struct feedd_batch *batch);

/*
 * Queues a copy of one of a GPU batch's tensors or ragged rows, with its strides, to other device
 * memory. For a row on the host, it waits for `stream` and for the copy.
 */
FEEDD_API int feedd_batch_copy_tensor(const struct feedd_batch *batch,
                                      const struct feedd_tensor *tensor, void *target,
                                      void *stream);

/* A batch comes with one reference. Hold any number, and release in any order. All accept NULL. */
FEEDD_API void feedd_batch_retain(struct feedd_batch *batch);

/*
 * Drops a reference. GPU work on a device or pinned batch may still be queued, so its memory is
 * reused only after all the work that is queued at the next call on the loader. That call breaks a
 * graph capture on any stream but feedd_loader_set_stream()'s, and before CUDA 12.5 it waits for
 * the GPU.
 */
FEEDD_API void feedd_batch_release(struct feedd_batch *batch);

/* A cheaper release, if all work on the batch is on `stream` and it was never retained. */
FEEDD_API void feedd_batch_release_on(struct feedd_batch *batch, void *stream);

#ifdef __cplusplus
}
#endif

#endif

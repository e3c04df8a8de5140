/* Datasets: a source turns a sample's id and a column's name into a value. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/value.h"
#include "cache/disk/disk_cache.h"
#include "cache/disk/index.h"
#include "common/cleanup.h"
#include "common/list.h"
#include "common/order_options.h"
#include "order/draw.h"
#include "source/fetch.h"
#include "source/records.h"
#include "store/file.h"

enum column_kind {
    COLUMN_IMAGE, /* encoded, or raw pixels */
    COLUMN_INT,
    COLUMN_FLOAT,
    COLUMN_ARRAY,
    COLUMN_TEXT,
    COLUMN_BYTES,
    COLUMN_AUDIO,
    COLUMN_MASK,
    COLUMN_OFFSETS, /* int32: where each document in a row of tokens ends */
};

struct column {
    const char *name;
    enum column_kind kind;
    const char *refusal;    /* why it cannot be delivered, or NULL; an error only if requested */
    bool untyped;           /* plain bytes whose kind is a guess, so any field may try them */
    bool hidden;            /* metadata, such as a path: delivered only on request */
    bool exif_transpose;    /* the format's own library turns these images upright */
    const char *image_mode; /* Pillow's mode that the format's own library converts to, or NULL */
    bool has_classes;       /* its numbers are indices into the source's `classes` */
    bool names_sample;      /* text that get() returns without a read; fraction splits hash it */
    bool is_label_list;     /* each value is an array of class numbers */
    bool may_be_raw;        /* files that are taken for images, though their names do not say so */
    bool is_json;           /* a table's nested values, which the source writes as JSON */

    /*
     * The same data as another kind, such as the text of a path, or NULL. A field takes the form
     * that suits its type. Forms are not listed, and their names are only for get().
     */
    const struct column *next_form;

    /* Set if the source generates the column from its options and delivers it by default. */
    enum dtype dtype;
    uint32_t length;
};

/* Whether `name` matches. An untyped column (a tar member) ignores case and a ".gz" ending. */
bool column_is_called(const struct column *column, const char *name);

/* Read-only once open, so threads share it. Each format embeds one. */
struct source {
    const struct source_format *format;
    uint64_t samples;
    uint64_t bytes; /* of the files that an epoch reads, roughly */
    const struct column *columns;
    size_t column_count;
    bool has_unlisted_columns; /* there were too many to list */
    struct strings classes;
    struct strings warnings;
    /* Hashes of relative names and of sizes. Equal for a copy of the dataset, in every release. */
    uint64_t names_hash, sizes_hash;
    uint64_t times_hash; /* of the files' modification times, so it differs for a copy */
    uint32_t order_options[ORDER_OPTIONS];
    uint32_t order_version; /* the lowest that gives its order; 0 for any */
    /* For caches: a hash of the absolute paths, and one of the files' versions. */
    uint64_t place_hash, version;
    uint64_t full_version; /* also covers files that only decide values, such as labels */

    /* Files were not checked one by one: a long list came from the cache, or cells name them. */
    bool has_unchecked_listing;

    /* Where operators are told that the data is. NULL for the request's first path. */
    const char *shown_path;

    /* For rows of tokens: the fractions that are padding, and that were cut off. */
    double padding_share, truncated_share;

    /* Set once the format has opened it: the request's files, and their names. */
    struct source_file *files;
    struct strings paths;
};

/* Lets another thread follow a slow open, and stop it. */
struct source_progress {
    _Atomic uint64_t files; /* files seen, or any other rising count */
    atomic_bool cancelled;
    struct byte_progress bytes; /* shown whenever `files` has risen */
};

struct source_request;

/* source_open() has this type, and says what such a function does. */
typedef int source_opener(struct source_request request, const struct strings *patterns,
                          struct source **opened, struct error *error);

struct source_request {
    struct store *store;
    struct disk_cache *disk_cache; /* NULL for none */
    json_t *options;               /* an object, or NULL */
    struct memory_caches *memory_caches;
    struct source_progress *progress;
    /* A scan of more bytes drops its pages from the page cache. 0 for no limit. */
    uint64_t direct_io_threshold;
    uint32_t order_version; /* whose defaults apply, as a saved state needs; 0 for the latest */
    bool shuffle;
    bool is_random;       /* samples will not be read in the order in which they are stored */
    const json_t *fields; /* specs or names of the columns that will be read; NULL for all */

    /* Filled in by source_open(). */
    source_opener *open_inner;       /* opens a source that this one is made of */
    const struct source_file *files; /* at least one; they last as long as the source */
    size_t file_count;
    const char *path;            /* of the first */
    bool is_oversized;           /* the files exceed direct_io_threshold */
    bool *has_unchecked_listing; /* for source_note_unchecked_listing() */
};

/* For errors: "<path>: <label>: <cause>". */
struct sample_name {
    char path[PATH_MAX];
    char label[256];  /* such as "row 12"; empty if the file is the sample */
    char fields[256]; /* this sample's fields, if samples may differ */
};

/* How a loader goes through a source. */
struct epoch_order {
    uint64_t size;          /* of an epoch; 0 for the source's */
    double repeats;         /* as order_unrepeated() takes it */
    uint32_t shuffle_block; /* as order_in_blocks() takes it */
};

/* The datasets of a mix, whose samples are numbered one dataset after another. */
struct source_parts {
    size_t count;
    struct source *const *sources;
    const uint64_t *first_ids; /* one more than `count`: the last is the number of samples */
};

struct source_format {
    const char *name;
    size_t size; /* of the struct that open() fills, whose first member is the struct source */
    /*
     * Whether the first file has this format: returns 1, 0, or a negative errno if it cannot tell.
     * `head` is the file's first bytes, padded with zeros; all zeros for a folder.
     */
    int (*recognises)(const struct source_file *file, const uint8_t *head, struct error *error);
    /* Blocks. `source` is zeroed but for its format, and is freed on failure. Errors name the file.
     */
    int (*open)(const struct source_request *request, struct source *source, struct error *error);
    void (*free)(struct source *source);
    /*
     * Gets one value. Thread-safe; never blocks, and is quick until `fetch` has bytes. Returns 0;
     * -EAGAIN as fetch_bytes() does; -ENOENT, with no text, if the sample lacks the column; or
     * -EBADMSG.
     */
    int (*get)(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error);
    /* `name` starts zeroed. */
    void (*describe)(const struct source *source, uint64_t id, struct sample_name *name);
    /*
     * Optional; thread-safe. Called after a failed read, so that the next open ignores cached
     * listings.
     */
    void (*invalidate)(const struct source *source);
    /*
     * Optional; any thread. Finds the longest stretch of records that holds sample `id`, so that
     * the engine can copy many rows at once. Their numbers must be the ones that get() gives. Never
     * reads, unpacks or waits: returns false, holding no block, if only get() can give the value.
     */
    bool (*find_records)(const struct source *source, uint64_t id, const char *column,
                         struct records *records);
    /* Optional. A file that get() may read for the sample after it has read another, or NULL. */
    const struct source_file *(*find_later_file)(const struct source *source, uint64_t id);

    /* The rest are optional, and for sources that are made of others. Call them through parts.h. */

    /* Returns the source that holds sample `*id`, and changes `*id` to its id in that source. */
    const struct source *(*locate)(const struct source *source, uint64_t *id);
    /* Set if get() is forward_get(): then the records are those of the source from locate(). */
    bool forwards_values;
    struct source_parts (*list_parts)(const struct source *source);
    /* The sample at a position, for a source that has an order of its own. */
    uint64_t (*sample_at)(const struct source *source, struct draw_key key,
                          struct epoch_order order);
};

void source_free(struct source *source);
DEFINE_AUTO(source)

/* The listed column of exactly this name, or NULL. */
const struct column *source_find_column(const struct source *source, const char *name);

/* Call after a read of one of the source's files failed. See source_format.invalidate. */
void source_invalidate(const struct source *source);

/* For a source made of other sources: adds `part`'s hashes and warnings to its own. */
int source_absorb(struct source *source, const struct source *part, struct error *error);

/* For a source that is a view of `whole`: calls source_absorb(), and borrows the columns. */
int source_inherit(struct source *source, const struct source *whole, struct error *error);

/* For formats. Fails if there are options, since most formats have none. */
int source_refuse_options(const struct source_request *request, struct error *error);

/* For formats. How get() fails for a null, so that a field which can deliver nulls goes on. */
static inline int source_fail_null(struct value *value, struct error *error)
{
    value->is_null = true;
    return fail(error, EBADMSG, "it is null");
}

/* For formats. Adds a file's base name and size to the fingerprint. */
void source_fingerprint_file(struct source *source, const struct source_file *file);

/* For formats. Adds one more file to bytes, times_hash and version, as source_fingerprint_file()
 * does. */
void source_add_file(struct source *source, const struct source_file *file);

/* For formats. Sets the `has_unchecked_listing` of the source that is being opened. */
void source_note_unchecked_listing(const struct source_request *request);

static inline struct cache_request source_cache_request(const struct source_request *request)
{
    return (struct cache_request){request->disk_cache, &request->progress->files,
                                  .cancelled = &request->progress->cancelled,
                                  .bytes = &request->progress->bytes};
}

/* For formats. Notes progress, and fails if the client has gone. */
int source_advance(const struct source_request *request, uint64_t count, struct error *error);

/* For formats. Blocks. Fails with -EINVAL if the file is over `max_size`. Errors do not name the
 * file. */
int source_file_read_json(const struct source_file *file, size_t max_size, json_t **json,
                          struct error *error);

/*
 * Up to this many sample files, an open checks each, which is quick and notices a file that was
 * rewritten in place. With more, a file is checked only when it is read.
 */
#define INDEX_AUDITED_FILES 10000

/* For formats. Opens the index of the request's files. */
static inline int index_open(const struct source_request *request,
                             const struct index_recipe *recipe, struct strings *warnings,
                             struct index **opened, struct error *error)
{
    return index_load(source_cache_request(request), request->files, request->file_count, recipe,
                      warnings, opened, error);
}

/* What the mirror's files share. One `struct mirror` serves all loaders of a dataset. */
#pragma once

#include "store/mirror/table.h"
#include "store/store.h"

struct copy_order;
struct mirror_options;

struct mirror {
    LIST_ENTRY(mirror) link;
    uint64_t key;
    struct pack *pack;
    struct store *lower; /* for copies in the background; NULL for a mirror of objects */
    atomic_bool is_direct, is_broken, has_logged_damage;
    _Atomic uint64_t full_until_ns, pieces_copied;
    struct mirror_table table;

    pthread_mutex_t lock; /* guards the rest. It is taken after a file's, and never held for I/O. */
    pthread_cond_t changed, synchronised, has_writes;
    unsigned users, copiers;
    struct pack_record *unpublished;
    size_t unpublished_count, unpublished_capacity;
    uint64_t rounds_begun, rounds_ended; /* of synchronising */
    atomic_bool wants_news;              /* another process writes the pack: reread its records */
    STAILQ_HEAD(, copy_task) copy_tasks;
    STAILQ_HEAD(, pending_write) pending_writes;
    uint64_t pending_bytes;
    bool has_writer;
    struct error refusal; /* the disk quota's latest */
};

/* One loader's view of a mirror. */
struct mirror_store {
    struct store store;
    struct store *lower;
    struct mirror *mirror;
    uint64_t opened_ns;
};

static inline struct mirror_store *mirror_store_of(struct store *store)
{
    return CONTAINER_OF(store, struct mirror_store, store);
}

/* Takes the caller's place among the mirror's users, even on failure. */
int mirror_store_new(const struct store_ops *ops, struct store *lower, struct mirror *mirror,
                     const struct mirror_options *options, struct store **created,
                     struct error *error);

/* Operations for a view's table. */
int mirror_store_stat(struct store *store, const char *path, struct file_status *status);
int mirror_store_list(struct store *store, const char *path, struct store_listing *listing);
void mirror_store_free(struct store *store);

/* Points a read at the copy of a file, which must be held. */
void mirror_lend(struct mirror *mirror, struct mirrored_file *file, struct read_request *read);

/* After such a read. Returns true if the bytes must be asked for again. */
bool mirror_finish_lent(struct mirror *mirror, const struct read_request *read);

/* Joins the mirror with this key, or starts one. Blocks. */
int mirror_join(struct store *lower, const struct mirror_options *options, struct mirror **joined,
                struct error *error);

/* Does not wait. The last user's call ends the copying. */
void mirror_leave(struct mirror *mirror);

void mirror_publish_all(struct mirror *mirror);

/* If another process writes the pack, has its new records read soon. */
void mirror_ask_for_news(struct mirror *mirror);

/* Call these after a successful read of an original. Neither blocks. */
void mirror_note_checked(struct mirror *mirror, const struct read_request *read);
void mirror_keep(struct mirror *mirror, const struct read_request *read);

/* A copy could not be read, so none is used from now on. */
void mirror_give_up(struct mirror *mirror, const struct error *error);

/* Removes a copy that does not match its checksum, so that it is made again. */
void mirror_drop_damaged(struct mirror *mirror, const struct pack_record *record, const char *path);

/* Makes a file's copy, unless it has a current one. Blocks. */
int mirror_copy_file(struct mirror *mirror, const struct copy_order *order, struct error *error);

/* Sets a file's record, and has it published. */
void mirror_record(struct mirror *mirror, const struct held_file *held,
                   const struct pack_record *record);

/* Has mirror_copy_file() run in the background. False if it will not be. */
bool mirror_queue_copy(struct mirror *mirror, const struct read_request *read);

/* Whether new copies can be made. */
bool mirror_has_room(const struct mirror *mirror);

/* The disk quota has refused space, for the reason in `error`. */
void mirror_note_full(struct mirror *mirror, const struct error *error);

/* Fails with the reason why a copy was not made. */
int mirror_explain_no_room(struct mirror *mirror, struct error *error);

#define MIRROR_MAX_WRITE (8 * MIB)

/* Writes a part of the record's copy, and then its checksums, which it adds to the record's sum. */
int mirror_write_blocks(struct mirror *mirror, const struct blocks *blocks,
                        struct pack_record *record, struct error *error);

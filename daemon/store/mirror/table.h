/* What is known of each file of a mirrored dataset, by a hash of its path. Any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/hash_table.h"
#include "store/checksums.h"
#include "store/mirror/pack.h"

/* 256 parts, so that threads seldom contend and growing one part takes milliseconds. */
#define MIRROR_TABLE_PART_BITS 8

struct mirrored_file {
    struct pack_record record;
    struct file_version original;
    uint64_t checked_ns; /* when the original was last found to have that version, or 0 */
    uint64_t asked_ns;   /* when a background copy was last asked for */
    bool is_being_copied;
    bool cannot_be_kept;          /* an object that has no version */
    struct partial_copy *partial; /* of an object, while it lacks pieces: see pieces.h */

    /* A bitmap of the copy's blocks that were verified while the pack had this version. */
    uint64_t verified_version;
    union {
        _Atomic uint64_t short_bitmap; /* if one word is enough */
        _Atomic uint64_t *long_bitmap;
    };
};

static inline bool mirrored_file_has_copy(const struct mirrored_file *file)
{
    return file && file->record.size > 0 && file->record.version != PACK_UNFINISHED;
}

/* Whether a range of the copy has been verified since the pack got this version. */
bool mirrored_file_is_verified(struct mirrored_file *file, uint64_t pack_version, uint64_t offset,
                               uint64_t length);

/* Takes whole blocks. Without memory for the bitmap, the blocks are only verified again. */
void mirrored_file_note_verified(struct mirrored_file *file, uint64_t pack_version, uint64_t offset,
                                 uint64_t length);

struct mirror_table {
    _Atomic uint64_t copies, bytes; /* `bytes` includes unfinished copies */
    struct mirror_table_part {
        pthread_mutex_t lock;
        pthread_cond_t changed;
        struct hash_table files; /* of struct mirrored_file */
    } parts[1 << MIRROR_TABLE_PART_BITS];
};

void mirror_table_init(struct mirror_table *table);

/* Leaves it empty. */
void mirror_table_clear(struct mirror_table *table);

/* A file's entry, locked while in scope. Hold one at a time, and never during I/O. */
struct held_file {
    struct mirror_table *table;
    struct mirror_table_part *part;
    struct mirrored_file *file; /* NULL for a new name that was not to be added, or lacked memory */
};

struct held_file mirror_table_hold(struct mirror_table *table, uint64_t name, bool may_add);
void held_file_cleanup(struct held_file *held);

/*
 * Unlocks the entry until held_file_announce() is called for it or for a neighbour, or until the
 * deadline, which is 0 for none. The entry may move.
 */
void held_file_await(struct held_file *held, uint64_t deadline_ns);
void held_file_announce(const struct held_file *held);

/* Gives the file the record, unless it has a later one. */
void held_file_set(const struct held_file *held, const struct pack_record *record);

/* The table's key for a path. Never 0. */
uint64_t mirrored_name(const char *path);

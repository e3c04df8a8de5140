/* What the parts of a stage share. */
#pragma once

#include "engine/stage.h"
#include "engine/stage_table.h"

struct stage {
    LIST_ENTRY(stage) link;
    uint64_t key;
    struct pack *pack;
    int root_fd;
    atomic_bool is_direct, is_broken;
    _Atomic uint64_t full_until_ns;
    struct stage_table table;

    pthread_mutex_t lock; /* guards the rest. It is taken after a file's, and never held for I/O. */
    pthread_cond_t changed, synchronised, has_parcels;
    unsigned users, copiers;
    struct pack_record *unpublished;
    size_t unpublished_count, unpublished_capacity;
    uint64_t rounds_begun, rounds_ended; /* of synchronising */
    atomic_bool wants_news;              /* from the process that writes the pack */
    STAILQ_HEAD(, errand) errands;
    STAILQ_HEAD(, parcel) parcels;
    uint64_t parcel_bytes;
    bool has_writer;
};

/* Sets a file's record, and has it published. */
void stage_record(struct stage *stage, const struct held_file *held,
                  const struct pack_record *record);

/* Has a file copied in the background. False if it will not be. */
bool stage_queue_copy(struct stage *stage, const struct read_request *read);

/* Whether new copies can be made. */
bool stage_has_room(const struct stage *stage);

/* One file, being copied. */
struct stage_copy {
    struct pack_record record; /* its offset is 0 until it has room */
    struct file_version original;
    uint64_t checked_ns;
};

struct stage_copy stage_copy_of(const struct read_request *read, uint64_t began_ns);

/* 1 if the caller is to make it, and then end it; 0 if it is made; -EBUSY or -ENOMEM. */
int stage_begin_copy(struct stage *stage, struct stage_copy *copy);

/* Returns `result`. `error` is only read. */
int stage_end_copy(struct stage *stage, const struct stage_copy *copy, int result,
                   const struct error *error);

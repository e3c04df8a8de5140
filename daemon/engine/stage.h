/*
 * Local copies of a dataset's files on shared storage. Small ones are kept as they are read, and
 * large ones are copied in the background. Any thread.
 *
 * A loader uses a copy only once the original has been opened since the loader was, and found the
 * same. So each loader notices a changed file, and is held to its permissions.
 */
#pragma once

#include "storage/reader.h"

struct stage;

struct stage_request {
    const char *cache_dir; /* must last */
    uint64_t key;
    const char *label;
    int root_fd;
    bool is_direct;
};

/* The same stage for the same key. Blocks. */
int stage_open(const struct stage_request *request, struct stage **opened, struct error *error);

/* Accepts NULL, and does not wait. The last user's close ends the copying. */
void stage_close(struct stage *stage);

/* Blocks until the copies made so far would survive a kill. */
void stage_flush(struct stage *stage);

/* Gives closed stages a moment to record their last copies, before the process exits. */
void stages_wait(void);

enum stage_route {
    STAGE_ORIGINAL,
    STAGE_COPY,  /* the request now reads the copy */
    STAGE_CHECK, /* it now reads nothing: follow it with stage_note_seen(), and ask again */
    STAGE_WHOLE, /* it now reads the whole original: follow it with stage_keep() */
};

/* Never blocks. `opened_ns` is the loader's. With a copy, sets `found` and `*checked_ns`. */
enum stage_route stage_route(struct stage *stage, uint64_t opened_ns, struct read_request *read,
                             uint64_t *checked_ns);

/* These follow good reads that began at `began_ns`. Neither blocks. */
void stage_note_seen(struct stage *stage, const struct read_request *read, uint64_t began_ns);
void stage_keep(struct stage *stage, const struct read_request *read, uint64_t began_ns);

/* A copy could not be read, so none is used from now on. */
void stage_give_up(struct stage *stage, const struct error *error);

struct copy_order {
    const char *path;
    uint64_t size;
    struct file_version version;
    uint64_t since_ns;  /* a copy whose original has been seen since then is good */
    bool awaits_others; /* who are copying it already */
    int (*advance)(void *context, struct error *error); /* called as it goes */
    void *context;
};

/* In the calling thread. */
int stage_copy_file(struct stage *stage, const struct copy_order *order, struct error *error);

/* One thing that is asked of a store, and its answer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct object {
    char *name; /* only in a listing */
    bool is_folder;
    uint64_t size;
    uint64_t version;          /* 0 if the server gives none */
    uint64_t modified_seconds; /* 0 if unknown */
};

/* One page of a folder. Starts zeroed. */
struct listing {
    struct object *entries;
    size_t count, capacity;
    char *next_page; /* NULL after the last */
};

/* Adds the object under a copy of the name. 0 or -ENOMEM. */
int listing_add(struct listing *listing, const char *name, size_t length, struct object object);
void listing_cleanup(struct listing *listing);

enum job_kind {
    JOB_STAT,
    JOB_READ,
    JOB_LIST,
};

/* ObjectRequest and ObjectReply in proto/feedd.proto give the meanings. */
struct job {
    enum job_kind kind;
    const char *url;
    const char *page; /* for a listing; NULL for the first */
    uint64_t offset, length;
    uint8_t *buffer; /* of `length` bytes */
    void (*done)(struct job *job);

    struct error error; /* its code is 0 after a success */
    struct object object;
    struct listing listing; /* the owner cleans it up, also after a failure */

    void (*on_answer)(struct job *job); /* the store calls this, and fetch.c then calls `done` */
};

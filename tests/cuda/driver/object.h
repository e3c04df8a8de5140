/* Streams, events and the like. Handles are never reused, so a stale one is always caught. */
#pragma once

#include <sys/queue.h>

#include "tests/cuda/driver/context.h"

enum kind {
    KIND_STREAM,
    KIND_EVENT,
    KIND_MODULE,
    KIND_FUNCTION,
    KIND_GRAPH,
};

/* The first member of each. */
struct object {
    LIST_ENTRY(object) link;
    enum kind kind;
    void *handle;
    struct context *context;
};

LIST_HEAD(object_list, object);
extern struct object_list objects;

/* Zeroed, and of the current context. NULL if there is no memory. */
void *object_new(enum kind kind, size_t size);
void object_free(struct object *object);
void objects_free_all(const struct context *context);

/* Of any context, or NULL. */
void *object_find(enum kind kind, const void *handle);

/* NULL, with a violation, unless it belongs to `context`. With none given, any will do. */
void *object_require(enum kind kind, const void *handle, const struct context *context);

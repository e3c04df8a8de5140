#include "tests/cuda/driver/object.h"

#include <stdlib.h>

#include "tests/cuda/driver/call.h"

struct object_list objects;

void *object_new(enum kind kind, size_t size)
{
    /* Far from the special stream handles, and too wide to survive being passed as an int. */
    static uint64_t last_handle = UINT64_C(0x51000000000);
    struct object *object = calloc(1, size);
    if (!object)
        return NULL;
    last_handle += 16;
    object->kind = kind;
    object->handle = as_pointer(last_handle);
    object->context = context_current();
    LIST_INSERT_HEAD(&objects, object, link);
    return object;
}

void object_free(struct object *object)
{
    LIST_REMOVE(object, link);
    free(object);
}

void objects_free_all(const struct context *context)
{
    for (struct object *object = LIST_FIRST(&objects), *next; object; object = next) {
        next = LIST_NEXT(object, link);
        if (object->context == context)
            object_free(object);
    }
}

void *object_find(enum kind kind, const void *handle)
{
    struct object *object;
    LIST_FOREACH (object, &objects, link)
        if (object->kind == kind && object->handle == handle)
            return object;
    return NULL;
}

void *object_require(enum kind kind, const void *handle, const struct context *context)
{
    static const char *const NAMES[] = {"stream", "event", "module", "function", "graph"};
    struct object *object = object_find(kind, handle);
    if (!object)
        return violation(NULL, "%s %p is destroyed or never existed", NAMES[kind], handle);
    if (context && object->context != context)
        return violation(NULL, "%s %p belongs to another context", NAMES[kind], handle);
    return object;
}

#include "client/lib/boundary.h"

#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "feedd/feedd.h"

/* A larger `size` member is taken to be uninitialised. */
#define MAX_STRUCTURE_SIZE 4096

static _Thread_local char last_message[PATH_MAX + 2048];
static _Thread_local char last_path[PATH_MAX];
static unsigned forks;

const char *feedd_version(void)
{
    return FEEDD_VERSION;
}

const char *feedd_error_message(void)
{
    return last_message;
}

const char *feedd_error_path(void)
{
    return last_path[0] ? last_path : NULL;
}

int publish(const struct error *error)
{
    text_escape(last_message, sizeof(last_message), error->text);
    last_path[0] = '\0';
    return error->code;
}

int publish_wire(const Wire__Error *wire, const char *preface)
{
    size_t used = strlen(text_escape(last_message, sizeof(last_message), preface));
    text_escape(last_message + used, sizeof(last_message) - used, wire->text);
    snprintf(last_path, sizeof(last_path), "%.*s", (int)MIN(wire->path.len, PATH_MAX - 1),
             wire->path.len ? (const char *)wire->path.data : "");
    struct error error;
    return error_from_wire(&error, wire);
}

static int read_size(const void *theirs, size_t *size, struct error *error)
{
    memcpy(size, theirs, sizeof(*size));
    if (*size <= sizeof(*size) || *size > MAX_STRUCTURE_SIZE)
        return fail(error, EINVAL, "set the structure's size member to its sizeof, not %zu", *size);
    return 0;
}

int sized_read(void *ours, size_t our_size, const void *theirs, struct error *error)
{
    size_t size;
    if (read_size(theirs, &size, error) < 0)
        return error->code;
    for (size_t at = our_size; at < size; at++) {
        if (((const uint8_t *)theirs)[at])
            return fail(error, EINVAL, "this needs a later libfeedd than " FEEDD_VERSION);
    }
    memcpy(ours, theirs, MIN(size, our_size));
    return 0;
}

int sized_write(void *theirs, const void *ours, size_t our_size, struct error *error)
{
    size_t size;
    if (read_size(theirs, &size, error) < 0)
        return error->code;
    memset(theirs, 0, size);
    memcpy(theirs, ours, MIN(size, our_size));
    memcpy(theirs, &size, sizeof(size));
    return 0;
}

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned process_generation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return forks;
}

#include "fetcher/commands.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/url.h"
#include "common/util.h"
#include "fetcher/fetch.h"

/* A reader may want only a file's start, so `cat` begins with one small range and then widens. */
#define FIRST_RANGE MIB
#define MAX_RANGE (8 * MIB)
#define MAX_RANGES 8

#define MAX_STATS 64

struct task {
    struct job job;
    bool is_done;
};

static void on_done(struct job *job)
{
    CONTAINER_OF(job, struct task, job)->is_done = true;
}

static void start(struct task *task, struct job job)
{
    *task = (struct task){job, false};
    task->job.done = on_done;
    fetch_start(&task->job);
}

static int await(struct event_base *base, const struct task *task, struct error *error)
{
    while (!task->is_done)
        if (event_base_loop(base, EVLOOP_ONCE) < 0)
            return fail(error, EIO, "the event loop failed: %m");
    *error = task->job.error;
    return error->code;
}

static int flush_output(struct error *error)
{
    return fflush(stdout) != 0 || ferror(stdout) ? fail(error, errno, "cannot write: %m") : 0;
}

/* The version is printed by hand, since jansson's integers are signed. */
static int print_object(const char *name, size_t length, const struct object *object,
                        struct error *error)
{
    json_auto_t *string = json_stringn(name, length);
    AUTO_FREE char *quoted = string ? json_dumps(string, JSON_ENCODE_ANY) : NULL;
    if (!quoted)
        return fail(error, EIO, "a name is not UTF-8");
    printf("{\"name\": %s, \"is_folder\": %s, \"size\": %" PRIu64 ", \"version\": %" PRIu64 "}\n",
           quoted, object->is_folder ? "true" : "false", object->size, object->version);
    return 0;
}

static int print_stat(const struct job *job, struct error *error)
{
    const char *path = job->url + url_root_length(job->url);
    const char *end = path + strcspn(path, is_web_url(job->url) ? "?#" : "");
    const char *slash = memrchr(path, '/', (size_t)(end - path)), *name = slash ? slash + 1 : end;
    return print_object(name, (size_t)(end - name), &job->object, error);
}

int command_stat(struct event_base *base, const struct strings *urls, struct error *error)
{
    /* Static, since other tasks are still in flight when one fails. */
    static struct task tasks[MAX_STATS];
    for (size_t printed = 0, started = 0; printed < urls->count; printed++) {
        for (; started < MIN(urls->count, printed + MAX_STATS); started++)
            start(&tasks[started % MAX_STATS],
                  (struct job){.kind = JOB_STAT, .url = urls->items[started]});
        const struct task *task = &tasks[printed % MAX_STATS];
        if (await(base, task, error) < 0 || print_stat(&task->job, error) < 0)
            return error->code;
    }
    return flush_output(error);
}

int command_list(struct event_base *base, const char *url, struct error *error)
{
    AUTO_FREE char *page = NULL;
    do {
        struct task task;
        start(&task, (struct job){.kind = JOB_LIST, .url = url, .page = page});
        int result = await(base, &task, error);
        AUTO(listing) struct listing listing = task.job.listing;
        for (size_t i = 0; result == 0 && i < listing.count; i++) {
            const struct object *entry = &listing.entries[i];
            result = print_object(entry->name, strlen(entry->name), entry, error);
        }
        if (result < 0)
            return result;
        free(page);
        page = TAKE(listing.next_page);
    } while (page);
    return flush_output(error);
}

static void start_range(struct task *task, const char *url, uint64_t offset, uint64_t length,
                        uint8_t *buffer)
{
    start(task, (struct job){JOB_READ, url, .offset = offset, .length = length, .buffer = buffer});
}

static int write_range(const struct job *job, const struct object *first, struct error *error)
{
    if (job->object.version != first->version || job->object.size != first->size)
        return fail(error, EIO, "the object changed while it was read");
    fwrite(job->buffer, 1, MIN(job->length, first->size - job->offset), stdout);
    return flush_output(error);
}

int command_cat(struct event_base *base, const char *url, struct error *error)
{
    /* Static, since other ranges are still in flight when one fails. */
    static struct task tasks[MAX_RANGES];
    static uint8_t buffers[MAX_RANGES][MAX_RANGE];

    start_range(&tasks[0], url, 0, FIRST_RANGE, buffers[0]);
    if (await(base, &tasks[0], error) < 0)
        return error->code;
    const struct object first = tasks[0].job.object;
    uint64_t offset = FIRST_RANGE;
    for (size_t written = 0, started = 1; written < started; written++) {
        const struct task *task = &tasks[written % MAX_RANGES];
        if (await(base, task, error) < 0 || write_range(&task->job, &first, error) < 0)
            return error->code;
        size_t window = MIN(2 * (written + 1), MAX_RANGES);
        for (; offset < first.size && started <= written + window; started++) {
            size_t slot = started % MAX_RANGES;
            uint64_t length = MIN(offset, MAX_RANGE);
            start_range(&tasks[slot], url, offset, length, buffers[slot]);
            offset += length;
        }
    }
    return 0;
}

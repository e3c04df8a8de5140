#include "store/remote/scans.h"

#include "base/hash.h"

/* Enough for most headers. */
#define FIRST_WINDOW (4 * KIB)

/* Enough for the zeros that end a tar. */
#define PROBE_WINDOW (16 * KIB)

#define FIRST_SCAN_WINDOW (256 * KIB)
#define LARGEST_WINDOW (4 * MIB)

/* Skipping more than this is quicker with a new request than by reading through. */
#define LONGEST_HOP (2 * MIB)

/* The store is asked for whole steps, so that its requests are long. */
#define AHEAD_STEP (8 * MIB)
#define AHEAD_STEPS 2

static bool holds(const struct scan_window *window, const struct read_request *request)
{
    return request->offset >= window->offset &&
           request->offset + request->length <= window->offset + window->length;
}

static bool continues_scan(const struct scan_window *window, const struct read_request *request)
{
    return window->length > 0 && request->offset > window->offset &&
           request->offset <= window->offset + window->length + LONGEST_HOP;
}

/* An object may have several windows, since the columns of a table are scanned side by side. */
static bool serves(const struct scan_window *window, uint64_t name,
                   const struct read_request *request)
{
    return window->name == name && (holds(window, request) || continues_scan(window, request));
}

/* The nearest window that serves the request, or else the least recently used. May be NULL. */
static struct scan_window *take_window(struct scans *scans, uint64_t name,
                                       const struct read_request *request)
{
    pthread_mutex_lock(&scans->lock);
    struct scan_window *nearest = NULL, *oldest = NULL;
    for (struct scan_window *window = scans->windows; window < scans->windows + SCAN_WINDOWS;
         window++) {
        if (window->is_in_use)
            continue;
        if (serves(window, name, request) && (!nearest || window->offset > nearest->offset))
            nearest = window;
        if (!oldest || window->last_use < oldest->last_use)
            oldest = window;
    }
    struct scan_window *taken = nearest ?: oldest;
    if (taken) {
        taken->length = nearest ? taken->length : 0;
        taken->name = name;
        taken->last_use = ++scans->uses;
        taken->is_in_use = true;
    }
    pthread_mutex_unlock(&scans->lock);
    return taken;
}

static void put_back(struct scans *scans, struct scan_window *window)
{
    pthread_mutex_lock(&scans->lock);
    window->is_in_use = false;
    pthread_mutex_unlock(&scans->lock);
}

/* False if the store will not keep the bytes. */
static bool fetch_ahead(struct store *store, const struct read_request *request)
{
    struct read_request ahead = *request;
    uint64_t end = align_up(request->offset + request->length, AHEAD_STEP);
    ahead.length = MIN(end + AHEAD_STEPS * AHEAD_STEP, request->file_size) - request->offset;
    return store->ops->prefetch && store->ops->prefetch(store, &ahead) >= 0;
}

static uint64_t choose_length(const struct scan_window *window, struct store *store,
                              const struct read_request *request)
{
    uint64_t length = request->is_probe ? PROBE_WINDOW : FIRST_WINDOW;
    if (!request->is_probe && continues_scan(window, request) && !fetch_ahead(store, request))
        length = MIN(MAX(4 * window->length, FIRST_SCAN_WINDOW), LARGEST_WINDOW);
    return MIN(MAX(length, request->length), request->file_size - request->offset);
}

static int fill(struct scan_window *window, struct store *store, const struct read_request *request)
{
    struct read_request wide = *request;
    wide.length = choose_length(window, store, request);
    window->length = 0;
    if (wide.length > window->capacity) {
        free(window->bytes);
        window->bytes = malloc(wide.length);
        window->capacity = window->bytes ? wide.length : 0;
    }
    if (!(wide.data = window->bytes))
        return fail_no_memory(request->error);
    int result = store->ops->read(store, &wide);
    if (result == 0) {
        window->offset = wide.offset;
        window->length = wide.length;
        window->version = wide.found;
    }
    return result;
}

int scans_read(struct scans *scans, struct store *store, struct read_request *request)
{
    if (request->length == 0)
        return request->error->code = 0;
    if (request->length > LARGEST_WINDOW) {
        fetch_ahead(store, request);
        return store->ops->read(store, request);
    }
    uint64_t name = hash_text(request->path, request->version.key);
    struct scan_window *window = take_window(scans, name, request);
    if (!window)
        return store->ops->read(store, request);
    int result = holds(window, request) ? 0 : fill(window, store, request);
    if (result == 0) {
        memcpy(request->data, window->bytes + (request->offset - window->offset), request->length);
        request->done = request->length;
        request->found = window->version;
        request->error->code = 0;
    }
    put_back(scans, window);
    return result;
}

void scans_cleanup(struct scans *scans)
{
    for (size_t i = 0; i < SCAN_WINDOWS; i++) {
        free(scans->windows[i].bytes);
        scans->windows[i] = (struct scan_window){0};
    }
}

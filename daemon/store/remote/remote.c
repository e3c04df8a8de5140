#include "store/remote/remote.h"

#include "base/activity_log.h"
#include "base/hash.h"
#include "common/url.h"
#include "store/remote/known.h"
#include "store/remote/url.h"

/* No file system has this number. */
#define OBJECTS_DEVICE UINT64_MAX

#define LARGEST_SMALL_OBJECT MIB

struct remote_store {
    struct store store;
    struct fetcher *fetcher;
    struct known_objects known;

    pthread_mutex_t lock;      /* guards the table */
    struct hash_table allowed; /* hashes of large objects and of folders, as uint64_t */
};

struct listed_entry {
    struct store_entry entry;
    struct file_status status;
};

static struct remote_store *remote_of(struct store *store)
{
    return CONTAINER_OF(store, struct remote_store, store);
}

static struct file_status status_of(uint64_t url_hash, const Wire__Object *object)
{
    const uint64_t traits[] = {object->size, object->version};
    uint64_t key = hash_numbers(traits, ARRAY_SIZE(traits), url_hash);
    bool has_version = object->version || object->is_folder;
    return (struct file_status){
        .kind = object->is_folder ? FILE_FOLDER : FILE_REGULAR,
        .size = object->size,
        .version = has_version ? file_version_of_object(key, object->modified_seconds)
                               : file_version_of_unknown(key),
        .device = OBJECTS_DEVICE,
        .inode = url_hash,
    };
}

/* What the client's credentials have been shown to allow. Without memory, it is asked again. */

static void note_allowed(struct remote_store *remote, uint64_t url_hash, uint64_t folder_hash,
                         uint64_t size)
{
    pthread_mutex_lock(&remote->lock);
    hash_table_add(&remote->allowed, sizeof(uint64_t), folder_hash);
    if (size > LARGEST_SMALL_OBJECT)
        hash_table_add(&remote->allowed, sizeof(uint64_t), url_hash);
    pthread_mutex_unlock(&remote->lock);
}

static bool is_allowed(struct remote_store *remote, uint64_t hash)
{
    pthread_mutex_lock(&remote->lock);
    bool found = hash_table_find(&remote->allowed, sizeof(uint64_t), hash);
    pthread_mutex_unlock(&remote->lock);
    return found;
}

bool remote_has_allowed(struct store *store, const char *path, uint64_t size)
{
    struct object_url url;
    object_url_init(&url, path);
    return is_allowed(remote_of(store), size > LARGEST_SMALL_OBJECT ? url.hash : url.folder_hash);
}

/* Looking up and listing. */

static int call_for_page(struct remote_store *remote, const char *folder, ProtobufCBinaryData page,
                         struct object_call *call)
{
    object_call_init(call, WIRE__OBJECT_REQUEST__KIND__LIST, folder);
    call->request.page = page;
    return fetcher_call(remote->fetcher, call);
}

static uint64_t hash_of_entry(uint64_t folder_hash, const Wire__Object *entry)
{
    return object_url_hash_in(folder_hash, entry->name.data, entry->name.len);
}

static void learn_from_listing(struct remote_store *remote, const struct object_url *url)
{
    ProtobufCBinaryData page;
    if (!url->folder_length || is_web_url(url->text) ||
        !known_objects_begin_page(&remote->known, url->folder_hash, &page))
        return;
    AUTO_FREE uint8_t *page_data = page.data;
    AUTO_FREE char *folder = strndup(url->text, url->folder_length);
    AUTO(object_call) struct object_call call = {0};
    const Wire__ObjectReply *reply =
        folder && call_for_page(remote, folder, page, &call) == 0 ? call.reply : NULL;
    for (size_t i = 0; reply && i < reply->n_entries; i++)
        known_objects_add(&remote->known, hash_of_entry(url->folder_hash, reply->entries[i]),
                          reply->entries[i]);
    known_objects_end_page(&remote->known, url->folder_hash, reply);
}

static int ask_for_status(struct remote_store *remote, const struct object_url *url,
                          struct file_status *status, struct error *error)
{
    AUTO(object_call) struct object_call call;
    object_call_init(&call, WIRE__OBJECT_REQUEST__KIND__STAT, url->text);
    if (fetcher_call(remote->fetcher, &call) < 0) {
        *error = call.error;
        return error->code;
    }
    const Wire__Object *object = call.reply->object;
    if (!object->is_folder)
        note_allowed(remote, url->hash, url->folder_hash, object->size);
    known_objects_add(&remote->known, url->hash, object);
    *status = status_of(url->hash, object);
    return 0;
}

static int remote_stat(struct store *store, const char *path, struct file_status *status)
{
    struct remote_store *remote = remote_of(store);
    struct object_url url;
    object_url_init(&url, path);
    note_opening(url.text);
    Wire__Object object = WIRE__OBJECT__INIT;
    int found = known_objects_find(&remote->known, url.folder_hash, url.hash, &object);
    if (found == 0) {
        learn_from_listing(remote, &url);
        found = known_objects_find(&remote->known, url.folder_hash, url.hash, &object);
    }
    struct error error;
    if (found < 0) {
        fail(&error, ENOENT, "its folder's listing has no such key");
        return store_note_failure(&error);
    }
    /* A listing does not show that its objects may be read. */
    if (found && (object.is_folder || is_allowed(remote, url.folder_hash))) {
        *status = status_of(url.hash, &object);
        return 0;
    }
    return ask_for_status(remote, &url, status, &error) < 0 ? store_note_failure(&error) : 0;
}

static int stat_entry(const struct store_entry *entry, struct file_status *status)
{
    *status = CONTAINER_OF(entry, struct listed_entry, entry)->status;
    return 0;
}

/* False for what a key may hold but a file's name may not, and so no local copy would have. */
static bool is_file_name(ProtobufCBinaryData name)
{
    bool is_dots = name.len <= 2 && (name.len == 0 || memcmp(name.data, "..", name.len) == 0);
    return !is_dots && !memchr(name.data, '/', name.len) && !memchr(name.data, '\0', name.len);
}

static int visit_page(const struct object_url *folder, const Wire__ObjectReply *page,
                      struct store_listing *listing)
{
    for (size_t i = 0; i < page->n_entries; i++) {
        const Wire__Object *object = page->entries[i];
        if (!is_file_name(object->name))
            continue;
        AUTO_FREE char *name = string_from_wire(object->name);
        if (!name)
            return -ENOMEM;
        struct file_status status = status_of(hash_of_entry(folder->hash, object), object);
        struct listed_entry listed = {{name, status.kind, stat_entry}, status};
        listing->version += status.version.key; /* a sum, since entries come in any order */
        int result = listing->visit(listing->context, &listed.entry);
        if (result < 0)
            return result;
    }
    return 0;
}

static int remote_list(struct store *store, const char *path, struct store_listing *listing)
{
    struct object_url url;
    object_url_init(&url, path);
    listing->folder = status_of(url.hash, &(Wire__Object){.is_folder = true});
    listing->version = 0;
    AUTO(wire_message) Wire__Message *previous = NULL;
    for (ProtobufCBinaryData page = {0};;) {
        note_opening(url.text);
        AUTO(object_call) struct object_call call;
        if (call_for_page(remote_of(store), url.text, page, &call) < 0)
            return store_note_failure(&call.error);
        int result = visit_page(&url, call.reply, listing);
        page = call.reply->next_page;
        if (result < 0 || page.len == 0)
            return result;
        wire_message_cleanup(&previous);
        previous = TAKE(call.message); /* which holds `page` */
    }
}

/* Reading. */

static void begin_range(struct store *store, const struct object_url *url, uint64_t offset,
                        uint64_t length, struct remote_read *read)
{
    object_call_init(&read->call, WIRE__OBJECT_REQUEST__KIND__READ, url->text);
    read->call.request.offset = offset;
    read->call.request.length = length;
    read->store = store;
    read->url_hash = url->hash;
    read->folder_hash = url->folder_hash;
}

static int end_range(struct remote_read *read)
{
    if (read->call.error.code)
        return read->call.error.code;
    read->found = status_of(read->url_hash, read->call.reply->object);
    note_allowed(remote_of(read->store), read->url_hash, read->folder_hash, read->found.size);
    return 0;
}

int remote_read_range(struct store *store, const char *path, uint64_t offset, uint64_t length,
                      struct remote_read *read)
{
    struct object_url url;
    object_url_init(&url, path);
    note_opening(url.text);
    begin_range(store, &url, offset, length, read);
    fetcher_call(remote_of(store)->fetcher, &read->call);
    return end_range(read);
}

static void on_range(struct object_call *call)
{
    struct remote_read *read = CONTAINER_OF(call, struct remote_read, call);
    end_range(read);
    read->done(read);
}

void remote_start_range(struct store *store, const char *path, uint64_t offset, uint64_t length,
                        struct remote_read *read, void (*done)(struct remote_read *read))
{
    struct object_url url;
    object_url_init(&url, path);
    begin_range(store, &url, offset, length, read);
    read->done = done;
    fetcher_start(remote_of(store)->fetcher, &read->call, on_range);
}

/* Whatever a server says, it is never -EBADMSG, which would let a sample be skipped. */
static int fail_read(struct read_request *request, const struct error *cause)
{
    if (cause->code == -ENOLINK) {
        *request->error = *cause;
        return cause->code;
    }
    return fail(request->error, cause->code == -ECOMM ? ECOMM : EIO, "cannot read the object: %s",
                cause->text);
}

int remote_read_judge(const struct remote_read *read, struct read_request *request)
{
    return read->call.error.code
               ? fail_read(request, &read->call.error)
               : read_check_object(request, read->found.size, &read->found.version);
}

static int check_only(struct remote_store *remote, struct read_request *request)
{
    struct object_url url;
    object_url_init(&url, request->path);
    struct file_status status;
    struct error cause;
    if (ask_for_status(remote, &url, &status, &cause) < 0)
        return fail_read(request, &cause);
    /* A web server's 403 or 404 can look like a folder, which must not pass for an empty object. */
    if (status.kind == FILE_FOLDER)
        return fail(request->error, EIO,
                    "cannot read the object: it is missing, or access is refused");
    return read_check_object(request, status.size, &status.version);
}

static int remote_read(struct store *store, struct read_request *request)
{
    request->done = 0;
    if (request->length == 0)
        return check_only(remote_of(store), request);
    for (struct file_version first = {0}; request->done < request->length;) {
        uint64_t length = MIN(request->length - request->done, FETCHER_MAX_READ);
        struct remote_read read;
        remote_read_range(store, request->path, request->offset + request->done, length, &read);
        int result = remote_read_judge(&read, request);
        if (result == 0)
            memcpy(request->data + request->done, read.call.bytes, length);
        object_call_cleanup(&read.call);
        if (result < 0)
            return result;
        first = request->done == 0 ? read.found.version : first;
        if (file_version_is_rewritten(&first, &read.found.version))
            return fail(request->error, EIO, "the object changed while it was being read");
        request->done += length;
    }
    if (!request->keeps_open)
        fetcher_count_unkept(remote_of(store)->fetcher, request->length);
    return 0;
}

static void remote_prepare(struct store *store, struct read_request *request)
{
    request->is_direct = false;
}

void remote_end_opening(struct store *store)
{
    known_objects_close(&remote_of(store)->known);
}

static void remote_free(struct store *store)
{
    struct remote_store *remote = remote_of(store);
    known_objects_close(&remote->known);
    hash_table_cleanup(&remote->allowed);
    fetcher_release(remote->fetcher);
    free(remote);
}

static const struct store_ops remote_ops = {
    .stat = remote_stat,
    .list = remote_list,
    .read = remote_read,
    .prepare = remote_prepare,
    .free = remote_free,
};

struct store *remote_store_new(struct fetcher *fetcher)
{
    struct remote_store *remote = malloc(sizeof(*remote));
    if (!remote)
        return NULL;
    *remote = (struct remote_store){{&remote_ops, .references = 1},
                                    fetcher_retain(fetcher),
                                    KNOWN_OBJECTS_INIT,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    return &remote->store;
}

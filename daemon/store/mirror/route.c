/*
 * The mirror's table of operations, which decides for each read between a file and its copy.
 *
 * Each block of a copy is compared with its checksum when it is first read, and again after any
 * write to the pack.
 */
#include "common/util.h"
#include "store/mirror/internal.h"
#include "store/mirror/mirror.h"

/* A file is read whole and kept if it is small, or at most 4 times the bytes wanted. */
#define SMALL_FILE MIB
#define WHOLE_FILE_FACTOR 4

/* One loader's view of a mirror. */
struct mirror_store {
    struct store store;
    struct store *lower;
    struct mirror *mirror;
    uint64_t opened_ns;
};

static struct mirror_store *view_of(struct store *store)
{
    return CONTAINER_OF(store, struct mirror_store, store);
}

static void ask_for_news(struct mirror *mirror)
{
    if (pack_is_writable(mirror->pack) || mirror->wants_news)
        return;
    pthread_mutex_lock(&mirror->lock);
    mirror->wants_news = true;
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
}

static void ask_for_copy(const struct mirror_store *view, struct mirrored_file *file,
                         const struct read_request *read)
{
    if (file->asked_ns < view->opened_ns && mirror_queue_copy(view->mirror, read))
        file->asked_ns = now_ns(); /* or a copy that fails would be tried for every sample */
}

static void route_to_copy(const struct mirror_store *view, struct mirrored_file *file,
                          struct read_request *read)
{
    if (file->checked_ns < view->opened_ns) {
        read->offset = read->length = 0;
        read->is_check = true;
        return;
    }
    /* The file has changed since this loader listed it, and the original's read will say so. */
    if (file->record.size != read->file_size || read_finds_rewritten(read, &file->original))
        return;
    struct pack *pack = view->mirror->pack;
    /* An outdated version is good enough here: mirror_finish() looks again. */
    read->lent_version = pack_version(pack, 0);
    if (!mirrored_file_is_verified(file, read->lent_version, read->offset, read->length)) {
        read->lent_version = pack_version(pack, now_ns());
        read_widen_to_blocks(read);
    }
    read->lent_fd = pack_fd(pack, &read->is_direct);
    read->lent_offset = file->record.offset;
    read->offset += file->record.offset;
    read->is_local = true;
    read->found = file->original;
    read->found_ns = file->checked_ns;
}

/* `file` is NULL if no copy can be made. */
static void route_to_original(const struct mirror_store *view, struct mirrored_file *file,
                              struct read_request *read)
{
    ask_for_news(view->mirror);
    if (!file || file->is_being_copied)
        return;
    if (read->file_size <= MAX(SMALL_FILE, WHOLE_FILE_FACTOR * read->length)) {
        read->offset = 0;
        read->length = read->file_size;
        read->is_mirrored = true;
    } else {
        ask_for_copy(view, file, read);
    }
}

static void mirror_prepare(struct store *store, struct read_request *read)
{
    struct mirror_store *view = view_of(store);
    struct mirror *mirror = view->mirror;
    view->lower->ops->prepare(view->lower, read);
    if (mirror->is_broken || read->is_local || read->length == 0)
        return;
    bool has_room = mirror_has_room(mirror);
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(read->path), has_room);
    if (mirrored_file_has_copy(held.file))
        route_to_copy(view, held.file, read);
    else
        route_to_original(view, has_room ? held.file : NULL, read);
}

static struct pack_record record_of(struct mirror *mirror, const char *path)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(path), false);
    return held.file->record;
}

static bool is_copy_that_was_read(const struct pack_record *record, const struct read_request *read)
{
    return record->offset == read->lent_offset && record->size > 0;
}

/* Whether the bytes that were read from a copy match its checksums. Removes a damaged copy. */
static bool verify(struct mirror *mirror, const struct read_request *read)
{
    struct pack_record record = record_of(mirror, read->path);
    if (!is_copy_that_was_read(&record, read))
        return false;
    struct blocks blocks = {record.version, read->offset - record.offset, read->length, read->data};
    int fd = pack_fd(mirror->pack, &(bool){false});
    if (read->length == record.size ? checksums_compute(&blocks, NULL) != record.checksum
                                    : !checksums_match(&blocks, fd, record.offset + record.size)) {
        mirror_drop_damaged(mirror, &record, read->path);
        return false;
    }
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record.name, false);
    if (is_copy_that_was_read(&held.file->record, read))
        mirrored_file_note_verified(held.file, read->lent_version, blocks.offset, blocks.length);
    return true;
}

/* Returns true if the bytes must be asked for again. */
static bool finish_copy_read(struct mirror *mirror, const struct read_request *read)
{
    if (read->error->code == -EIO)
        mirror_give_up(mirror, read->error);
    if (read->error->code)
        return read->error->code == -EIO;
    return read->must_verify ? !verify(mirror, read)
                             : read->lent_version != pack_version(mirror->pack, read->began_ns);
}

static bool mirror_finish(struct store *store, struct read_request *read)
{
    struct mirror_store *view = view_of(store);
    if (read->lent_fd)
        return finish_copy_read(view->mirror, read);
    if (view->lower->ops->finish && view->lower->ops->finish(view->lower, read))
        return true;
    if (read->error->code)
        return false;
    if (read->is_check)
        mirror_note_checked(view->mirror, read);
    if (read->is_mirrored)
        mirror_keep(view->mirror, read);
    return read->is_check;
}

static int mirror_read(struct store *store, struct read_request *read)
{
    struct store *lower = view_of(store)->lower;
    return read->lent_fd ? read_blocking(read) : lower->ops->read(lower, read);
}

static int mirror_stat(struct store *store, const char *path, struct file_status *status)
{
    struct store *lower = view_of(store)->lower;
    return lower->ops->stat(lower, path, status);
}

static int mirror_list(struct store *store, const char *path, struct store_listing *listing)
{
    struct store *lower = view_of(store)->lower;
    return lower->ops->list(lower, path, listing);
}

static void mirror_close(struct store *store)
{
    struct mirror_store *view = view_of(store);
    mirror_leave(view->mirror);
    store_free(view->lower);
    free(view);
}

static const struct store_ops mirror_ops = {
    .stat = mirror_stat,
    .list = mirror_list,
    .read = mirror_read,
    .prepare = mirror_prepare,
    .finish = mirror_finish,
    .free = mirror_close,
};

int mirror_open(struct store *lower, const struct mirror_options *options, struct store **opened,
                struct error *error)
{
    AUTO_FREE struct mirror_store *view = malloc(sizeof(*view));
    if (!view)
        return fail_no_memory(error);
    struct mirror *mirror;
    if (mirror_join(lower, options, &mirror, error) < 0)
        return error->code;
    *view = (struct mirror_store){{&mirror_ops, .references = 1, .makes_local_copies = true},
                                  store_retain(lower),
                                  mirror,
                                  options->opened_ns};
    *opened = &TAKE(view)->store;
    return 0;
}

int mirror_copy_now(struct store *store, const struct copy_order *order, struct error *error)
{
    return mirror_copy_file(view_of(store)->mirror, order, error);
}

void mirror_flush(struct store *store)
{
    mirror_publish_all(view_of(store)->mirror);
}

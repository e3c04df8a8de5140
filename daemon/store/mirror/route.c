/* The mirror of a file system, which decides for each read between a file and its copy. */
#include "common/util.h"
#include "store/mirror/internal.h"
#include "store/mirror/mirror.h"

/* A file is read whole and kept if it is small, or at most 4 times the bytes wanted. */
#define SMALL_FILE MIB
#define WHOLE_FILE_FACTOR 4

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
    mirror_lend(view->mirror, file, read);
}

/* `file` is NULL if no copy can be made. */
static void route_to_original(const struct mirror_store *view, struct mirrored_file *file,
                              struct read_request *read)
{
    mirror_ask_for_news(view->mirror);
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
    struct mirror_store *view = mirror_store_of(store);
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

static bool mirror_finish(struct store *store, struct read_request *read)
{
    struct mirror_store *view = mirror_store_of(store);
    if (read->lent_fd)
        return mirror_finish_lent(view->mirror, read);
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
    struct store *lower = mirror_store_of(store)->lower;
    return read->lent_fd ? read_blocking(read) : lower->ops->read(lower, read);
}

static const struct store_ops mirror_ops = {
    .stat = mirror_store_stat,
    .list = mirror_store_list,
    .read = mirror_read,
    .prepare = mirror_prepare,
    .finish = mirror_finish,
    .free = mirror_store_free,
};

int mirror_open(struct store *lower, const struct mirror_options *options, struct store **opened,
                struct error *error)
{
    struct mirror *mirror;
    return mirror_join(lower, options, &mirror, error)
               ?: mirror_store_new(&mirror_ops, lower, mirror, options, opened, error);
}

int mirror_copy_now(struct store *store, const struct copy_order *order, struct error *error)
{
    return mirror_copy_file(mirror_store_of(store)->mirror, order, error);
}

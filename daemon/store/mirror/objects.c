#include "store/mirror/objects.h"

#include "store/mirror/pieces.h"
#include "store/remote/remote.h"

/* A read while a dataset opens fetches whole pieces only if it wants this much. */
#define SHORTEST_KEPT_OPENING_READ (PIECE_SIZE / 16)

/* A copy may turn out to be outdated, and another loader may replace it meanwhile. */
#define MAX_ROUNDS 4

// NOLINTNEXTLINE(misc-redundant-expression): they are equal today
_Static_assert(FETCHER_MAX_READ <= MIRROR_MAX_WRITE, "what one call fetches is written at once");

struct piece_fetch {
    struct remote_read read;
    struct piece_claim claim;
    struct mirror_store *view; /* holds a reference */
};

/* Using a copy. */

/* Whether the loader needs no request to know that the copy is of the version that it listed. */
static bool is_current(const struct mirror_store *view, const struct mirrored_file *file,
                       const struct read_request *read)
{
    if (file->record.size != read->file_size)
        return false;
    if (file->checked_ns >= view->opened_ns)
        return !read_finds_rewritten(read, &file->original);
    bool is_from_old_listing = read->tolerated_before_ns != 0;
    return !is_from_old_listing &&
           file_version_has_key(&read->version, pack_record_original(&file->record));
}

/* Points the read at the copy, if that has the range and may be used. */
static bool lend(const struct mirror_store *view, struct read_request *read)
{
    struct mirror *mirror = view->mirror;
    if (mirror->is_broken || !remote_has_allowed(view->lower, read->path, read->file_size))
        return false;
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(read->path), false);
    struct mirrored_file *file = held.file;
    if (!pieces_are_present(file, read->offset, read->length) || !is_current(view, file, read))
        return false;
    mirror_lend(mirror, file, read);
    if (file->checked_ns < view->opened_ns) {
        read->found = file_version_of_object(pack_record_original(&file->record), 0);
        read->found_ns = view->opened_ns;
    }
    return true;
}

/* Serves `read` from the copy that `lent` points at. False if the copy is damaged or unreadable. */
static bool read_lent(struct mirror *mirror, struct read_request *lent, struct read_request *read)
{
    AUTO_FREE uint8_t *blocks = lent->length > read->length ? malloc(lent->length) : NULL;
    if (lent->length > read->length && !(lent->data = blocks))
        return false;
    read_blocking(lent);
    if (mirror_finish_lent(mirror, lent) || lent->error->code)
        return false;
    if (blocks)
        memcpy(read->data, blocks + (read->offset + lent->lent_offset - lent->offset),
               read->length);
    read->done = read->length;
    read->found = lent->found;
    read->found_size = read->file_size;
    return true;
}

/* Fetching pieces. */

static bool is_worth_keeping(const struct read_request *read)
{
    if (read->is_read_once || !file_version_is_cacheable(&read->version))
        return false;
    return !read->keeps_open || read->file_size <= PIECE_SIZE ||
           read->length >= SHORTEST_KEPT_OPENING_READ;
}

static void settle(struct piece_fetch *fetch)
{
    struct object_call *call = &fetch->read.call;
    pieces_settle(fetch->view->mirror, &fetch->claim, call->error.code ? NULL : &fetch->read.found,
                  call->bytes);
    object_call_cleanup(call);
}

static void on_prefetched(struct remote_read *read)
{
    struct piece_fetch *fetch = CONTAINER_OF(read, struct piece_fetch, read);
    settle(fetch);
    store_free(&fetch->view->store);
    free(fetch);
}

/* Errors are dropped: a read that needs the pieces fetches them again, and meets them itself. */
static int64_t objects_prefetch(struct store *store, const struct read_request *read)
{
    struct mirror_store *view = mirror_store_of(store);
    struct read_request rest = *read;
    struct pieces_wanted wanted = {&rest, is_worth_keeping(read), .longest = FETCHER_MAX_READ};
    int64_t started = 0;
    /* The range shrinks, or pieces whose fetch fails at once would be claimed for ever. */
    for (uint64_t end = read->offset + read->length; rest.offset < end;) {
        rest.length = end - rest.offset;
        struct piece_claim claim;
        enum pieces_outcome outcome = pieces_claim(view->mirror, wanted, &claim);
        if (outcome != PIECES_CLAIMED)
            return outcome == PIECES_NOT_KEPT ? -ENOSPC : started;
        struct piece_fetch *fetch = malloc(sizeof(*fetch));
        if (!fetch) {
            pieces_settle(view->mirror, &claim, NULL, NULL);
            return -ENOMEM;
        }
        fetch->claim = claim;
        fetch->view = mirror_store_of(store_retain(store));
        remote_start_range(view->lower, read->path, claim.offset, claim.length, &fetch->read,
                           on_prefetched);
        started += (int64_t)claim.length;
        rest.offset = claim.offset + claim.length;
    }
    return started;
}

/* Returns 1 once the range lacks no piece, 0 if it will not be kept, or a negative errno. */
static int fetch_missing(struct mirror_store *view, struct read_request *read, bool awaits_overdue)
{
    struct pieces_wanted wanted = {read, is_worth_keeping(read), .awaits = true, FETCHER_MAX_READ,
                                   awaits_overdue};
    /* Bounded, since loaders that list different versions could remove each other's copies. */
    for (uint64_t left = read->length / PIECE_SIZE + MAX_ROUNDS; left > 0; left--) {
        struct piece_fetch fetch = {.view = view};
        enum pieces_outcome outcome = pieces_claim(view->mirror, wanted, &fetch.claim);
        if (outcome != PIECES_CLAIMED)
            return outcome == PIECES_UNCLAIMED;
        remote_read_range(view->lower, read->path, fetch.claim.offset, fetch.claim.length,
                          &fetch.read);
        settle(&fetch);
        if (remote_read_judge(&fetch.read, read) < 0)
            return read->error->code;
    }
    return 0;
}

/* Checking. */

/* Judges the read by a check that was made since its loader opened. False if there was none. */
static bool recall_check(const struct mirror_store *view, struct read_request *read)
{
    if (!remote_has_allowed(view->lower, read->path, read->file_size))
        return false;
    AUTO(held_file)
    struct held_file held =
        mirror_table_hold(&view->mirror->table, mirrored_name(read->path), false);
    if (!mirrored_file_has_copy(held.file) || held.file->checked_ns < view->opened_ns)
        return false;
    read_check_object(read, held.file->record.size, &held.file->original);
    return true;
}

/* Asks the server for the object's version, with this loader's credentials. */
static int check(const struct mirror_store *view, struct read_request *read)
{
    if (recall_check(view, read))
        return read->error->code;
    struct read_request probe = *read;
    probe.length = 0;
    probe.began_ns = now_ns();
    probe.found = (struct file_version){0};
    int result = view->lower->ops->read(view->lower, &probe);
    if (!file_version_is_whole(&probe.found))
        return result;
    pieces_note_checked(view->mirror, &probe);
    return read_check_object(read, probe.found_size, &probe.found);
}

/* Returns 1 with `lent` pointing at the range's copy, 0 if it is not kept, or a negative errno. */
static int obtain(struct mirror_store *view, struct read_request *read, bool awaits_overdue,
                  struct read_request *lent)
{
    for (unsigned round = 0; round < MAX_ROUNDS && !view->mirror->is_broken; round++) {
        int result = fetch_missing(view, read, awaits_overdue);
        if (result <= 0)
            return result;
        *lent = *read;
        lent->is_direct = false;
        lent->began_ns = now_ns();
        if (lend(view, lent))
            return 1;
        if (check(view, read) < 0)
            return read->error->code;
    }
    return 0;
}

/* An empty file or member that was listed in this open has nothing to fetch, or to check. */
static bool is_known_empty(const struct mirror_store *view, const struct read_request *read)
{
    return read->length == 0 && !read->is_check && !read->tolerated_before_ns &&
           remote_has_allowed(view->lower, read->path, read->file_size);
}

/* The table of operations. */

static int objects_read(struct store *store, struct read_request *read)
{
    struct mirror_store *view = mirror_store_of(store);
    if (read->lent_fd)
        return read_blocking(read);
    read->done = 0;
    if (is_known_empty(view, read))
        return read_check_object(read, read->file_size, &read->version);
    mirror_ask_for_news(view->mirror);
    for (unsigned round = 0; read->length > 0 && round < 2; round++) {
        struct read_request lent;
        int result = obtain(view, read, false, &lent);
        if (result < 0)
            return result;
        if (result == 0)
            break;
        if (read_lent(view->mirror, &lent, read))
            return 0;
    }
    return view->lower->ops->read(view->lower, read);
}

int object_mirror_fetch(struct store *store, struct read_request *request)
{
    struct mirror_store *view = mirror_store_of(store);
    struct read_request lent;
    int result = obtain(view, request, true, &lent);
    if (result == 0 && !file_version_is_cacheable(&request->version))
        return fail(request->error, EINVAL,
                    "its server gives no ETag or time, so a copy could never be trusted");
    return result == 0 ? mirror_explain_no_room(view->mirror, request->error) : MIN(result, 0);
}

static void objects_prepare(struct store *store, struct read_request *read)
{
    struct mirror_store *view = mirror_store_of(store);
    if (read->length == 0 || !lend(view, read))
        view->lower->ops->prepare(view->lower, read);
}

static bool objects_finish(struct store *store, struct read_request *read)
{
    return read->lent_fd && mirror_finish_lent(mirror_store_of(store)->mirror, read);
}

static const struct store_ops objects_ops = {
    .stat = mirror_store_stat,
    .list = mirror_store_list,
    .read = objects_read,
    .prepare = objects_prepare,
    .finish = objects_finish,
    .prefetch = objects_prefetch,
    .free = mirror_store_free,
};

int object_mirror_open(struct store *remote, const struct mirror_options *options,
                       struct store **opened, struct error *error)
{
    /* The mirror itself gets no store, since each loader must fetch with its own credentials. */
    struct mirror *mirror;
    return mirror_join(NULL, options, &mirror, error)
               ?: mirror_store_new(&objects_ops, remote, mirror, options, opened, error);
}

/* Makes a mirror's copies, and checks them against their originals and their checksums. */
#include <string.h>

#include "base/log.h"
#include "base/shared_bytes.h"
#include "base/thread.h"
#include "common/io.h"
#include "store/mirror/internal.h"
#include "store/mirror/mirror.h"

#define MAX_COPIERS 4
#define PIECE_SIZE (4 * MIB)
#define WAITING_PAUSE_US 200000

/* How long to assume that the disk quota stays full, since asking lists the cache folder. */
#define FULL_FOR_NS (60 * NS_PER_S)

/* A younger stamp may be from another daemon's write, or be shared by a write yet to come. */
#define STAMP_SETTLES_NS (100 * NS_PER_MS)

struct copy_task {
    STAILQ_ENTRY(copy_task) link;
    uint64_t size;
    struct file_version version;
    char path[];
};

void mirror_note_checked(struct mirror *mirror, const struct read_request *read)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(read->path), false);
    struct mirrored_file *file = held.file;
    if (!mirrored_file_has_copy(file))
        return;
    if (file->record.version == read->found.key) {
        file->original = read->found;
        file->checked_ns = MAX(read->began_ns, file->checked_ns);
    } else {
        mirror_record(mirror, &held,
                      &(struct pack_record){file->record.name, .offset = file->record.offset});
    }
}

void mirror_drop_damaged(struct mirror *mirror, const struct pack_record *record, const char *path)
{
    if (!atomic_exchange(&mirror->has_logged_damage, true))
        log_fault(BLAME_SYSTEM, "a staged copy is damaged, so its original is read again: %s",
                  path);
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record->name, false);
    mirror_record(mirror, &held, &(struct pack_record){record->name, .offset = record->offset});
}

bool mirror_has_room(const struct mirror *mirror)
{
    return pack_is_writable(mirror->pack) && !mirror->is_broken &&
           now_ns() >= mirror->full_until_ns;
}

struct mirror_copy mirror_copy_of(const struct read_request *read)
{
    return (struct mirror_copy){
        {mirrored_name(read->path), read->found.key, .size = read->file_size},
        read->found,
        read->began_ns};
}

int mirror_begin_copy(struct mirror *mirror, struct mirror_copy *copy)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, copy->record.name, true);
    struct mirrored_file *file = held.file;
    if (!file || file->is_being_copied)
        return file ? -EBUSY : -ENOMEM;
    if (mirrored_file_has_copy(file))
        return 0;
    copy->record.offset = file->record.size == copy->record.size ? file->record.offset : 0;
    file->is_being_copied = true;
    return 1;
}

int mirror_end_copy(struct mirror *mirror, const struct mirror_copy *copy, int result,
                    const struct error *error)
{
    if (result == -ENOSPC && atomic_exchange(&mirror->full_until_ns, now_ns() + FULL_FOR_NS) == 0)
        log_fault(BLAME_SYSTEM, "a part of a dataset stays on shared storage: %s", error->text);
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, copy->record.name, false);
    held.file->is_being_copied = false;
    /* While a copy was verified, another daemon may have replaced it. */
    if (result == 0 && pack_record_is_later(&copy->record, &held.file->record)) {
        mirror_record(mirror, &held, &copy->record);
        held.file->original = copy->original;
        held.file->checked_ns = copy->checked_ns;
    }
    return result;
}

/* Reserves space in the pack, and records it so that a retry can reuse it. */
static int take_room(struct mirror *mirror, struct pack_record *record, struct error *error)
{
    if (!pack_is_writable(mirror->pack) || mirror->is_broken)
        return fail(error, EBUSY, "another daemon is staging this dataset, or its copies failed");
    if (record->offset)
        return 0;
    if (pack_reserve(mirror->pack, record->size, &record->offset, error) < 0)
        return error->code;
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record->name, false);
    mirror_record(
        mirror, &held,
        &(struct pack_record){record->name, PACK_UNFINISHED, record->offset, .size = record->size});
    return 0;
}

static void checksum_cleanup(XXH3_state_t **state)
{
    XXH3_freeState(*state);
}

/* `original` has been opened once, and fails from now on if the file is written to. */
static int copy_pieces(struct mirror *mirror, struct read_request original,
                       struct pack_record *record, const struct copy_order *order)
{
    struct error *error = original.error;
    uint64_t piece_size = MIN(PIECE_SIZE, align_up(record->size, DIRECT_ALIGNMENT));
    AUTO_FREE struct shared_bytes *buffer = shared_bytes_new(piece_size, DIRECT_ALIGNMENT);
    AUTO(checksum) XXH3_state_t *checksum = XXH3_createState();
    if (!buffer || !checksum)
        return fail_no_memory(error);
    XXH3_64bits_reset(checksum);
    record->stamp = pack_stamp(mirror->pack);
    original.data = buffer->bytes;
    original.version = original.found;
    original.tolerated_before_ns = 0;
    for (; original.offset < record->size; original.offset += piece_size) {
        original.length = MIN(piece_size, record->size - original.offset);
        original.is_direct = mirror->is_direct;
        if (order->advance(order->context, 1, error) < 0 || store_read(&original) < 0)
            return error->code;
        if (original.found.key != record->version)
            return fail(error, EIO, "the file changed while it was being copied");
        if (pack_write(mirror->pack, record->offset + original.offset, original.data,
                       original.length, error) < 0)
            return error->code;
        XXH3_64bits_update(checksum, original.data, original.length);
        mirror->pieces_copied++;
    }
    record->checksum = XXH3_64bits_digest(checksum);
    return 0;
}

/* Fails with -EBADMSG if the copy differs from its checksum, or cannot be read. */
static int verify_pieces(struct mirror *mirror, const struct pack_record *record,
                         const struct copy_order *order, struct error *error)
{
    AUTO_FREE uint8_t *buffer = malloc(MIN(PIECE_SIZE, record->size));
    AUTO(checksum) XXH3_state_t *checksum = XXH3_createState();
    if (!buffer || !checksum)
        return fail_no_memory(error);
    XXH3_64bits_reset(checksum);
    int fd = pack_fd(mirror->pack, &(bool){false});
    for (uint64_t done = 0; done < record->size; done += PIECE_SIZE) {
        size_t size = MIN(PIECE_SIZE, record->size - done);
        if (order->advance(order->context, 1, error) < 0)
            return error->code;
        if (pread_all(fd, buffer, size, record->offset + done) != 0)
            return -EBADMSG;
        XXH3_64bits_update(checksum, buffer, size);
        mirror->pieces_copied++;
    }
    return XXH3_64bits_digest(checksum) == record->checksum ? 0 : -EBADMSG;
}

static bool is_settled(uint64_t stamp)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds_of(now) - stamp >= STAMP_SETTLES_NS;
}

/*
 * Returns 1 if the caller must verify `copy` and call mirror_end_copy(), 0 if there is nothing to
 * verify, or -EBUSY for later.
 */
static int begin_verifying(struct mirror *mirror, const char *path, struct mirror_copy *copy)
{
    uint64_t stamp = pack_stamp(mirror->pack);
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(path), false);
    struct mirrored_file *file = held.file;
    if (!mirrored_file_has_copy(file) || file->record.stamp == stamp)
        return 0;
    if (file->is_being_copied || !is_settled(stamp))
        return -EBUSY;
    file->is_being_copied = true;
    *copy = (struct mirror_copy){file->record, file->original, file->checked_ns};
    copy->record.stamp = stamp;
    copy->record.revision++;
    return 1;
}

/* Gives a sound copy the pack's stamp, and removes a damaged one. Returns as try_copy() does. */
static int try_verify(struct mirror *mirror, const struct copy_order *order, struct error *error)
{
    struct mirror_copy copy;
    int result = begin_verifying(mirror, order->path, &copy);
    if (result <= 0)
        return result == -EBUSY;
    result = verify_pieces(mirror, &copy.record, order, error);
    if (result == -EBADMSG)
        mirror_drop_damaged(mirror, &copy.record, order->path);
    mirror_end_copy(mirror, &copy, result, error);
    return result == -EBADMSG ? 0 : result;
}

static bool has_good_copy(struct mirror *mirror, const struct copy_order *order)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(order->path), false);
    return mirrored_file_has_copy(held.file) && held.file->checked_ns >= order->since_ns;
}

/* Returns 0, a negative errno, or 1 to try again shortly. */
static int try_copy(struct mirror *mirror, const struct copy_order *order, struct error *error)
{
    int result = try_verify(mirror, order, error);
    if (result != 0 || order->size == 0 || has_good_copy(mirror, order))
        return result;
    /* Whatever the file holds now is copied. Each loader judges the copy for itself. */
    struct read_request original = {mirror->lower,        order->path,
                                    .began_ns = now_ns(), .file_size = order->size,
                                    order->version,       .tolerated_before_ns = UINT64_MAX,
                                    .error = error};
    if (store_read(&original) < 0)
        return error->code;
    mirror_note_checked(mirror, &original);
    struct mirror_copy copy = mirror_copy_of(&original);
    if (!file_version_is_cacheable(&copy.original))
        return 1;
    result = mirror_begin_copy(mirror, &copy);
    if (result <= 0)
        return result == -ENOMEM ? fail_no_memory(error) : result == -EBUSY && order->awaits_others;
    result = take_room(mirror, &copy.record, error)
                 ?: copy_pieces(mirror, original, &copy.record, order);
    return mirror_end_copy(mirror, &copy, result, error);
}

int mirror_copy_file(struct mirror *mirror, const struct copy_order *order, struct error *error)
{
    int result;
    for (uint64_t seen = mirror->pieces_copied; (result = try_copy(mirror, order, error)) > 0;) {
        /* Waiting is progress only while some copy moves, so a client times out on a hung one. */
        uint64_t pieces = mirror->pieces_copied;
        if (order->advance(order->context, pieces - seen, error) < 0)
            return error->code;
        seen = pieces;
        usleep(WAITING_PAUSE_US);
    }
    return result;
}

static int check_in_use(void *context, uint64_t pieces, struct error *error)
{
    struct mirror *mirror = context;
    pthread_mutex_lock(&mirror->lock);
    bool is_in_use = mirror->users > 0;
    pthread_mutex_unlock(&mirror->lock);
    return is_in_use ? 0 : fail(error, ECANCELED, "no loader needs it any more");
}

/* The pack's stamp may change again while the same loader runs. */
static void allow_asking_again(struct mirror *mirror, const char *path)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(path), false);
    held.file->asked_ns = 0;
}

/* Ignores errors: the loader either meets them in its own read, or does without the copy. */
static void *run_copy_tasks(void *argument)
{
    struct mirror *mirror = argument;
    pthread_setname_np(pthread_self(), "feedd-stage");
    pthread_mutex_lock(&mirror->lock);
    for (struct copy_task *task; (task = STAILQ_FIRST(&mirror->copy_tasks)); free(task)) {
        STAILQ_REMOVE_HEAD(&mirror->copy_tasks, link);
        if (mirror->users == 0)
            continue;
        pthread_mutex_unlock(&mirror->lock);
        struct copy_order order = {task->path, task->size, task->version, .advance = check_in_use,
                                   mirror};
        if (mirror_copy_file(mirror, &order, &(struct error){0}) == 0)
            allow_asking_again(mirror, task->path);
        pthread_mutex_lock(&mirror->lock);
    }
    mirror->copiers--;
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
    return NULL;
}

bool mirror_queue_copy(struct mirror *mirror, const struct read_request *read)
{
    size_t path_size = strlen(read->path) + 1;
    AUTO_FREE struct copy_task *task = malloc(sizeof(*task) + path_size);
    if (!task)
        return false;
    task->size = read->file_size;
    task->version = read->version;
    memcpy(task->path, read->path, path_size);
    pthread_mutex_lock(&mirror->lock);
    pthread_t thread;
    if (mirror->copiers < MAX_COPIERS && thread_start(&thread, run_copy_tasks, mirror) == 0) {
        pthread_detach(thread);
        mirror->copiers++;
    }
    if (mirror->copiers > 0) {
        STAILQ_INSERT_TAIL(&mirror->copy_tasks, task, link);
        task = NULL;
    }
    pthread_mutex_unlock(&mirror->lock);
    return !task;
}

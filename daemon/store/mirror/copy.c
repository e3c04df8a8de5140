/*
 * Makes a mirror's copies. Large files are copied in pieces. Small ones are kept as they are read,
 * and a thread writes them, so that a slow disk holds up no worker.
 */
#include <string.h>

#include "base/log.h"
#include "base/shared_bytes.h"
#include "base/thread.h"
#include "store/mirror/internal.h"
#include "store/mirror/mirror.h"

#define MAX_COPIERS 4
#define PIECE_SIZE (4 * MIB)
#define WAITING_PAUSE_US 200000

/* How long to assume that the disk quota stays full, since asking lists the cache folder. */
#define FULL_FOR_NS (60 * NS_PER_S)

/* With more bytes than this waiting to be written, a small file is left to the next epoch. */
#define MAX_WAITING_BYTES (128 * MIB)

/* One file, being copied. */
struct mirror_copy {
    struct pack_record record; /* its offset is 0 until it has room */
    struct file_version original;
    uint64_t checked_ns;
};

struct pending_write {
    STAILQ_ENTRY(pending_write) link;
    struct mirror_copy copy;
    uint8_t bytes[]; /* the file, and room for its checksums */
};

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

void mirror_note_full(struct mirror *mirror, const struct error *error)
{
    pthread_mutex_lock(&mirror->lock);
    mirror->refusal = *error;
    pthread_mutex_unlock(&mirror->lock);
    if (atomic_exchange(&mirror->full_until_ns, now_ns() + FULL_FOR_NS) == 0)
        log_fault(BLAME_SYSTEM, "a part of a dataset stays on shared storage: %s", error->text);
}

int mirror_explain_no_room(struct mirror *mirror, struct error *error)
{
    pthread_mutex_lock(&mirror->lock);
    *error = mirror->refusal;
    pthread_mutex_unlock(&mirror->lock);
    if (!error->code || !pack_is_writable(mirror->pack) || mirror->is_broken)
        return fail(error, EBUSY, "another daemon is staging this dataset, or its copies failed");
    return error->code;
}

static struct mirror_copy copy_of(const struct read_request *read)
{
    return (struct mirror_copy){
        {mirrored_name(read->path), read->found.key, .size = read->file_size},
        read->found,
        read->began_ns};
}

/* Returns 1 if the caller must copy and call end_copy(), 0 if a copy exists, -EBUSY or -ENOMEM. */
static int begin_copy(struct mirror *mirror, struct mirror_copy *copy)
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

/* Returns `result`. */
static int end_copy(struct mirror *mirror, const struct mirror_copy *copy, int result,
                    const struct error *error)
{
    if (result == -ENOSPC)
        mirror_note_full(mirror, error);
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, copy->record.name, false);
    held.file->is_being_copied = false;
    if (result == 0) {
        mirror_record(mirror, &held, &copy->record);
        held.file->original = copy->original;
        held.file->checked_ns = copy->checked_ns;
    }
    return result;
}

static uint64_t size_in_pack(const struct pack_record *record)
{
    return record->size + checksums_size(record->size);
}

/* Reserves space in the pack, and records it so that a retry can reuse it. */
static int take_room(struct mirror *mirror, struct pack_record *record, struct error *error)
{
    if (!pack_is_writable(mirror->pack) || mirror->is_broken)
        return mirror_explain_no_room(mirror, error);
    if (record->offset)
        return 0;
    if (pack_reserve(mirror->pack, size_in_pack(record), &record->offset, error) < 0)
        return error->code;
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record->name, false);
    mirror_record(
        mirror, &held,
        &(struct pack_record){record->name, PACK_UNFINISHED, record->offset, .size = record->size});
    return 0;
}

int mirror_write_blocks(struct mirror *mirror, const struct blocks *blocks,
                        struct pack_record *record, struct error *error)
{
    uint8_t checksums[MIRROR_MAX_WRITE / CHECKSUM_BLOCK_SIZE * sizeof(uint64_t)];
    record->checksum += checksums_compute(blocks, checksums);
    uint64_t checksums_offset = record->offset + record->size + checksums_size(blocks->offset);
    return pack_write(mirror->pack, record->offset + blocks->offset, blocks->bytes, blocks->length,
                      error)
               ?: pack_write(mirror->pack, checksums_offset, checksums,
                             checksums_size(blocks->length), error);
}

/* `original` has been opened once, and fails from now on if the file is written to. */
static int copy_pieces(struct mirror *mirror, struct read_request original,
                       struct pack_record *record, const struct copy_order *order)
{
    struct error *error = original.error;
    uint64_t piece_size = MIN(PIECE_SIZE, align_up(record->size, DIRECT_ALIGNMENT));
    AUTO_FREE struct shared_bytes *buffer = shared_bytes_new(piece_size, DIRECT_ALIGNMENT);
    if (!buffer)
        return fail_no_memory(error);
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
        struct blocks blocks = {record->version, original.offset, original.length, original.data};
        if (mirror_write_blocks(mirror, &blocks, record, error) < 0)
            return error->code;
        mirror->pieces_copied++;
    }
    return 0;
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
    if (order->size == 0 || has_good_copy(mirror, order))
        return 0;
    /* Whatever the file holds now is copied. Each loader judges the copy for itself. */
    struct read_request original = {mirror->lower,        order->path,
                                    .began_ns = now_ns(), .file_size = order->size,
                                    order->version,       .tolerated_before_ns = UINT64_MAX,
                                    .error = error};
    if (store_read(&original) < 0)
        return error->code;
    mirror_note_checked(mirror, &original);
    struct mirror_copy copy = copy_of(&original);
    if (!file_version_is_cacheable(&copy.original))
        return 1;
    int result = begin_copy(mirror, &copy);
    if (result <= 0)
        return result == -ENOMEM ? fail_no_memory(error) : result == -EBUSY && order->awaits_others;
    result = take_room(mirror, &copy.record, error)
                 ?: copy_pieces(mirror, original, &copy.record, order);
    return end_copy(mirror, &copy, result, error);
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
        mirror_copy_file(mirror, &order, &(struct error){0});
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

static void write_copy(struct mirror *mirror, struct pending_write *pending)
{
    struct pack_record *record = &pending->copy.record;
    struct error error;
    struct blocks blocks = {record->version, 0, record->size, pending->bytes};
    record->checksum = checksums_compute(&blocks, pending->bytes + record->size);
    int result = mirror_has_room(mirror) ? 0 : -ECANCELED;
    if (result == 0 && !record->offset)
        result = pack_reserve(mirror->pack, size_in_pack(record), &record->offset, &error);
    result = result
                 ?: pack_write(mirror->pack, record->offset, pending->bytes, size_in_pack(record),
                               &error);
    end_copy(mirror, &pending->copy, result, &error);
}

static void *run_writes(void *argument)
{
    struct mirror *mirror = argument;
    pthread_setname_np(pthread_self(), "feedd-stage");
    pthread_mutex_lock(&mirror->lock);
    for (struct pending_write *pending;
         (pending = STAILQ_FIRST(&mirror->pending_writes)) || mirror->users > 0;) {
        if (!pending) {
            pthread_cond_wait(&mirror->has_writes, &mirror->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&mirror->pending_writes, link);
        pthread_mutex_unlock(&mirror->lock);
        write_copy(mirror, pending);
        uint64_t size = pending->copy.record.size;
        free(pending);
        pthread_mutex_lock(&mirror->lock);
        mirror->pending_bytes -= size;
    }
    mirror->has_writer = false;
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
    return NULL;
}

static bool post(struct mirror *mirror, struct pending_write *pending)
{
    pthread_mutex_lock(&mirror->lock);
    pthread_t thread;
    if (!mirror->has_writer &&
        (mirror->has_writer = thread_start(&thread, run_writes, mirror) == 0))
        pthread_detach(thread);
    bool is_taken = mirror->has_writer && mirror->pending_bytes < MAX_WAITING_BYTES;
    if (is_taken) {
        mirror->pending_bytes += pending->copy.record.size;
        STAILQ_INSERT_TAIL(&mirror->pending_writes, pending, link);
        pthread_cond_signal(&mirror->has_writes);
    }
    pthread_mutex_unlock(&mirror->lock);
    return is_taken;
}

void mirror_keep(struct mirror *mirror, const struct read_request *read)
{
    struct mirror_copy copy = copy_of(read);
    if (!mirror_has_room(mirror) || !file_version_is_cacheable(&copy.original) ||
        begin_copy(mirror, &copy) <= 0)
        return;
    struct pending_write *pending = malloc(sizeof(*pending) + size_in_pack(&copy.record));
    if (pending) {
        pending->copy = copy;
        memcpy(pending->bytes, read->data, read->length);
    }
    if (!pending || !post(mirror, pending)) {
        free(pending);
        end_copy(mirror, &copy, -ECANCELED, NULL);
    }
}

/* Makes a stage's copies, and checks them against their originals. */
#include "engine/stage_internal.h"
#include "log.h"
#include "shared_bytes.h"
#include "source/hash.h"
#include "thread.h"

#define MAX_COPIERS 4
#define PIECE_SIZE (4 * MIB)
#define WAITING_PAUSE_US 200000

/* Asking for room again means listing the cache folder. */
#define FULL_FOR_NS (60 * NS_PER_S)

struct errand {
    STAILQ_ENTRY(errand) link;
    uint64_t size;
    struct file_version version;
    char path[];
};

void stage_note_seen(struct stage *stage, const struct read_request *read, uint64_t began_ns)
{
    AUTO(held_file)
    struct held_file held = stage_table_hold(&stage->table, staged_name(read->path), false);
    struct staged_file *file = held.file;
    if (!staged_file_has_copy(file))
        return;
    if (file->record.version == read->found.key) {
        file->original = read->found;
        file->checked_ns = MAX(began_ns, file->checked_ns);
    } else {
        stage_record(stage, &held,
                     &(struct pack_record){file->record.name, .offset = file->record.offset});
    }
}

bool stage_has_room(const struct stage *stage)
{
    return pack_is_writable(stage->pack) && !stage->is_broken && now_ns() >= stage->full_until_ns;
}

struct stage_copy stage_copy_of(const struct read_request *read, uint64_t began_ns)
{
    return (struct stage_copy){
        {staged_name(read->path), read->found.key, .size = read->file_size}, read->found, began_ns};
}

int stage_begin_copy(struct stage *stage, struct stage_copy *copy)
{
    AUTO(held_file)
    struct held_file held = stage_table_hold(&stage->table, copy->record.name, true);
    struct staged_file *file = held.file;
    if (!file || file->is_being_copied)
        return file ? -EBUSY : -ENOMEM;
    if (staged_file_has_copy(file))
        return 0;
    copy->record.offset = file->record.size == copy->record.size ? file->record.offset : 0;
    file->is_being_copied = true;
    return 1;
}

int stage_end_copy(struct stage *stage, const struct stage_copy *copy, int result,
                   const struct error *error)
{
    if (result == -ENOSPC && atomic_exchange(&stage->full_until_ns, now_ns() + FULL_FOR_NS) == 0)
        log_fault(BLAME_SYSTEM, "a part of a dataset stays on shared storage: %s", error->text);
    AUTO(held_file)
    struct held_file held = stage_table_hold(&stage->table, copy->record.name, false);
    held.file->is_being_copied = false;
    if (result == 0) {
        stage_record(stage, &held, &copy->record);
        held.file->original = copy->original;
        held.file->checked_ns = copy->checked_ns;
    }
    return result;
}

/* On record, so that a copy which is cut short wastes none. */
static int take_room(struct stage *stage, struct pack_record *record, struct error *error)
{
    if (!pack_is_writable(stage->pack) || stage->is_broken)
        return fail(error, EBUSY, "another daemon is staging this dataset, or its copies failed");
    if (record->offset)
        return 0;
    if (pack_reserve(stage->pack, record->size, &record->offset, error) < 0)
        return error->code;
    AUTO(held_file) struct held_file held = stage_table_hold(&stage->table, record->name, false);
    stage_record(
        stage, &held,
        &(struct pack_record){record->name, PACK_UNFINISHED, record->offset, record->size});
    return 0;
}

/* `original` has been opened once, and fails from now on if the file is written to. */
static int copy_pieces(struct stage *stage, struct read_request original,
                       const struct pack_record *record, const struct copy_order *order)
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
        original.is_direct = stage->is_direct;
        if (order->advance(order->context, error) < 0 || read_blocking(&original) < 0)
            return error->code;
        if (original.found.key != record->version)
            return fail(error, EIO, "the file changed while it was being copied");
        if (pack_write(stage->pack, record->offset + original.offset, original.data,
                       original.length, error) < 0)
            return error->code;
    }
    return 0;
}

static bool has_good_copy(struct stage *stage, const struct copy_order *order)
{
    AUTO(held_file)
    struct held_file held = stage_table_hold(&stage->table, staged_name(order->path), false);
    return staged_file_has_copy(held.file) && held.file->checked_ns >= order->since_ns;
}

/* 1 if it is to be tried again shortly. */
static int try_copy(struct stage *stage, const struct copy_order *order, struct error *error)
{
    if (order->size == 0 || has_good_copy(stage, order))
        return 0;
    uint64_t began_ns = now_ns();
    /* Whatever the file holds now is copied. Each loader judges the copy for itself. */
    struct read_request original = {stage->root_fd,
                                    order->path,
                                    .file_size = order->size,
                                    order->version,
                                    .tolerated_before_ns = UINT64_MAX,
                                    .error = error};
    if (read_blocking(&original) < 0)
        return error->code;
    stage_note_seen(stage, &original, began_ns);
    struct stage_copy copy = stage_copy_of(&original, began_ns);
    if (!file_version_is_cacheable(&copy.original))
        return 1;
    int result = stage_begin_copy(stage, &copy);
    if (result <= 0)
        return result == -ENOMEM ? fail_no_memory(error) : result == -EBUSY && order->awaits_others;
    result =
        take_room(stage, &copy.record, error) ?: copy_pieces(stage, original, &copy.record, order);
    return stage_end_copy(stage, &copy, result, error);
}

int stage_copy_file(struct stage *stage, const struct copy_order *order, struct error *error)
{
    int result;
    while ((result = try_copy(stage, order, error)) > 0) {
        if (order->advance(order->context, error) < 0)
            return error->code;
        usleep(WAITING_PAUSE_US);
    }
    return result;
}

static int check_in_use(void *context, struct error *error)
{
    struct stage *stage = context;
    pthread_mutex_lock(&stage->lock);
    bool is_in_use = stage->users > 0;
    pthread_mutex_unlock(&stage->lock);
    return is_in_use ? 0 : fail(error, ECANCELED, "no loader needs it any more");
}

/* A failure here is one that the loader meets for itself, or can do without. */
static void *run_errands(void *argument)
{
    struct stage *stage = argument;
    pthread_setname_np(pthread_self(), "feedd-stage");
    pthread_mutex_lock(&stage->lock);
    for (struct errand *errand; (errand = STAILQ_FIRST(&stage->errands)); free(errand)) {
        STAILQ_REMOVE_HEAD(&stage->errands, link);
        if (stage->users == 0)
            continue;
        pthread_mutex_unlock(&stage->lock);
        struct copy_order order = {errand->path, errand->size, errand->version,
                                   .advance = check_in_use, stage};
        stage_copy_file(stage, &order, &(struct error){0});
        pthread_mutex_lock(&stage->lock);
    }
    stage->copiers--;
    pthread_cond_signal(&stage->changed);
    pthread_mutex_unlock(&stage->lock);
    return NULL;
}

bool stage_queue_copy(struct stage *stage, const struct read_request *read)
{
    size_t path_size = strlen(read->path) + 1;
    AUTO_FREE struct errand *errand = malloc(sizeof(*errand) + path_size);
    if (!errand)
        return false;
    errand->size = read->file_size;
    errand->version = read->version;
    memcpy(errand->path, read->path, path_size);
    pthread_mutex_lock(&stage->lock);
    pthread_t thread;
    if (stage->copiers < MAX_COPIERS && thread_start(&thread, run_errands, stage) == 0) {
        pthread_detach(thread);
        stage->copiers++;
    }
    if (stage->copiers > 0) {
        STAILQ_INSERT_TAIL(&stage->errands, errand, link);
        errand = NULL;
    }
    pthread_mutex_unlock(&stage->lock);
    return !errand;
}

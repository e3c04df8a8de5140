/* Keeps small files as they are read. A thread writes them, so a slow disk holds up no worker. */
#include <string.h>

#include "base/thread.h"
#include "store/mirror/internal.h"

/* With more bytes than this waiting to be written, a file is left to the next epoch. */
#define MAX_WAITING_BYTES (128 * MIB)

struct pending_write {
    STAILQ_ENTRY(pending_write) link;
    struct mirror_copy copy;
    uint8_t bytes[];
};

static void write_copy(struct mirror *mirror, struct pending_write *pending)
{
    struct pack_record *record = &pending->copy.record;
    struct error error;
    record->checksum = XXH3_64bits(pending->bytes, record->size);
    record->stamp = pack_stamp(mirror->pack);
    int result = mirror_has_room(mirror) ? 0 : -ECANCELED;
    if (result == 0 && !record->offset)
        result = pack_reserve(mirror->pack, record->size, &record->offset, &error);
    result =
        result ?: pack_write(mirror->pack, record->offset, pending->bytes, record->size, &error);
    mirror_end_copy(mirror, &pending->copy, result, &error);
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
    struct mirror_copy copy = mirror_copy_of(read);
    if (!mirror_has_room(mirror) || !file_version_is_cacheable(&copy.original) ||
        mirror_begin_copy(mirror, &copy) <= 0)
        return;
    struct pending_write *pending = malloc(sizeof(*pending) + read->length);
    if (pending) {
        pending->copy = copy;
        memcpy(pending->bytes, read->data, read->length);
    }
    if (!pending || !post(mirror, pending)) {
        free(pending);
        mirror_end_copy(mirror, &copy, -ECANCELED, NULL);
    }
}

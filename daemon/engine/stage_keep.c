/* Keeps small files as they are read. A thread writes them, so a slow disk holds up no worker. */
#include <string.h>

#include "engine/stage_internal.h"
#include "thread.h"

/* With more waiting than this, a file is left to the next epoch. */
#define MAX_WAITING_BYTES (128 * MIB)

struct parcel {
    STAILQ_ENTRY(parcel) link;
    struct stage_copy copy;
    uint8_t bytes[];
};

static void write_parcel(struct stage *stage, struct parcel *parcel)
{
    struct pack_record *record = &parcel->copy.record;
    struct error error;
    int result = stage_has_room(stage) ? 0 : -ECANCELED;
    if (result == 0 && !record->offset)
        result = pack_reserve(stage->pack, record->size, &record->offset, &error);
    result = result ?: pack_write(stage->pack, record->offset, parcel->bytes, record->size, &error);
    stage_end_copy(stage, &parcel->copy, result, &error);
}

static void *write_parcels(void *argument)
{
    struct stage *stage = argument;
    pthread_setname_np(pthread_self(), "feedd-stage");
    pthread_mutex_lock(&stage->lock);
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&stage->parcels)) || stage->users > 0;) {
        if (!parcel) {
            pthread_cond_wait(&stage->has_parcels, &stage->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&stage->parcels, link);
        pthread_mutex_unlock(&stage->lock);
        write_parcel(stage, parcel);
        uint64_t size = parcel->copy.record.size;
        free(parcel);
        pthread_mutex_lock(&stage->lock);
        stage->parcel_bytes -= size;
    }
    stage->has_writer = false;
    pthread_cond_signal(&stage->changed);
    pthread_mutex_unlock(&stage->lock);
    return NULL;
}

static bool post(struct stage *stage, struct parcel *parcel)
{
    pthread_mutex_lock(&stage->lock);
    pthread_t thread;
    if (!stage->has_writer &&
        (stage->has_writer = thread_start(&thread, write_parcels, stage) == 0))
        pthread_detach(thread);
    bool is_taken = stage->has_writer && stage->parcel_bytes < MAX_WAITING_BYTES;
    if (is_taken) {
        stage->parcel_bytes += parcel->copy.record.size;
        STAILQ_INSERT_TAIL(&stage->parcels, parcel, link);
        pthread_cond_signal(&stage->has_parcels);
    }
    pthread_mutex_unlock(&stage->lock);
    return is_taken;
}

void stage_keep(struct stage *stage, const struct read_request *read, uint64_t began_ns)
{
    struct stage_copy copy = stage_copy_of(read, began_ns);
    if (!stage_has_room(stage) || !file_version_is_cacheable(&copy.original) ||
        stage_begin_copy(stage, &copy) <= 0)
        return;
    struct parcel *parcel = malloc(sizeof(*parcel) + read->length);
    if (parcel) {
        parcel->copy = copy;
        memcpy(parcel->bytes, read->data, read->length);
    }
    if (!parcel || !post(stage, parcel)) {
        free(parcel);
        stage_end_copy(stage, &copy, -ECANCELED, NULL);
    }
}

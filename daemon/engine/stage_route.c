/* Decides, for each read, between a file and its copy. */
#include "common/util.h"
#include "engine/stage_internal.h"

/* A file is read whole, and not copied apart, if it is small or this many times what is wanted. */
#define SMALL_FILE MIB
#define WHOLE_FILE_FACTOR 4

static enum stage_route route_to_copy(struct stage *stage, const struct staged_file *file,
                                      uint64_t opened_ns, struct read_request *read,
                                      uint64_t *checked_ns)
{
    if (file->checked_ns < opened_ns) {
        read->offset = read->length = 0;
        return STAGE_CHECK;
    }
    /* It has changed since this loader listed it, and the original's read will say so. */
    if (file->record.size != read->file_size || read_finds_rewritten(read, &file->original))
        return STAGE_ORIGINAL;
    read->lent_fd = pack_fd(stage->pack, &read->is_direct);
    read->offset += file->record.offset;
    read->is_local = true;
    read->found = file->original;
    *checked_ns = file->checked_ns;
    return STAGE_COPY;
}

static void ask_for_news(struct stage *stage)
{
    pthread_mutex_lock(&stage->lock);
    stage->wants_news = true;
    pthread_cond_signal(&stage->changed);
    pthread_mutex_unlock(&stage->lock);
}

static enum stage_route route_to_original(struct stage *stage, struct staged_file *file,
                                          uint64_t opened_ns, struct read_request *read)
{
    if (!pack_is_writable(stage->pack) && !stage->wants_news)
        ask_for_news(stage);
    if (!file || file->is_being_copied)
        return STAGE_ORIGINAL;
    if (read->file_size <= MAX(SMALL_FILE, WHOLE_FILE_FACTOR * read->length)) {
        read->offset = 0;
        read->length = read->file_size;
        return STAGE_WHOLE;
    }
    /* Once for each loader, or a copy that fails would be tried for every sample. */
    if (file->asked_ns < opened_ns && stage_queue_copy(stage, read))
        file->asked_ns = now_ns();
    return STAGE_ORIGINAL;
}

enum stage_route stage_route(struct stage *stage, uint64_t opened_ns, struct read_request *read,
                             uint64_t *checked_ns)
{
    if (stage->is_broken || read->length == 0)
        return STAGE_ORIGINAL;
    bool has_room = stage_has_room(stage);
    AUTO(held_file)
    struct held_file held = stage_table_hold(&stage->table, staged_name(read->path), has_room);
    return staged_file_has_copy(held.file)
               ? route_to_copy(stage, held.file, opened_ns, read, checked_ns)
               : route_to_original(stage, has_room ? held.file : NULL, opened_ns, read);
}

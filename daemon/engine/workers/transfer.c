#include "engine/workers/transfer.h"

#include "common/util.h"

/* Longer reads would gain a disk little, and keep the first row waiting for the last. */
#define LONGEST_MERGED (8 * MIB)

/* Unwanted bytes that are read to save a request. shuffle_block says that requests are costly. */
#define WIDEST_GAP (16 * KIB)
#define WIDEST_GAP_IN_BLOCKS (256 * KIB)

struct transfer {
    struct read_request read;
    struct job_list jobs;
    struct shared_bytes *buffer;
};

static int compare(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

/* Orders jobs by file. Reads of different streams never merge: each has its own file version. */
static int by_file(const struct job *left, const struct job *right)
{
    return compare((uintptr_t)left->sample.range.file.name,
                   (uintptr_t)right->sample.range.file.name)
               ?: compare((uintptr_t)left->batch->stream, (uintptr_t)right->batch->stream)
               ?: compare(left->read.file_size, right->read.file_size)
               ?: compare(left->read.lent_fd, right->read.lent_fd)
               ?: compare(left->read.length == 0, right->read.length == 0);
}

static int by_place(const void *left, const void *right)
{
    const struct job *a = *(struct job *const *)left, *b = *(struct job *const *)right;
    return by_file(a, b) ?: compare(a->read.offset, b->read.offset);
}

static bool can_merge(const struct job *first, uint64_t end, const struct job *next)
{
    bool has_blocks = first->batch->pipeline->shuffle_block > 1;
    return by_file(first, next) == 0 && first->read.length > 0 &&
           next->read.offset <= end + (has_blocks ? WIDEST_GAP_IN_BLOCKS : WIDEST_GAP) &&
           next->read.offset + next->read.length - first->read.offset <= LONGEST_MERGED;
}

static struct transfer *transfer_new(struct buffers *buffers, const struct read_request *first,
                                     uint64_t end)
{
    AUTO_FREE struct transfer *transfer = malloc(sizeof(*transfer));
    if (!transfer)
        return NULL;
    struct read_request *read = &transfer->read;
    *read = *first;
    size_t alignment = read->is_direct && read->length > 0 ? DIRECT_ALIGNMENT : 1;
    read->offset -= read->offset % alignment;
    read->length = end - read->offset;
    transfer->buffer = alignment > 1 ? buffers_take(buffers, align_up(read->length, alignment))
                                     : shared_bytes_new(read->length, 1);
    if (!transfer->buffer)
        return NULL;
    read->data = transfer->buffer->bytes;
    STAILQ_INIT(&transfer->jobs);
    return TAKE(transfer);
}

static void submit(struct reader *reader, struct buffers *buffers, struct job **jobs, size_t count,
                   uint64_t end, struct job_list *ended)
{
    struct transfer *transfer = transfer_new(buffers, &jobs[0]->read, end);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->follows_neighbour = i > 0;
        if (!transfer)
            fail_no_memory(&jobs[i]->error);
        STAILQ_INSERT_TAIL(transfer ? &transfer->jobs : ended, jobs[i], link);
    }
    if (transfer)
        reader->backend->submit(reader, &transfer->read);
}

void transfers_submit(struct reader *reader, struct buffers *buffers, struct job **jobs,
                      size_t count, struct job_list *ended)
{
    qsort(jobs, count, sizeof(void *), by_place);
    for (size_t first = 0, next = 0; first < count; first = next) {
        uint64_t end = 0;
        do {
            end = MAX(end, jobs[next]->read.offset + jobs[next]->read.length);
            next++;
        } while (next < count && can_merge(jobs[first], end, jobs[next]));
        submit(reader, buffers, jobs + first, next - first, end, ended);
    }
}

void transfer_finish(struct read_request *read, struct job_list *ended)
{
    struct transfer *transfer = CONTAINER_OF(read, struct transfer, read);
    struct job *job = STAILQ_FIRST(&transfer->jobs);
    work_count_read(&job->work, read);
    job->work.storage_reads += read->done > 0;
    job->work.storage_bytes += read->done;
    job->work.storage_ns += read->done > 0 ? now_ns() - job->read.began_ns : 0;
    const struct error *outcome = read->error;
    bool failed = outcome->code < 0;
    STAILQ_FOREACH (job, &transfer->jobs, link) {
        if (!read->lent_fd) {
            job->read.found_size = read->found_size;
            job->read.found_mtime_ns = read->found_mtime_ns;
            job->read.found = read->found;
        }
        job->read.data = read->data + (job->read.offset - read->offset);
        if (failed && &job->error != outcome)
            job->error = *outcome;
        if (!failed && !job->read.is_check &&
            !fetch_add_shared_chunk(&job->sample.fetch, &job->sample.range, transfer->buffer,
                                    job->read.data))
            fail_no_memory(&job->error);
    }
    STAILQ_CONCAT(ended, &transfer->jobs);
    shared_bytes_release(transfer->buffer);
    free(transfer);
}

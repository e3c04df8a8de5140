#include "gpu/gds_reader.h"

#include <string.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "common/cleanup.h"

/* Reads in flight at once. Shuffled records need several to keep a disk busy. */
#define THREADS 8

/* Registered memory uses the GPU's BAR space, which is only 256 MiB on some GPUs. */
#define MAX_BUFFER_SIZE (32 * MIB)
#define ALLOCATION_GRANULE (2 * MIB)

/* Longer ranges are cut, so that all the threads have a share of the buffer to fill. */
#define MAX_READ (MAX_BUFFER_SIZE / THREADS)
#define MAX_QUEUED 1024

struct file {
    int fd;
    struct gds_handle *handle;
    struct stat status; /* when it was added */
};

struct gds_reader {
    const struct import *import;
    struct gds *gds;
    struct file files[GDS_MAX_FILES];
    pthread_t threads[THREADS];
    unsigned file_count, thread_count;
    struct gds_totals totals;

    /* The threads look at these only during a flush. */
    uint64_t buffer_size, buffer_used;
    unsigned queued;
    struct gds_read reads[MAX_QUEUED];
    struct gds_move moves[MAX_QUEUED];
    const struct file *files_read[MAX_QUEUED];

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_came, work_ended;
    unsigned next_read, end_of_reads, in_flight;
    bool interrupted;
    struct error failure; /* the first */
};

uint64_t gds_reader_buffer_size(uint64_t ranges, uint64_t bytes)
{
    return MIN(align_up(bytes + 2 * ranges * GDS_ALIGNMENT, ALLOCATION_GRANULE), MAX_BUFFER_SIZE);
}

/* Also true once another file has taken its name. */
static bool has_changed(const struct file *file)
{
    struct stat now;
    return fstat(file->fd, &now) < 0 || now.st_size != file->status.st_size || now.st_nlink == 0 ||
           nanoseconds_of(now.st_ctim) != nanoseconds_of(file->status.st_ctim);
}

static int serve_read(const struct gds_reader *reader, unsigned index, struct error *error)
{
    if (gds_read(reader->gds, &reader->reads[index], error) < 0)
        return error->code;
    return has_changed(reader->files_read[index]) ? fail(error, EIO, "a file has changed") : 0;
}

static bool has_reads_to_start(const struct gds_reader *reader)
{
    return reader->next_read < reader->end_of_reads && !reader->failure.code;
}

static void *serve_reads(void *argument)
{
    struct gds_reader *reader = argument;
    pthread_setname_np(pthread_self(), "feedd-gds");
    pthread_mutex_lock(&reader->lock);
    while (!reader->interrupted) {
        if (!has_reads_to_start(reader)) {
            pthread_cond_wait(&reader->work_came, &reader->lock);
            continue;
        }
        unsigned index = reader->next_read++;
        reader->in_flight++;
        pthread_mutex_unlock(&reader->lock);
        struct error error;
        int result = serve_read(reader, index, &error);
        pthread_mutex_lock(&reader->lock);
        if (result < 0 && !reader->failure.code)
            reader->failure = error;
        if (--reader->in_flight == 0 && !has_reads_to_start(reader))
            pthread_cond_signal(&reader->work_ended);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static int start_threads(struct gds_reader *reader, struct error *error)
{
    for (; reader->thread_count < THREADS; reader->thread_count++) {
        int errnum = thread_start(&reader->threads[reader->thread_count], serve_reads, reader);
        if (errnum)
            return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    return 0;
}

int gds_reader_new(const struct import *import, uint64_t buffer_size, struct gds_reader **created,
                   enum gds_mode *mode, struct error *error)
{
    struct gds_reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return fail_no_memory(error);
    reader->import = import;
    reader->buffer_size = buffer_size;
    pthread_mutex_init(&reader->lock, NULL);
    pthread_cond_init(&reader->work_came, NULL);
    pthread_cond_init(&reader->work_ended, NULL);
    int result =
        gds_open(import, buffer_size, &reader->gds, mode, error) ?: start_threads(reader, error);
    if (result < 0)
        gds_reader_free(reader);
    else
        *created = reader;
    return result;
}

void gds_reader_interrupt(struct gds_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->interrupted = true;
    pthread_cond_broadcast(&reader->work_came);
    pthread_cond_signal(&reader->work_ended);
    pthread_mutex_unlock(&reader->lock);
}

bool gds_reader_is_idle(struct gds_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    bool is_idle = reader->in_flight == 0;
    pthread_mutex_unlock(&reader->lock);
    return is_idle;
}

void gds_reader_free(struct gds_reader *reader)
{
    if (!reader)
        return;
    gds_reader_interrupt(reader);
    for (unsigned i = 0; i < reader->thread_count; i++)
        pthread_join(reader->threads[i], NULL);
    for (unsigned i = 0; i < reader->file_count; i++) {
        gds_deregister(reader->files[i].handle);
        close_fd(&reader->files[i].fd);
    }
    gds_close(reader->gds);
    free(reader);
}

int gds_reader_add_file(struct gds_reader *reader, int fd, struct error *error)
{
    AUTO_CLOSE int owned_fd = fd;
    struct file *file = &reader->files[reader->file_count];
    if (fstat(fd, &file->status) < 0)
        return fail(error, errno, "cannot open the file: %m");
    if (gds_register(fd, &file->handle, error) < 0)
        return error->code;
    file->fd = take_fd(&owned_fd);
    reader->file_count++;
    return 0;
}

static int read_queued(struct gds_reader *reader, struct error *error)
{
    pthread_mutex_lock(&reader->lock);
    reader->next_read = 0;
    reader->end_of_reads = reader->queued;
    pthread_cond_broadcast(&reader->work_came);
    while (!reader->interrupted && (reader->in_flight > 0 || has_reads_to_start(reader)))
        pthread_cond_wait(&reader->work_ended, &reader->lock);
    int result = reader->failure.code;
    if (reader->interrupted)
        result = fail(error, ECANCELED, "the daemon closed the stream");
    else if (result < 0)
        *error = reader->failure;
    pthread_mutex_unlock(&reader->lock);
    return result;
}

int gds_reader_flush(struct gds_reader *reader, struct error *error)
{
    uint64_t began = now_ns();
    if (read_queued(reader, error) < 0 ||
        gds_move(reader->gds, reader->import, reader->moves, reader->queued, error) < 0)
        return error->code;
    reader->totals.read_ns += now_ns() - began;
    reader->totals.reads += reader->queued;
    for (unsigned i = 0; i < reader->queued; i++)
        reader->totals.bytes += reader->moves[i].size;
    reader->queued = 0;
    reader->buffer_used = 0;
    return 0;
}

/* Queues one read for the start of `extent`, and advances `extent` past it. */
static void queue_read(struct gds_reader *reader, struct gds_extent *extent)
{
    uint64_t lead = extent->file_offset % GDS_ALIGNMENT, place = reader->buffer_used;
    uint64_t size = MIN(extent->size, MIN(MAX_READ, reader->buffer_size - place) - lead);
    const struct file *file = &reader->files[extent->file];
    unsigned index = reader->queued++;
    reader->files_read[index] = file;
    reader->reads[index] =
        (struct gds_read){file->handle, extent->file_offset - lead, place, lead + size};
    reader->moves[index] = (struct gds_move){place + lead, extent->device_offset, size};
    reader->buffer_used += align_up(lead + size, GDS_ALIGNMENT);
    extent->file_offset += size;
    extent->device_offset += size;
    extent->size -= size;
}

int gds_reader_queue(struct gds_reader *reader, struct gds_extent extent, struct error *error)
{
    while (extent.size > 0) {
        bool is_full = reader->queued == MAX_QUEUED || reader->buffer_used == reader->buffer_size;
        if (is_full && gds_reader_flush(reader, error) < 0)
            return error->code;
        queue_read(reader, &extent);
    }
    return 0;
}

struct gds_totals gds_reader_take_totals(struct gds_reader *reader)
{
    struct gds_totals totals = reader->totals;
    reader->totals = (struct gds_totals){0};
    return totals;
}

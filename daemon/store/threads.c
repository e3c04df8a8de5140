/* Blocking reads on threads that start as needed: where io_uring is blocked, or would block. */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/thread.h"
#include "common/old_glibc.h"
#include "common/util.h"
#include "store/store.h"

#define MAX_THREADS (READER_MAX_DEPTH + READER_MAX_STUCK)

struct thread_reader {
    struct reader reader;
    struct reader *owner; /* NULL unless this is a helper */
    pthread_t threads[MAX_THREADS];
    unsigned thread_count, in_flight, stuck_count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_arrived, owner_needed;
    struct read_list queued, finished;
    bool woken, stopping;
};

static struct thread_reader *threads_of(struct reader *reader)
{
    return CONTAINER_OF(reader, struct thread_reader, reader);
}

static void *serve_reads(void *argument)
{
    struct thread_reader *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct read_request *request = STAILQ_FIRST(&pool->queued);
        if (!request) {
            pthread_cond_wait(&pool->work_arrived, &pool->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&pool->queued, link);
        pthread_mutex_unlock(&pool->lock);
        store_read(request);
        pthread_mutex_lock(&pool->lock);
        if (pool->owner && STAILQ_EMPTY(&pool->finished))
            pool->owner->backend->wake(pool->owner);
        STAILQ_INSERT_TAIL(&pool->finished, request, link);
        pthread_cond_signal(&pool->owner_needed);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static int add_thread(struct thread_reader *pool)
{
    int errnum = thread_start(&pool->threads[pool->thread_count], serve_reads, pool);
    if (errnum == 0)
        pthread_setname_np(pool->threads[pool->thread_count++], "feedd-io");
    return errnum;
}

int threads_create_helper(struct reader *owner, struct reader **reader, struct error *error)
{
    AUTO_FREE struct thread_reader *pool = malloc(sizeof(*pool));
    if (!pool)
        return fail_no_memory(error);
    *pool = (struct thread_reader){
        .reader.backend = &threads_backend,
        .owner = owner,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_arrived = PTHREAD_COND_INITIALIZER,
        .owner_needed = PTHREAD_COND_INITIALIZER,
        .queued = STAILQ_HEAD_INITIALIZER(pool->queued),
        .finished = STAILQ_HEAD_INITIALIZER(pool->finished),
    };
    int errnum = add_thread(pool);
    if (errnum)
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    *reader = &TAKE(pool)->reader;
    return 0;
}

static int threads_create(struct reader **reader, struct error *error)
{
    return threads_create_helper(NULL, reader, error);
}

static void threads_free(struct reader *reader)
{
    struct thread_reader *pool = threads_of(reader);
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

/* If no more can be had, the ones there are will do. */
static void add_threads(struct thread_reader *pool)
{
    unsigned wanted = MIN(pool->in_flight, MIN(READER_MAX_DEPTH + pool->stuck_count, MAX_THREADS));
    while (pool->thread_count < wanted && add_thread(pool) == 0)
        continue;
}

static void threads_set_stuck_count(struct reader *reader, unsigned count)
{
    threads_of(reader)->stuck_count = count;
    add_threads(threads_of(reader));
}

static void threads_submit(struct reader *reader, struct read_request *request)
{
    struct thread_reader *pool = threads_of(reader);
    pool->in_flight++;
    add_threads(pool);
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->queued, request, link);
    pthread_cond_signal(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
}

void threads_collect(struct reader *reader, struct read_list *finished)
{
    struct thread_reader *pool = threads_of(reader);
    pthread_mutex_lock(&pool->lock);
    struct read_request *request;
    STAILQ_FOREACH (request, &pool->finished, link)
        pool->in_flight--;
    STAILQ_CONCAT(finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);
}

static void threads_wait(struct reader *reader, uint64_t timeout_ns, struct read_list *finished)
{
    struct thread_reader *pool = threads_of(reader);
    uint64_t deadline_ns = now_ns() + timeout_ns;
    pthread_mutex_lock(&pool->lock);
    while (STAILQ_EMPTY(&pool->finished) && !pool->woken) {
        if (timeout_ns == 0)
            pthread_cond_wait(&pool->owner_needed, &pool->lock);
        else if (cond_wait_until(&pool->owner_needed, &pool->lock, deadline_ns))
            break;
    }
    pool->woken = false;
    pthread_mutex_unlock(&pool->lock);
    threads_collect(reader, finished);
}

static void threads_wake(struct reader *reader)
{
    struct thread_reader *pool = threads_of(reader);
    pthread_mutex_lock(&pool->lock);
    pool->woken = true;
    pthread_cond_signal(&pool->owner_needed);
    pthread_mutex_unlock(&pool->lock);
}

static void threads_confine(struct reader *reader, const struct cpuset *cpus)
{
    struct thread_reader *pool = threads_of(reader);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_setaffinity_np(pool->threads[i], sizeof(*cpus), cpus->parts);
}

const struct reader_backend threads_backend = {
    .name = "threads",
    .create = threads_create,
    .free = threads_free,
    .submit = threads_submit,
    .wait = threads_wait,
    .wake = threads_wake,
    .set_stuck_count = threads_set_stuck_count,
    .confine = threads_confine,
};

#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/activity_log.h"
#include "common/util.h"

/* The tasks wait on storage, so this is not a number of CPUs. */
#define MAX_THREADS 16

struct loop {
    parallel_task task;
    void *context;
    struct activity_log *activity_log;
    _Atomic size_t next;

    pthread_mutex_t lock;
    _Atomic size_t end; /* the count, until a task fails */
    struct error *error;
};

static void run_tasks(struct loop *loop)
{
    for (size_t number; (number = loop->next++) < loop->end;) {
        struct error error;
        if (loop->task(loop->context, number, &error) == 0)
            continue;
        pthread_mutex_lock(&loop->lock);
        if (number < loop->end) {
            loop->end = number;
            *loop->error = error;
        }
        pthread_mutex_unlock(&loop->lock);
    }
    note_done_opening();
}

static void *run_thread(void *argument)
{
    struct loop *loop = argument;
    activity_log_follow_thread(loop->activity_log);
    run_tasks(loop);
    activity_log_follow_thread(NULL);
    return NULL;
}

int parallel_for(size_t count, parallel_task task, void *context, struct error *error)
{
    struct loop loop = {
        task,         context,       activity_log_of_thread(), .lock = PTHREAD_MUTEX_INITIALIZER,
        .end = count, .error = error};
    pthread_t helpers[MAX_THREADS - 1];
    size_t started = 0;
    while (started + 1 < MIN(count, MAX_THREADS) &&
           pthread_create(&helpers[started], NULL, run_thread, &loop) == 0)
        started++;
    run_tasks(&loop);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return loop.end < count ? error->code : 0;
}

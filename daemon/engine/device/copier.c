#include "engine/device/copier.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sysexits.h>

#include "base/log.h"
#include "base/thread.h"
#include "common/cleanup.h"
#include "common/util.h"
#include "engine/device/gds_route.h"

struct copier {
    struct copier_request request;
    int lease, ready_fd;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    STAILQ_HEAD(, copy) queue;
    bool stopping;
    struct error outcome; /* of the import */
};

static struct thread_count running = THREAD_COUNT_INIT;

void copiers_wait(void)
{
    thread_count_wait(&running);
}

/* After a fatal GPU fault every CUDA call fails, so exit. Clients reconnect to a new engine. */
static void exit_if_unrecoverable(int result, const struct error *error)
{
    if (result != -ENOTRECOVERABLE)
        return;
    log_fault(BLAME_SYSTEM, "GPU fault, which ends this engine: %s", error->text);
    _exit(EX_UNAVAILABLE);
}

static int run_copy(struct import *import, struct copy *copy, struct error *error)
{
    if (copy->run)
        return copy->run(copy, import, error);
    uint64_t began = now_ns();
    int result = import_copy(import, copy->device_offset, copy->host, copy->size, error);
    copy->spent_ns = now_ns() - began;
    return result;
}

/* NULL once stopped with nothing queued. */
static struct copy *await_copy(struct copier *copier, bool *stopping)
{
    pthread_mutex_lock(&copier->lock);
    while (STAILQ_EMPTY(&copier->queue) && !copier->stopping)
        pthread_cond_wait(&copier->changed, &copier->lock);
    struct copy *copy = STAILQ_FIRST(&copier->queue);
    if (copy)
        STAILQ_REMOVE_HEAD(&copier->queue, link);
    *stopping = copier->stopping;
    pthread_mutex_unlock(&copier->lock);
    return copy;
}

static struct import *open_and_shake_hands(struct copier *copier)
{
    struct error error = {0};
    struct import *import = NULL;
    int result = import_open(&copier->request.import, &import, &error);
    if (result == 0)
        result = run_copy(import, &copier->request.handshake, &error);
    if (result == 0 && copier->request.gds)
        result = gds_route_open(copier->request.gds, import, &error);
    exit_if_unrecoverable(result, &error);
    pthread_mutex_lock(&copier->lock);
    copier->outcome = error;
    copier->stopping |= result < 0;
    pthread_mutex_unlock(&copier->lock);
    eventfd_write(copier->ready_fd, 1);
    return import;
}

static void *serve_copies(void *argument)
{
    struct copier *copier = argument;
    pthread_setname_np(pthread_self(), "feedd-copy");
    struct import *import = open_and_shake_hands(copier);
    struct error error;
    bool stopping;
    for (struct copy *copy; (copy = await_copy(copier, &stopping));) {
        int result = stopping ? fail(&error, ECANCELED, "the daemon closed the stream")
                              : run_copy(import, copy, &error);
        copy->done(copy, result < 0 ? &error : NULL);
        exit_if_unrecoverable(result, &error);
    }
    /* Free a busy reader last, so that a hung read pins neither the ring nor device memory. */
    struct gds_reader *reader = gds_route_take_reader(copier->request.gds);
    if (reader && gds_reader_is_idle(reader))
        gds_reader_free(TAKE(reader));
    if (import)
        exit_if_unrecoverable(import_close(import, &error), &error);
    close_fd(&copier->lease);
    copier->request.finished(copier->request.owner);
    gds_reader_free(reader);
    thread_count_add(&running, -1);
    return NULL;
}

int copier_start(const struct copier_request *request, int lease, struct copier **started,
                 struct error *error)
{
    AUTO_CLOSE int owned_lease = lease;
    AUTO_CLOSE int ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ready_fd < 0)
        return fail(error, errno, "cannot create an eventfd: %m");
    struct copier *copier = malloc(sizeof(*copier));
    if (!copier)
        return fail_no_memory(error);
    *copier = (struct copier){
        .request = *request,
        .lease = take_fd(&owned_lease),
        .ready_fd = take_fd(&ready_fd),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .queue = STAILQ_HEAD_INITIALIZER(copier->queue),
    };
    pthread_t thread;
    thread_count_add(&running, 1);
    int errnum = pthread_create(&thread, NULL, serve_copies, copier);
    if (errnum) {
        thread_count_add(&running, -1);
        copier_free(copier);
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    pthread_detach(thread);
    *started = copier;
    return 0;
}

void copier_free(struct copier *copier)
{
    if (!copier)
        return;
    close_fd(&copier->lease);
    close_fd(&copier->ready_fd);
    free(copier);
}

int copier_fd(const struct copier *copier)
{
    return copier->ready_fd;
}

int copier_result(struct copier *copier, struct error *error)
{
    pthread_mutex_lock(&copier->lock);
    *error = copier->outcome;
    pthread_mutex_unlock(&copier->lock);
    return error->code;
}

bool copier_submit(struct copier *copier, struct copy *copy)
{
    pthread_mutex_lock(&copier->lock);
    bool accepted = !copier->stopping;
    if (accepted)
        STAILQ_INSERT_TAIL(&copier->queue, copy, link);
    pthread_cond_signal(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    return accepted;
}

void copier_stop(struct copier *copier)
{
    pthread_mutex_lock(&copier->lock);
    copier->stopping = true;
    pthread_cond_signal(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    gds_route_interrupt(copier->request.gds);
}

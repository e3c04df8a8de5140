#include "tests/cuda/driver/queue.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/util.h"
#include "tests/cuda/driver/call.h"

struct item {
    TAILQ_ENTRY(item) link;
    struct work work;
    uint64_t ticket;
    uint64_t due_ns; /* 0 while other work holds it up */
};

static TAILQ_HEAD(item_list, item) items = TAILQ_HEAD_INITIALIZER(items);
static pthread_cond_t added = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;

static bool follows(const struct lane *later, const struct lane *earlier)
{
    if (later->context != earlier->context)
        return false;
    if (later->kind == LANE_CONTEXT)
        return true;
    if (earlier->kind == LANE_CONTEXT)
        return false;
    if (later->stream == earlier->stream)
        return true;
    return (later->kind == LANE_LEGACY && earlier->kind == LANE_BLOCKING) ||
           (later->kind == LANE_BLOCKING && earlier->kind == LANE_LEGACY);
}

static bool is_held_up(const struct item *item)
{
    for (const struct item *earlier = TAILQ_PREV(item, item_list, link); earlier;
         earlier = TAILQ_PREV(earlier, item_list, link))
        if (earlier->ticket == item->work.after || follows(&item->work.lane, &earlier->work.lane))
            return true;
    return false;
}

/* Starts the clock of all work that may run, and returns the one that ends first. */
static struct item *next_due(void)
{
    struct item *item, *first = NULL;
    TAILQ_FOREACH (item, &items, link) {
        if (!item->due_ns && !is_held_up(item))
            item->due_ns = now_ns() + item->work.duration_ns;
        if (item->due_ns && (!first || item->due_ns < first->due_ns))
            first = item;
    }
    return first;
}

/* Through the kernel: DMA from a file that was truncated after pinning raises no SIGBUS either. */
static void move_bytes(char *to, char *from, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct iovec local = {to + done, size - done}, remote = {from + done, size - done};
        ssize_t moved = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);
        if (moved < 0 && errno != EFAULT)
            memcpy(local.iov_base, remote.iov_base, local.iov_len); /* a sandbox forbids it */
        if (moved <= 0)
            return;
        done += moved;
    }
}

static void run_copy(const struct work *work)
{
    if (!is_mapped(work->to.bytes, work->size) || !is_mapped(work->from.bytes, work->size)) {
        report_violation("host memory was unmapped under a queued copy");
        return;
    }
    pthread_mutex_unlock(&driver_lock);
    move_bytes(work->to.bytes, work->from.bytes, work->size);
    pthread_mutex_lock(&driver_lock);
}

static void retire(struct item *item)
{
    TAILQ_REMOVE(&items, item, link);
    free(item);
    pthread_cond_broadcast(&finished);
}

static void *play_gpus(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "cuda-simulator");
    pthread_mutex_lock(&driver_lock);
    for (;;) {
        struct item *item = next_due();
        uint64_t now = now_ns();
        if (!item) {
            pthread_cond_wait(&added, &driver_lock);
        } else if (item->due_ns > now) {
            struct timespec due = {(time_t)(item->due_ns / NS_PER_S), item->due_ns % NS_PER_S};
            pthread_cond_clockwait(&added, &driver_lock, CLOCK_MONOTONIC, &due);
        } else {
            if (item->work.size && !sticky_error())
                run_copy(&item->work);
            retire(item);
        }
    }
    return NULL;
}

CUresult queue_start(void)
{
    static bool started;
    if (started)
        return CUDA_SUCCESS;

    /* The thread must not take signals that are meant for the program's own. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    started = pthread_create(&thread, NULL, play_gpus, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started)
        return CUDA_ERROR_OPERATING_SYSTEM;
    pthread_detach(thread);
    return CUDA_SUCCESS;
}

CUresult queue_add(struct work work, uint64_t *ticket)
{
    static uint64_t last_ticket;
    struct item *item = malloc(sizeof(*item));
    if (!item)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *item = (struct item){.work = work, .ticket = ++last_ticket};
    TAILQ_INSERT_TAIL(&items, item, link);
    pthread_cond_signal(&added);
    if (ticket)
        *ticket = item->ticket;
    return CUDA_SUCCESS;
}

bool queue_is_done(uint64_t ticket)
{
    const struct item *item;
    TAILQ_FOREACH (item, &items, link)
        if (item->ticket == ticket)
            return false;
    return true;
}

bool queue_is_busy(struct lane lane)
{
    const struct item *item;
    TAILQ_FOREACH (item, &items, link) {
        const struct lane *other = &item->work.lane;
        /* An idle blocking stream has not yet asked to follow the legacy one. */
        if (follows(&lane, other) && (lane.kind == LANE_LEGACY || lane.stream == other->stream))
            return true;
    }
    return false;
}

bool queue_uses(const struct region *region)
{
    const struct item *item;
    TAILQ_FOREACH (item, &items, link)
        if (item->work.to.region == region || item->work.from.region == region)
            return true;
    return false;
}

CUresult queue_wait(uint64_t ticket)
{
    while (!queue_is_done(ticket))
        pthread_cond_wait(&finished, &driver_lock);
    return sticky_error();
}

CUresult queue_finish(struct work work)
{
    uint64_t ticket;
    TRY(queue_add(work, &ticket));
    return queue_wait(ticket);
}

void queue_discard(const struct context *context)
{
    for (struct item *item = TAILQ_FIRST(&items), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        if (item->work.lane.context == context)
            retire(item);
    }
    pthread_cond_signal(&added);
}

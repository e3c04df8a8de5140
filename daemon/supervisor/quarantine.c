#include "supervisor/quarantine.h"

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "common/old_glibc.h"
#include "common/util.h"

#define MAX_STUCK_PER_USER 64
#define STUCK_NS (2 * NS_PER_S)

#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE 2U
#endif

/* A helper thread that closes or inspects one descriptor. Kept until the thread has exited. */
struct helper {
    LIST_ENTRY(helper) link;
    uid_t uid;
    uint64_t began_ns;
    int fd;
    size_t peek_size; /* 0 if `fd` is only to be closed */

    pid_t thread;
    bool is_harmless;
    sem_t ready;
    sem_t may_exit; /* posted once the event loop has closed its copy */
};

static LIST_HEAD(, helper) helpers;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static bool keep_only(int fd)
{
    if (syscall(SYS_close_range, fd + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        return fd == 0 || syscall(SYS_close_range, 0, fd - 1, 0) == 0;
    if (unshare(CLONE_FILES) < 0)
        return false;
    close_listed_descriptors_from(fd + 1);
    for (int other = 0; other < fd; other++)
        close(other);
    return true;
}

/* Descriptors are closed by the thread's exit, since the kernel ignores SO_LINGER then. */
static void *run_helper(void *argument)
{
    struct helper *helper = argument;
    bool has_own_table = keep_only(helper->fd);
    int passed_fd = -1;
    if (helper->peek_size)
        channel_peek_descriptor(helper->fd, helper->peek_size, &passed_fd);
    if (helper->peek_size && has_own_table)
        close_fd(&helper->fd);
    helper->is_harmless = passed_fd < 0 || fcntl(passed_fd, F_GETFL) & O_PATH;
    helper->thread = (pid_t)syscall(SYS_gettid);
    sem_post(&helper->ready);
    await(&helper->may_exit);
    if (!has_own_table)
        close_fd(&passed_fd);
    return NULL;
}

/* pthread_join() would return before the thread's descriptors are closed. */
static void forget_finished(void)
{
    for (struct helper *next, *helper = LIST_FIRST(&helpers); helper; helper = next) {
        next = LIST_NEXT(helper, link);
        if (syscall(SYS_tgkill, getpid(), helper->thread, 0) < 0) {
            LIST_REMOVE(helper, link);
            free(helper);
        }
    }
}

static size_t count_stuck(uid_t uid)
{
    forget_finished();
    size_t count = 0;
    uint64_t now = now_ns();
    const struct helper *helper;
    LIST_FOREACH (helper, &helpers, link)
        count += helper->uid == uid && (!helper->is_harmless || now - helper->began_ns > STUCK_NS);
    return count;
}

/* Waits only for steps that cannot block. The caller must post `may_exit`. NULL sets errno. */
static struct helper *start_helper(int fd, size_t peek_size, uid_t uid)
{
    AUTO_FREE struct helper *helper = malloc(sizeof(*helper));
    if (!helper)
        return NULL;
    *helper = (struct helper){.uid = uid, .began_ns = now_ns(), .fd = fd, .peek_size = peek_size};
    sem_init(&helper->ready, 0, 0);
    sem_init(&helper->may_exit, 0, 0);
    /* The thread closes the descriptor that the signal handler writes to. */
    if ((errno = thread_start_masked(run_helper, helper)))
        return NULL;
    await(&helper->ready);
    LIST_INSERT_HEAD(&helpers, helper, link);
    return TAKE(helper);
}

void quarantine_close(int *fd, uid_t uid)
{
    if (*fd < 0)
        return;
    int saved = errno;
    forget_finished();
    struct helper *helper = start_helper(*fd, 0, uid);
    close_fd(fd);
    if (helper)
        sem_post(&helper->may_exit);
    errno = saved;
}

static int vet(int fd, size_t size, uid_t uid, struct error *error)
{
    if (count_stuck(uid) >= MAX_STUCK_PER_USER)
        return fail(error, EBUSY, "uid %u has passed %d descriptors that do not finish closing",
                    uid, MAX_STUCK_PER_USER);
    struct helper *helper = start_helper(fd, size, uid);
    if (!helper && errno == ENOMEM)
        return fail_no_memory(error);
    if (!helper)
        return fail(error, EBUSY, "the daemon cannot start a thread: %m");
    sem_post(&helper->may_exit);
    if (!helper->is_harmless)
        return fail(error, EPROTO, "the root directory must be opened with O_PATH | O_DIRECTORY");
    return 0;
}

struct channel_guard quarantine_guard(uid_t uid)
{
    return (struct channel_guard){vet, quarantine_close, uid};
}

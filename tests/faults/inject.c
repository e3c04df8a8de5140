/* Linked into a program, fails its Nth allocation or read. The test says which as it runs. */
#include "tests/faults/inject.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum kind {
    ALLOCATION, /* of heap, a mapping or a thread's stack */
    READ,       /* of a file or a folder, and the open before it */
};

struct orders *orders;
_Thread_local bool spared;

__attribute__((constructor)) static void map_orders(void)
{
    int fd = open(getenv("FEEDD_TEST_ORDERS") ?: "", O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof(*orders), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED || close(fd) < 0)
        abort();
    orders = shared;
}

static bool must_fail(enum kind kind)
{
    if (!orders || spared || orders->skips_start_up || orders->countdown <= 0 ||
        orders->kind != (int)kind || orders->pid != getpid() ||
        atomic_fetch_sub(&orders->countdown, 1) != 1)
        return false;
    errno = kind == ALLOCATION ? ENOMEM : EIO;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* The heap is replaced for libraries too. Beneath it lies AddressSanitizer's, or else glibc's. */
#define HEAP_FUNCTION(name, parameters, arguments)                                           \
    void *sanitizer_##name parameters __asm__("__interceptor_" #name) __attribute__((weak)); \
    void *glibc_##name parameters __asm__("__libc_" #name);                                  \
    void *failing_##name parameters __asm__(#name) __attribute__((visibility("default")));   \
    void *failing_##name parameters                                                          \
    {                                                                                        \
        return must_fail(ALLOCATION) ? NULL : (sanitizer_##name ?: glibc_##name)arguments;   \
    }

HEAP_FUNCTION(malloc, (size_t size), (size))
HEAP_FUNCTION(calloc, (size_t count, size_t size), (count, size))
HEAP_FUNCTION(realloc, (void *block, size_t size), (block, size))
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP(void *, aligned_alloc, (size_t alignment, size_t size))
{
    return must_fail(ALLOCATION) ? NULL : real_aligned_alloc(alignment, size);
}

WRAP(void *, reallocarray, (void *block, size_t count, size_t size))
{
    return must_fail(ALLOCATION) ? NULL : real_reallocarray(block, count, size);
}

WRAP(char *, strdup, (const char *text))
{
    return must_fail(ALLOCATION) ? NULL : real_strdup(text);
}

WRAP(char *, strndup, (const char *text, size_t size))
{
    return must_fail(ALLOCATION) ? NULL : real_strndup(text, size);
}

WRAP(void *, mmap64, (void *base, size_t size, int access, int flags, int fd, off_t offset))
{
    return must_fail(ALLOCATION) ? MAP_FAILED : real_mmap64(base, size, access, flags, fd, offset);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *options, void *(*run)(void *), void *argument))
{
    return must_fail(ALLOCATION) ? ENOMEM : real_pthread_create(thread, options, run, argument);
}

/* AddressSanitizer asks this of each new thread, and aborts if it fails. */
WRAP(int, pthread_getattr_np, (pthread_t thread, pthread_attr_t *options))
{
    spared = true;
    int result = real_pthread_getattr_np(thread, options);
    spared = false;
    return result;
}

WRAP(ssize_t, pread64, (int fd, void *buffer, size_t size, off_t offset))
{
    return must_fail(READ) ? -1 : real_pread64(fd, buffer, size, offset);
}

WRAP(ssize_t, preadv64v2, (int fd, const struct iovec *parts, int count, off_t offset, int flags))
{
    return must_fail(READ) ? -1 : real_preadv64v2(fd, parts, count, offset, flags);
}

WRAP(struct dirent *, readdir64, (DIR * folder))
{
    return must_fail(READ) ? NULL : real_readdir64(folder);
}

WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    return number == SYS_openat2 && must_fail(READ) ? -1 : real_syscall(number, a, b, c, d, e, f);
}

/* The kernel answers a spoiled entry with EBADF. */
static struct io_uring *spoil_entries(struct io_uring *ring)
{
    struct io_uring_sq *queue = &ring->sq;
    for (unsigned i = queue->sqe_head; i != queue->sqe_tail; i++) {
        struct io_uring_sqe *entry = &queue->sqes[i & *queue->kring_mask];
        bool reads = entry->opcode == IORING_OP_OPENAT2 || entry->opcode == IORING_OP_READ;
        if (reads && must_fail(READ))
            entry->fd = -1;
    }
    return ring;
}

WRAP(int, io_uring_submit_and_wait, (struct io_uring * ring, unsigned count))
{
    return real_io_uring_submit_and_wait(spoil_entries(ring), count);
}

WRAP(int, io_uring_submit_and_wait_timeout,
     (struct io_uring * ring, void *first, unsigned count, void *limit, void *signals))
{
    return real_io_uring_submit_and_wait_timeout(spoil_entries(ring), first, count, limit, signals);
}

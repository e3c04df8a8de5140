#include "engine/mapping.h"

#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_MAPPINGS 4096

struct mapping {
    atomic_bool taken, broken;
    _Atomic(char *) base; /* set last and cleared first, so `size` is valid while it is set */
    _Atomic size_t size;
};

/* A fixed table, because the signal handler can take no lock. */
static struct mapping mappings[MAX_MAPPINGS];

static bool cover_with_zeros(char *base, size_t size)
{
    long flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    /* The bare call: mmap() is not async-signal-safe, and sanitizers wrap it. */
    return syscall(SYS_mmap, base, size, (long)(PROT_READ | PROT_WRITE), flags, -1L, 0L) != -1;
}

static void on_sigbus(int number, siginfo_t *info, void *context)
{
    for (struct mapping *mapping = mappings; mapping < mappings + MAX_MAPPINGS; mapping++) {
        char *base = mapping->base;
        size_t size = mapping->size;
        if (!base || (uintptr_t)info->si_addr - (uintptr_t)base >= size || base != mapping->base)
            continue;
        mapping->broken = true;
        if (cover_with_zeros(base, size))
            return;
    }
    signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
}

static void install_handler(void)
{
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO}, NULL);
}

static int check_file(int fd, size_t size, struct error *error)
{
    struct stat status;
    struct statfs filesystem;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &filesystem) < 0)
        return fail(error, EPROTO, "no ring came with Attach");
    /* A page fault on any other file system could stall a worker for as long as it liked. */
    if (!S_ISREG(status.st_mode) || filesystem.f_type != TMPFS_MAGIC)
        return fail(error, EPROTO, "the ring must be a file in tmpfs or a memfd");
    if ((uint64_t)status.st_size < size)
        return fail(error, EPROTO, "the ring has %jd bytes, not the %zu that its layout needs",
                    (intmax_t)status.st_size, size);
    return 0;
}

int mapping_new(int fd, size_t size, struct mapping **created, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    if (check_file(fd, size, error) < 0)
        return error->code;

    struct mapping *mapping = mappings;
    while (atomic_exchange(&mapping->taken, true)) {
        if (++mapping == mappings + MAX_MAPPINGS)
            return fail(error, EMFILE, "this engine already serves %d streams", MAX_MAPPINGS);
    }
    char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        mapping->taken = false;
        return fail(error, errno, "cannot map the ring: %m");
    }
    madvise(base, size, MADV_DONTDUMP);
    mapping->broken = false;
    mapping->size = size;
    mapping->base = base;
    *created = mapping;
    return 0;
}

void mapping_free(struct mapping *mapping)
{
    if (!mapping)
        return;
    munmap(atomic_exchange(&mapping->base, NULL), mapping->size);
    mapping->taken = false;
}

void mapping_detach(struct mapping *mapping)
{
    cover_with_zeros(mapping->base, mapping->size);
}

void *mapping_base(const struct mapping *mapping)
{
    return mapping->base;
}

bool mapping_is_broken(const struct mapping *mapping)
{
    return mapping->broken;
}

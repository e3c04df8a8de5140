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

#define MAX_RINGS 4096
#define MAX_MAPPINGS (MAX_RINGS + MAX_MAPPED_FILES)

struct mapping {
    atomic_bool taken, broken;
    atomic_int protection;
    _Atomic(char *) base; /* set last and cleared first, so `size` is valid while it is set */
    _Atomic size_t size;
};

/* A fixed table, because the signal handler can take no lock. */
static struct mapping mappings[MAX_MAPPINGS];

static bool cover_with_zeros(char *base, size_t size, long protection)
{
    long flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    /* The bare call: mmap() is not async-signal-safe, and sanitizers wrap it. */
    return syscall(SYS_mmap, base, size, protection, flags, -1L, 0L) != -1;
}

static void on_sigbus(int number, siginfo_t *info, void *context)
{
    for (struct mapping *mapping = mappings; mapping < mappings + MAX_MAPPINGS; mapping++) {
        char *base = mapping->base;
        size_t size = mapping->size;
        if (!base || (uintptr_t)info->si_addr - (uintptr_t)base >= size || base != mapping->base)
            continue;
        mapping->broken = true;
        if (cover_with_zeros(base, size, mapping->protection))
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

/* NULL if the places from `first` to `end` are all taken. */
static struct mapping *take_place(size_t first, size_t end)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    for (struct mapping *mapping = mappings + first; mapping < mappings + end; mapping++) {
        if (!mapping->taken && !atomic_exchange(&mapping->taken, true))
            return mapping;
    }
    return NULL;
}

/* On failure, frees the place and leaves errno set. */
static bool map(struct mapping *mapping, int fd, size_t size, int protection)
{
    char *base = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        mapping->taken = false;
        return false;
    }
    madvise(base, size, MADV_DONTDUMP);
    mapping->broken = false;
    mapping->protection = protection;
    mapping->size = size;
    mapping->base = base;
    return true;
}

int mapping_new(int fd, size_t size, struct mapping **created, struct error *error)
{
    if (check_file(fd, size, error) < 0)
        return error->code;
    struct mapping *mapping = take_place(0, MAX_RINGS);
    if (!mapping)
        return fail(error, EMFILE, "this engine already serves %d streams", MAX_RINGS);
    if (!map(mapping, fd, size, PROT_READ | PROT_WRITE))
        return fail(error, errno, "cannot map the ring: %m");
    *created = mapping;
    return 0;
}

struct mapping *mapping_for_reading(int fd, size_t size)
{
    struct mapping *mapping = take_place(MAX_RINGS, MAX_MAPPINGS);
    if (!mapping || !map(mapping, fd, size, PROT_READ))
        return NULL;
    madvise(mapping->base, size, MADV_RANDOM);
    return mapping;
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
    cover_with_zeros(mapping->base, mapping->size, mapping->protection);
}

void *mapping_base(const struct mapping *mapping)
{
    return mapping->base;
}

bool mapping_is_broken(const struct mapping *mapping)
{
    return mapping->broken;
}

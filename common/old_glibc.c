#include "common/old_glibc.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/util.h"

#if !__GLIBC_PREREQ(2, 30)
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);
#endif
#pragma weak pthread_cond_clockwait

int cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_of(deadline_ns);
    if (pthread_cond_clockwait)
        return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline);
    /* The wall clock stands in, so setting the date can lengthen or shorten this one wait. */
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    deadline = timespec_of(nanoseconds_of(date) - now_ns() + deadline_ns);
    return pthread_cond_timedwait(condition, mutex, &deadline);
}

/* One pass: after unshare(CLONE_FILES), /proc/self/fd lists another table, which never empties. */
bool close_listed_descriptors_from(int first)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return false;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(descriptors))
            close(fd);
    }
    closedir(descriptors);
    return true;
}

void close_descriptors_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0 || close_listed_descriptors_from(first))
        return;
    for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd < limit; fd++)
        close((int)fd);
}

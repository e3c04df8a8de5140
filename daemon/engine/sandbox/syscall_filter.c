#include "engine/sandbox/syscall_filter.h"

#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

/* Wider than what feedd itself calls, to leave room for glibc and for the CUDA driver. */
static const char *const allowed[] = {
    /* Files */
    "access chdir close close_range dup dup2 dup3 faccessat faccessat2 fadvise64 fallocate fchmod "
    "fcntl fdatasync flock fstat fstatfs fsync ftruncate getcwd getdents64 link linkat lseek lstat "
    "mkdir mkdirat newfstatat open openat openat2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read readahead readlink readlinkat readv rename renameat renameat2 rmdir stat statfs statx "
    "umask unlink unlinkat utimensat write writev",
    /* Memory, and where it goes */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mmap mprotect "
    "mremap msync munlock munmap set_mempolicy shmat shmctl shmdt shmget",
    /* Threads */
    "exit exit_group futex futex_waitv getcpu getpriority prctl rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_setaffinity sched_setscheduler sched_yield set_robust_list set_tid_address",
    /* Waiting */
    "alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl "
    "epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 gettimeofday io_uring_enter "
    "io_uring_register io_uring_setup nanosleep pause pidfd_open pipe pipe2 poll ppoll pselect6 "
    "restart_syscall select time timerfd_create timerfd_gettime timerfd_settime",
    /* Signals */
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigtimedwait sigaltstack",
    /* Unix sockets. The driver makes its own, and connects to MPS and nvidia-persistenced. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmsg "
    "sendmsg sendto setsockopt shutdown",
    /* Itself */
    "capget getegid geteuid getgid getgroups getpgid getpgrp getpid getppid getrandom getresgid "
    "getresuid getrlimit getrusage gettid getuid sysinfo times uname",
#ifdef SANITIZED
    /* LeakSanitizer traces us from a child, and reports are symbolized by another program. */
    "arch_prctl clone execve fork getdents kill ptrace vfork wait4",
#endif
};

static int allow(scmp_filter_ctx filter, const char *name, const struct scmp_arg_cmp *condition)
{
    /* Each architecture lacks some of the older calls. */
    int number = seccomp_syscall_resolve_name(name);
    return number < 0 ? 0
                      : seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, condition ? 1 : 0,
                                               condition);
}

static int allow_listed(scmp_filter_ctx filter, const char *names)
{
    int result = 0;
    while (result == 0 && *names) {
        char name[32] = "";
        size_t length = strcspn(names, " ");
        memcpy(name, names, MIN(length, sizeof(name) - 1));
        result = allow(filter, name, NULL);
        names += length + (names[length] == ' ');
    }
    return result;
}

static int allow_some_uses(scmp_filter_ctx filter)
{
    const struct {
        const char *name;
        struct scmp_arg_cmp condition;
    } uses[] = {
        /* clone3 hides its flags in memory. On ENOSYS, glibc falls back to this. */
        {"clone", SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {"socket", SCMP_A0(SCMP_CMP_EQ, AF_UNIX)},
        {"socketpair", SCMP_A0(SCMP_CMP_EQ, AF_UNIX)},
        {"tgkill", SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())},
        {"kill", SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())},
        {"kill", SCMP_A1(SCMP_CMP_EQ, 0)},
        {"prlimit64", SCMP_A0(SCMP_CMP_EQ, 0)},
        {"move_pages", SCMP_A0(SCMP_CMP_EQ, 0)},
        /* Of the terminal ioctls, whose type is 'T', only those that sockets share. */
        {"ioctl", SCMP_A1(SCMP_CMP_EQ, FIONREAD)},
        {"ioctl", SCMP_A1(SCMP_CMP_EQ, FIONBIO)},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(uses); i++)
        result = allow(filter, uses[i].name, &uses[i].condition);
    /* CUDA needs the other ioctl types. A type differs from 'T' if any of its eight bits does. */
    for (scmp_datum_t bit = 1 << _IOC_TYPESHIFT; result == 0 && bit < 1 << _IOC_SIZESHIFT; bit *= 2)
        result = allow(filter, "ioctl", &SCMP_A1(SCMP_CMP_MASKED_EQ, bit, ~TIOCSTI & bit));
    return result;
}

int syscall_filter_install(struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return fail_no_memory(error);
    /* Or Linux before 5.16 turns speculative stores off, which slows decoding. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
    seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(allowed); i++)
        result = allow_listed(filter, allowed[i]);
    result = result ?: allow_some_uses(filter);
    result = result ?: seccomp_load(filter);
    seccomp_release(filter);
    if (result < 0)
        return fail(error, EPERM, "cannot install a seccomp filter: %s", strerror(-result));
    return 0;
}

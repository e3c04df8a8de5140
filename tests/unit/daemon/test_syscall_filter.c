#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util.h"
#include "engine/sandbox/syscall_filter.h"
#include "tests/unit/unit.h"

/* Each has arguments that the kernel would reject or ignore, so only its errno matters. */
static const struct call {
    bool is_allowed;
    long number, arguments[3];
} calls[] = {
    {true, SYS_io_uring_setup, {0}},
    {true, SYS_socket, {AF_UNIX, -1}},
    {true, SYS_ioctl, {-1, _IOWR('F', 0x2a, long)}}, /* NVIDIA's type */
    {true, SYS_ioctl, {-1, 0x30000001}},             /* and its UVM module's */
    {true, SYS_ioctl, {-1, FIONREAD}},
    {false, SYS_ioctl, {-1, TIOCSTI}},
    {false, SYS_ioctl, {-1, TIOCSTI | 1L << 32}},
    {false, SYS_socket, {AF_INET, -1}},
    {false, SYS_socket, {AF_NETLINK, -1}},
    {false, SYS_tgkill, {-1, -1}},
    {false, SYS_process_vm_readv, {-1}},
    {false, SYS_setns, {-1}},
    {false, SYS_unshare, {0}},
    {false, SYS_mount, {0}},
    {false, SYS_setuid, {-1}},
    {false, SYS_execveat, {-1}},
#ifndef SANITIZED
    {false, SYS_execve, {0}},
    {false, SYS_clone, {CLONE_SIGHAND}},
    {false, SYS_ptrace, {-1, -1}},
    {false, SYS_kill, {INT32_MAX, SIGCONT}},
#endif
};

static void *is_allowed(void *argument)
{
    const struct call *call = argument;
    const long *with = call->arguments;
    bool refused = syscall(call->number, with[0], with[1], with[2], 0, 0, 0) < 0 && errno == ENOSYS;
    return refused ? NULL : argument;
}

START_TEST(a_new_thread_may_make_only_the_listed_calls)
{
    void *call = (void *)&calls[_i];
    bool exists = is_allowed(call);
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        void *allowed;
        if (syscall_filter_install(&(struct error){0}) < 0 ||
            pthread_create(&thread, NULL, is_allowed, call) || pthread_join(thread, &allowed))
            _exit(2);
        _exit(allowed != NULL);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, W_EXITCODE(exists && calls[_i].is_allowed, 0));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_new_thread_may_make_only_the_listed_calls, 0, ARRAY_SIZE(calls));
}

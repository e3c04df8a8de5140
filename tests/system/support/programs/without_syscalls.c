/*
 * without_syscalls NAME PROGRAM [ARG]...: runs a program with one call blocked, as Docker does.
 * The name "numa" stands for all the calls that place memory.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int block(unsigned number)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static int block_named(const char *name)
{
    if (strcmp(name, "numa") == 0)
        return block(SYS_mbind) || block(SYS_set_mempolicy) || block(SYS_get_mempolicy) ||
               block(SYS_move_pages);
    if (strcmp(name, "statx") == 0)
        return block(SYS_statx);
    if (strcmp(name, "close_range") == 0)
        return block(SYS_close_range);
    return block(strcmp(name, "openat2") == 0 ? SYS_openat2 : SYS_io_uring_setup);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && block_named(argv[1]) == 0)
        execv(argv[2], argv + 2);
    perror(argv[0]);
    return 1;
}

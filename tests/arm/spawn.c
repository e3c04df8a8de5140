/* Lets an emulated feedd start its engines, on a kernel that cannot run Arm programs by itself. */
#include <spawn.h>
#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(posix_spawn) __real_posix_spawn, __wrap_posix_spawn;

int __wrap_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    char *emulated[] = {LAUNCHER, argv[1], NULL};
    return __real_posix_spawn(pid, LAUNCHER, actions, attributes, emulated, envp);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

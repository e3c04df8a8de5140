#include "fetcher/credentials/command.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/cleanup.h"
#include "common/util.h"

#define POLL_NS (5 * NS_PER_MS)
#define TIMEOUT_SECONDS 120
#define MAX_OUTPUT (64 * KIB)

/* Its output goes to files in memory, since a daemon that it starts could hold a pipe open. */
struct command {
    pid_t pid;
    int output_fd, errors_fd;
    struct event *poll;
    uint64_t deadline_ns;
    command_done *done;
    void *context;
};

static void command_free(struct command *command)
{
    if (!command)
        return;
    close_fd(&command->output_fd);
    close_fd(&command->errors_fd);
    if (command->poll)
        event_free(command->poll);
    free(command);
}
DEFINE_AUTO(command)

/* As much of the file's end as fits, without the last newlines. */
static char *read_end(int fd, char *text, size_t capacity)
{
    off_t size = lseek(fd, 0, SEEK_END), room = (off_t)capacity - 1;
    ssize_t length = pread(fd, text, (size_t)room, MAX(size - room, 0));
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[MAX(length, 0)] = '\0';
    return text;
}

static void on_poll(evutil_socket_t fd, short events, void *context)
{
    struct command *running = context;
    bool is_late = now_ns() > running->deadline_ns;
    if (is_late)
        kill(running->pid, SIGKILL);
    int status = -1;
    if (waitpid(running->pid, &status, WNOHANG) == 0)
        return;

    AUTO(command) struct command *command = running;
    char output[MAX_OUTPUT], errors[600];
    const char *newline = strrchr(read_end(command->errors_fd, errors, sizeof(errors)), '\n');
    struct command_result result = {
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
        .output = read_end(command->output_fd, output, sizeof(output)),
        .cause = newline && !is_late ? newline + 1 : errors,
    };
    if (is_late)
        snprintf(errors, sizeof(errors), "it did not finish in %d s", TIMEOUT_SECONDS);
    else if (!*errors && WIFEXITED(status))
        snprintf(errors, sizeof(errors), "exit status %d", result.status);
    else if (!*errors)
        snprintf(errors, sizeof(errors), "it was killed by signal %d", WTERMSIG(status));
    command->done(command->context, &result);
}

/* 0 or a positive errno. */
static int spawn(struct command *command, char *const words[])
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    int result = posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    result = result ?: posix_spawn_file_actions_adddup2(&actions, command->output_fd, 1);
    result = result ?: posix_spawn_file_actions_adddup2(&actions, command->errors_fd, 2);
    result = result ?: posix_spawnp(&command->pid, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

int command_run(struct event_base *base, char *const words[], command_done *done, void *context,
                struct error *error)
{
    struct command *command = malloc(sizeof(*command));
    if (!command)
        return fail_no_memory(error);
    *command = (struct command){
        .output_fd = memfd_create("output", MFD_CLOEXEC),
        .errors_fd = memfd_create("errors", MFD_CLOEXEC),
        .poll = event_new(base, -1, EV_PERSIST, on_poll, command),
        .deadline_ns = now_ns() + TIMEOUT_SECONDS * NS_PER_S,
        .done = done,
        .context = context,
    };
    struct timeval interval = timeval_of(POLL_NS);
    int result = ENOMEM;
    if (command->output_fd < 0 || command->errors_fd < 0)
        result = errno;
    else if (command->poll && event_add(command->poll, &interval) == 0)
        result = spawn(command, words);
    if (result == 0)
        return 0;
    command_free(command);
    return fail(error, EINVAL, "cannot run %s for credentials: %s", words[0], strerror(result));
}

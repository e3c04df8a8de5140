#include "client/feedctl/top/terminal.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "common/cleanup.h"
#include "common/util.h"

/* Alternate screen, hidden cursor, and no wrapping in case a character is wider than we think. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"

/* A shell's `fg` sends no signal to a job that is running. */
#define BACKGROUND_POLL_NS (200 * NS_PER_MS)

static const struct key {
    const char *bytes;
    enum event event;
} keys[] = {
    {"q", EVENT_QUIT},
    {"Q", EVENT_QUIT},
    {"\f", EVENT_REDRAW},
    {" ", EVENT_PAUSE},
    {"k", EVENT_UP},
    {"\033[A", EVENT_UP},
    {"\033OA", EVENT_UP},
    {"j", EVENT_DOWN},
    {"\033[B", EVENT_DOWN},
    {"\033OB", EVENT_DOWN},
    {"\033[5~", EVENT_PAGE_UP},
    {"\033[6~", EVENT_PAGE_DOWN},
    {"g", EVENT_FIRST},
    {"\033[H", EVENT_FIRST},
    {"\033OH", EVENT_FIRST},
    {"\033[1~", EVENT_FIRST},
    {"G", EVENT_LAST},
    {"\033[F", EVENT_LAST},
    {"\033OF", EVENT_LAST},
    {"\033[4~", EVENT_LAST},
    {"\033OQ", EVENT_NONE}, /* F2 */
};

bool terminal_is_usable(void)
{
    return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void take(struct terminal *terminal)
{
    if (is_in_background() || (!terminal->is_taken && tcgetattr(STDOUT_FILENO, &terminal->saved)))
        return;
    struct termios raw = terminal->saved;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    tcsetattr(STDOUT_FILENO, TCSANOW, &raw);
    fputs(ENTER, stdout);
    fflush(stdout);
    terminal->is_taken = true;
}

static void give_back(struct terminal *terminal)
{
    if (!terminal->is_taken)
        return;
    terminal->is_taken = false;
    if (!is_in_background())
        tcsetattr(STDOUT_FILENO, TCSANOW, &terminal->saved);
    fputs(LEAVE, stdout);
    fflush(stdout);
}

/* Raises a blocked signal and lets its default action run. */
static void yield_to(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

int terminal_open(struct terminal *terminal, struct error *error)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
        sigaddset(&signals, handled[i]);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        return fail(error, errno, "cannot watch for signals: %m");
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *terminal = (struct terminal){.signal_fd = fd, .has_keys = isatty(STDIN_FILENO)};
    take(terminal);
    return 0;
}

void terminal_close(struct terminal *terminal)
{
    give_back(terminal);
    close_fd(&terminal->signal_fd);
    if (terminal->fatal_signal)
        yield_to(terminal->fatal_signal);
}

void terminal_size(int *width, int *height)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *width = size.ws_col ?: 80;
    *height = size.ws_row ?: 24;
}

static enum event take_signal(struct terminal *terminal)
{
    struct signalfd_siginfo info;
    if (read(terminal->signal_fd, &info, sizeof(info)) != sizeof(info))
        return EVENT_NONE;
    switch (info.ssi_signo) {
    case SIGTSTP:
        give_back(terminal);
        yield_to(SIGTSTP);
        return EVENT_NONE;
    case SIGCONT: /* after SIGSTOP, a shell may have changed the terminal's modes */
        take(terminal);
        return EVENT_REDRAW;
    case SIGWINCH:
        return EVENT_REDRAW;
    default:
        terminal->fatal_signal = (int)info.ssi_signo;
        return EVENT_QUIT;
    }
}

static enum event take_key(char *typed)
{
    const struct key *key = keys, *end = keys + ARRAY_SIZE(keys);
    while (key < end && strncmp(typed, key->bytes, strlen(key->bytes)) != 0)
        key++;
    const char *rest = typed + (key < end ? strlen(key->bytes) : 1);
    memmove(typed, rest, strlen(rest) + 1);
    return key < end ? key->event : EVENT_NONE;
}

static enum event read_keys(struct terminal *terminal)
{
    ssize_t size = read(STDIN_FILENO, terminal->typed, sizeof(terminal->typed) - 1);
    terminal->typed[MAX(size, 0)] = '\0';
    bool has_hung_up = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    return has_hung_up ? EVENT_QUIT : EVENT_NONE;
}

enum event terminal_next_event(struct terminal *terminal, uint64_t deadline_ns)
{
    if (*terminal->typed)
        return take_key(terminal->typed);
    if (!terminal->is_taken) {
        take(terminal);
        if (terminal->is_taken)
            return EVENT_REDRAW;
        deadline_ns = MIN(deadline_ns, now_ns() + BACKGROUND_POLL_NS);
    }
    struct pollfd watched[] = {
        {terminal->signal_fd, .events = POLLIN},
        {terminal->has_keys && terminal->is_taken ? STDIN_FILENO : -1, .events = POLLIN},
    };
    uint64_t now = now_ns();
    struct timespec wait_limit = timespec_of(deadline_ns > now ? deadline_ns - now : 0);
    if (ppoll(watched, ARRAY_SIZE(watched), &wait_limit, NULL) <= 0)
        return EVENT_NONE;
    return watched[0].revents ? take_signal(terminal) : read_keys(terminal);
}

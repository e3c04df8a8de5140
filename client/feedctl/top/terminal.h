/* The terminal on standard output: takes it over, and gives it back however the program ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <termios.h>

#include "common/error.h"

enum event {
    EVENT_NONE,
    EVENT_QUIT,
    EVENT_REDRAW,
    EVENT_PAUSE,
    EVENT_UP,
    EVENT_DOWN,
    EVENT_PAGE_UP,
    EVENT_PAGE_DOWN,
    EVENT_FIRST,
    EVENT_LAST,
};

struct terminal {
    bool is_taken; /* false while in the background */
    bool has_keys;
    int signal_fd, fatal_signal;
    struct termios saved;
    char typed[64]; /* input that is not yet handled */
};

/* False for a pipe, a file or a terminal that cannot move its cursor. */
bool terminal_is_usable(void);

int terminal_open(struct terminal *terminal, struct error *error);

/* Restores the terminal. If a signal asked to quit, re-raises it, which ends the process. */
void terminal_close(struct terminal *terminal);

void terminal_size(int *width, int *height);

/* Waits until `deadline_ns` at most. May give EVENT_NONE sooner. */
enum event terminal_next_event(struct terminal *terminal, uint64_t deadline_ns);

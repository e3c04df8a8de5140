/* SIGINT, SIGTERM, SIGHUP and SIGPIPE make the work fail with -EINTR, so that cleanup runs. */
#pragma once

#include "common/error.h"

void interrupt_catch(void);

/* Returns -EINTR if a signal was caught, else 0. */
int interrupt_check(struct error *error);

/* Re-raises a caught signal, so that the shell sees the process die of it. */
void interrupt_deliver(void);

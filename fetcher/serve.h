/* Answers an engine's ObjectRequests. */
#pragma once

#include <event2/event.h>

#include "common/error.h"

/* Takes the socket. Returns 0 when the engine closes it. */
int serve(struct event_base *base, int fd, struct error *error);

/* Reports a loader that PyTorch runs as a stream, from the page that its trainer writes. */
#pragma once

#include "engine/connection.h"

struct monitor_session;

/* Sets `*opened` even on failure, for the caller to free. */
int monitor_session_open(struct connection *connection, const Wire__OpenMonitor *request,
                         struct monitor_session **opened, struct error *error);
void monitor_session_free(struct monitor_session *session);

/* Maps the page, and sends Started. Borrows `page_fd`. */
int monitor_session_attach(struct monitor_session *session, int page_fd, struct error *error);

/* `status` borrows from the session until the next call. */
void monitor_session_describe(struct monitor_session *session, uint64_t trace_since_ns,
                              Wire__StreamStatus *status);

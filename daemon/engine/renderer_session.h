/* The event loop's side of a renderer: its start, and its share of the memory budget. */
#pragma once

#include "engine/connection.h"
#include "engine/renderer.h"

/* The owner zeroes it and sets `connection`. */
struct renderer_session {
    struct connection *connection;

    struct table_place tables;
    struct renderer *renderer; /* NULL until the supervisor has admitted it */
    bool awaits_supervisor;
    uint64_t asked_bytes;
};

/* `disk_cache` may be NULL. */
int renderer_session_open(struct renderer_session *session, const Wire__OpenRenderer *request,
                          struct disk_cache *disk_cache, struct error *error);

/* Passes on the client's request to have `bytes` in all. */
int renderer_session_reserve(struct renderer_session *session, uint64_t bytes, struct error *error);

/* Passes on the supervisor's answer to either of those. A failure ends the connection. */
int renderer_session_reserved(struct renderer_session *session, const Wire__Reserved *reply,
                              struct error *error);

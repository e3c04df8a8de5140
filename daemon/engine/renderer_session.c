#include "engine/renderer_session.h"

#include <string.h>

#include "base/hash.h"

#define MAX_RESERVED (1024 * GIB)

int renderer_session_open(struct renderer_session *session, const Wire__OpenRenderer *request,
                          struct disk_cache *disk_cache, struct error *error)
{
    session->tables =
        (struct table_place){disk_cache, hash_text(request->dataset, 0), request->samples};
    session->awaits_supervisor = true;
    Wire__Reserve reserve = WIRE__RESERVE__INIT;
    reserve.connection = session->connection->id;
    reserve.ring_bytes = RENDERER_OWN_BYTES;
    return connection_send(session->connection->supervisor,
                           WIRE_MESSAGE(RESERVE, reserve, &reserve), -1, error);
}

int renderer_session_reserve(struct renderer_session *session, uint64_t bytes, struct error *error)
{
    if (session->awaits_supervisor || bytes > MAX_RESERVED)
        return fail(error, EPROTO, "a renderer's memory was asked for out of turn, or is too much");
    session->awaits_supervisor = true;
    session->asked_bytes = bytes;
    Wire__ReserveSpill reserve = WIRE__RESERVE_SPILL__INIT;
    reserve.connection = session->connection->id;
    reserve.bytes = bytes;
    return connection_send(session->connection->supervisor,
                           WIRE_MESSAGE(RESERVE_SPILL, reserve_spill, &reserve), -1, error);
}

int renderer_session_reserved(struct renderer_session *session, const Wire__Reserved *reply,
                              struct error *error)
{
    session->awaits_supervisor = false;
    if (session->renderer) {
        if (!reply->refusal)
            renderer_allow(session->renderer, session->asked_bytes);
        return connection_send(session->connection->client,
                               WIRE_MESSAGE(RESERVED, reserved, (Wire__Reserved *)reply), -1,
                               error);
    }
    if (reply->refusal)
        return error_from_wire(error, reply->refusal);
    int client_fd = -1;
    if (renderer_start(session->tables, &session->connection->cpus, &session->renderer, &client_fd,
                       error) < 0)
        return error->code;
    Wire__Started started = WIRE__STARTED__INIT;
    started.takes_jpeg = decoder_has_seek_tables();
    return connection_send(session->connection->client, WIRE_MESSAGE(STARTED, started, &started),
                           client_fd, error);
}

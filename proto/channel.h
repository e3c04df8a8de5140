/* Framed messages, each with at most one descriptor, over a Unix socket. Nothing here blocks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "proto/feedd.pb-c.h"

/* The most workers that an engine can be told to run. */
#define MAX_WORKERS 1024

/* Changes only when an old peer could misread a message; added fields do not count. */
#define PROTOCOL_VERSION 1

/* A Message whose body is `member`: WIRE_MESSAGE(QUERY, query, &query). */
#define WIRE_MESSAGE(CASE, member, value)                            \
    (&(Wire__Message){                                               \
        .base = PROTOBUF_C_MESSAGE_INIT(&wire__message__descriptor), \
        .body_case = WIRE__MESSAGE__BODY_##CASE,                     \
        .member = (value),                                           \
    })

static inline void wire_message_cleanup(Wire__Message **owner)
{
    if (*owner)
        wire__message__free_unpacked(*owner, NULL);
}

/* In place of a descriptor that was sent, but for which this process had no room. */
#define CHANNEL_FD_LOST (-2)

struct channel;

/* Hooks for a process that must never block on closing a descriptor that the peer passed. */
struct channel_guard {
    /* Fails unless the descriptor in the next `size` bytes is safe to take. */
    int (*vet)(int fd, size_t size, uid_t uid, struct error *error);
    void (*close)(int *fd, uid_t uid);
    uid_t uid;
};

/* Takes `fd`, even on failure. Larger messages than `receive_limit` are refused. */
struct channel *channel_new(int fd, size_t receive_limit);
void channel_free(struct channel *channel);
DEFINE_AUTO(channel)

/* From now on the guard closes all descriptors, and messages are received without theirs. */
void channel_set_guard(struct channel *channel, struct channel_guard guard);

int channel_fd(const struct channel *channel);

/*
 * Queues a message and sends what it can. Takes `passed_fd` (or -1), even on failure. Fails with
 * -ENOBUFS if the peer has long stopped reading, and -EPIPE if it has gone.
 */
int channel_send(struct channel *channel, const Wire__Message *message, int passed_fd);
int channel_send_error(struct channel *channel, const struct error *error);

/* Sends an Error on a bare connection, if that can be done at once. Borrows `fd`. */
void channel_refuse(int fd, const struct error *error);

/* Sends more of the queue. Call it when the socket is writable and channel_has_queued(). */
int channel_flush(struct channel *channel);
bool channel_has_queued(const struct channel *channel);

/* Frames that are not fully sent, and how many there may be before -ENOBUFS. */
size_t channel_queued(const struct channel *channel);
void channel_set_queue_limit(struct channel *channel, size_t frames);

/*
 * Receives a message and its descriptor (or -1), which the caller owns. Fails with -EAGAIN until a
 * whole message has come, -EPIPE if the peer has gone, and -EPROTO for an invalid frame.
 */
int channel_receive(struct channel *channel, Wire__Message **message, int *passed_fd,
                    struct error *error);

/*
 * Peeks at a new connection's first frame: gives a copy of its descriptor (or -1), and its `body`
 * type if that has arrived and is below 16. Fails like channel_receive().
 */
int channel_peek(int fd, struct channel_guard guard, Wire__Message__BodyCase *body, int *passed_fd,
                 struct error *error);

/* For a guard: a copy of the first descriptor in the next `size` bytes. True if there are more. */
bool channel_peek_descriptor(int fd, size_t size, int *passed_fd);

/* Fails with -EMFILE if `passed_fd` is CHANNEL_FD_LOST. The channel stays usable. */
int channel_check_fd(int passed_fd, const char *receiver, struct error *error);

/* Fills `error` from a peer's, and returns its code. */
int error_from_wire(struct error *error, const Wire__Error *wire);

/* A bytes field as a string that the caller frees. NULL if it holds a NUL, or memory is short. */
char *string_from_wire(ProtobufCBinaryData bytes);

/* A string as a bytes field that borrows it. */
ProtobufCBinaryData string_to_wire(const char *string);

/* A deep copy of any message, for protobuf_c_message_free_unpacked(). NULL if memory is short. */
void *wire_copy(const ProtobufCMessage *message);

#include "client/lib/patience.h"

#include <poll.h>
#include <string.h>

#define MOMENT_MS (int)(AWAKE_TICK_NS / NS_PER_MS)
#define RETRY_MS 5

void patience_renew(struct patience *patience)
{
    patience->since_ns = awake_ns();
}

int patience_wait(struct patience *patience, int fd, short events, const char *awaited,
                  struct error *error)
{
    if (patience->interrupted && patience->interrupted(patience->context))
        return fail(error, EINTR, "interrupted while waiting for %s", awaited);
    double waited = (double)(awake_ns() - patience->since_ns) / NS_PER_S;
    if (patience->seconds > 0 && waited > patience->seconds)
        return fail(error, ETIMEDOUT, "timed out after %g s waiting for %s", patience->seconds,
                    awaited);
    poll(&(struct pollfd){.fd = fd, .events = events}, 1, fd < 0 ? RETRY_MS : MOMENT_MS);
    return 0;
}

int receive_reply(struct channel *channel, const char *awaited, Wire__Message **message,
                  int *passed_fd, struct error *error)
{
    /* If the daemon has gone, its last message may still be readable. */
    int flushed = channel_flush(channel);
    if (flushed < 0 && flushed != -EPIPE)
        return fail(error, -flushed, "cannot write to the daemon: %s", strerror(-flushed));
    AUTO(wire_message) Wire__Message *received = NULL;
    AUTO_CLOSE int fd = -1;
    int result = channel_receive(channel, &received, &fd, error);
    if (result == -EAGAIN)
        return fail(error, EAGAIN, "%s", awaited);
    if (result == -EPIPE)
        return fail(error, EPIPE, "the feedd daemon went away before sending %s", awaited);
    if (result < 0)
        return result;
    if (received->body_case == WIRE__MESSAGE__BODY_ERROR)
        return error_from_wire(error, received->error);
    if (channel_check_fd(fd, "this process", error) < 0)
        return error->code;
    *message = TAKE(received);
    *passed_fd = take_fd(&fd);
    return 0;
}

int patience_receive(struct patience *patience, struct channel *channel, const char *awaited,
                     Wire__Message **message, int *passed_fd, struct error *error)
{
    int result;
    patience_renew(patience);
    while ((result = receive_reply(channel, awaited, message, passed_fd, error)) == -EAGAIN) {
        short events = POLLIN | (channel_has_queued(channel) ? POLLOUT : 0);
        if (patience_wait(patience, channel_fd(channel), events, awaited, error) < 0)
            return error->code;
    }
    return result;
}

#include "client/lib/wait_limit.h"

#include <poll.h>
#include <string.h>

#define MOMENT_MS (int)(AWAKE_TICK_NS / NS_PER_MS)
#define RETRY_MS 5

void wait_limit_renew(struct wait_limit *wait_limit)
{
    wait_limit->since_ns = awake_ns();
}

int wait_limit_wait(struct wait_limit *wait_limit, int fd, short events, const char *awaited,
                    struct error *error)
{
    if (wait_limit->interrupted && wait_limit->interrupted(wait_limit->context))
        return fail(error, EINTR, "interrupted while waiting for %s", awaited);
    double waited = (double)(awake_ns() - wait_limit->since_ns) / NS_PER_S;
    if (wait_limit->seconds > 0 && waited > wait_limit->seconds)
        return fail(error, ETIMEDOUT, "timed out after %g s waiting for %s", wait_limit->seconds,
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

int wait_limit_receive(struct wait_limit *wait_limit, struct channel *channel, const char *awaited,
                       Wire__Message **message, int *passed_fd, struct error *error)
{
    int result;
    wait_limit_renew(wait_limit);
    while ((result = receive_reply(channel, awaited, message, passed_fd, error)) == -EAGAIN) {
        short events = POLLIN | (channel_has_queued(channel) ? POLLOUT : 0);
        if (wait_limit_wait(wait_limit, channel_fd(channel), events, awaited, error) < 0)
            return error->code;
    }
    return result;
}

#include "client/lib/poller.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "common/cleanup.h"
#include "common/util.h"

int poller_open(struct poller *poller, int doorbell, struct error *error)
{
    if (poller->fd >= 0)
        return poller->fd;
    if ((poller->fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (poller->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        poller_add(poller, poller->timer, error) < 0 ||
        (doorbell >= 0 && poller_add(poller, doorbell, error) < 0)) {
        poller_cleanup(poller);
        return fail(error, errno, "cannot create a descriptor to poll: %m");
    }
    /* The call that returned -EAGAIN had no timer to arm, so wake the caller at once. */
    poller_wake_in(poller, 0);
    return poller->fd;
}

void poller_cleanup(struct poller *poller)
{
    close_fd(&poller->fd);
    close_fd(&poller->timer);
}

int poller_add(const struct poller *poller, int doorbell, struct error *error)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (poller->fd >= 0 && epoll_ctl(poller->fd, EPOLL_CTL_ADD, doorbell, &readable) < 0)
        return fail(error, errno, "cannot watch the daemon: %m");
    return 0;
}

/* Closing the doorbell would not remove it from epoll while a forked child has it open. */
void poller_remove(const struct poller *poller, int doorbell)
{
    if (poller->fd >= 0 && doorbell >= 0)
        epoll_ctl(poller->fd, EPOLL_CTL_DEL, doorbell, NULL);
}

void poller_wake_in(const struct poller *poller, uint64_t nanoseconds)
{
    struct itimerspec once = {.it_value = timespec_of(MAX(nanoseconds, 1))};
    if (poller->timer >= 0)
        timerfd_settime(poller->timer, 0, &once, NULL);
}

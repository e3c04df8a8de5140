#include "supervisor/pending_connections.h"

#include <string.h>

#include "base/log.h"
#include "supervisor/quarantine.h"

#define MAX_ARRIVALS_PER_USER 256

struct arrival {
    struct pending_connections *pending_connections;
    LIST_ENTRY(arrival) link;
    struct caller caller;
    struct event *next_step; /* fires on the first bytes, or on the timeout */
    struct peer *stray;      /* owns the connection once it is certain to be refused */
};

static void arrival_free(struct arrival *arrival)
{
    LIST_REMOVE(arrival, link);
    unwatch(&arrival->next_step);
    peer_free(arrival->stray);
    quarantine_close(&arrival->caller.root_fd, arrival->caller.identity.uid);
    quarantine_close(&arrival->caller.fd, arrival->caller.identity.uid);
    identity_cleanup(&arrival->caller.identity);
    free(arrival);
}

static void on_refused(void *owner, const struct error *error)
{
    struct arrival *arrival = owner;
    if (error->code != -EPIPE)
        log_error(error, "refused uid %u", arrival->caller.identity.uid);
    arrival_free(arrival);
}

static void refuse(struct arrival *arrival, const struct error *error)
{
    unwatch(&arrival->next_step);
    if (arrival->stray)
        peer_send_error(arrival->stray, error);
    else
        channel_refuse(arrival->caller.fd, error);
    on_refused(arrival, error);
}

/* With ESHUTDOWN, a client that was only suspended connects again. */
static void on_silence(evutil_socket_t fd, short what, void *argument)
{
    struct arrival *arrival = argument;
    struct error error;
    fail(&error, ESHUTDOWN, "no request came in the %g s after connecting",
         arrival->pending_connections->access->settings->config.client_timeout);
    refuse(arrival, &error);
}

static int await(struct arrival *arrival, int fd, event_callback_fn callback, struct error *error)
{
    const struct pending_connections *pending_connections = arrival->pending_connections;
    unwatch(&arrival->next_step);
    arrival->next_step = watch_timeout(pending_connections->base, fd, fd < 0 ? 0 : EV_READ,
                                       pending_connections->access->settings->config.client_timeout,
                                       callback, arrival);
    return arrival->next_step ? 0 : fail_no_memory(error);
}

static int on_stray_message(void *owner, const Wire__Message *message, int *passed_fd,
                            struct error *error)
{
    if (message->body_case == WIRE__MESSAGE__BODY_OPEN ||
        message->body_case == WIRE__MESSAGE__BODY_OPEN_TRIAL)
        return fail(error, EPROTO, "no root directory came with Open");
    return fail(error, EPROTO, "message %d is unknown or out of turn", message->body_case);
}

/* With no root there is no tenant. The frame is read only to say what is wrong with it. */
static int read_and_refuse(struct arrival *arrival, struct error *error)
{
    static const struct peer_handlers handlers = {on_stray_message, on_refused};
    if (await(arrival, -1, on_silence, error) < 0)
        return error->code;
    arrival->stray = peer_new(arrival->pending_connections->base, take_fd(&arrival->caller.fd),
                              MAX_BRIEF_SIZE, &handlers, arrival);
    if (!arrival->stray)
        return fail_no_memory(error);
    peer_set_guard(arrival->stray, quarantine_guard(arrival->caller.identity.uid));
    return 0;
}

static int look_at_first_frame(struct caller *caller, struct error *error)
{
    Wire__Message__BodyCase body;
    int result = channel_peek(caller->fd, quarantine_guard(caller->identity.uid), &body,
                              &caller->root_fd, error);
    if (result < 0)
        return result;
    caller->wants_trial = body == WIRE__MESSAGE__BODY_OPEN_TRIAL;
    if (channel_check_fd(caller->root_fd, "the feedd daemon", error) < 0)
        return error->code;
    return caller->root_fd < 0 ? 0 : identity_set_root(&caller->identity, caller->root_fd, error);
}

static void on_first_bytes(evutil_socket_t fd, short what, void *argument)
{
    struct arrival *arrival = argument;
    struct caller *caller = &arrival->caller;
    struct error error;
    int result = look_at_first_frame(caller, &error);
    if (result == -EAGAIN && !(what & EV_READ)) {
        on_silence(fd, what, arrival);
        return;
    }
    if (result == -EAGAIN || (result == 0 && caller->root_fd < 0 && !caller->is_admin)) {
        result = read_and_refuse(arrival, &error);
    } else if (result == 0) {
        unwatch(&arrival->next_step);
        result = arrival->pending_connections->admit(arrival->pending_connections, caller, &error);
    }
    if (result < 0)
        refuse(arrival, &error);
    else if (!arrival->stray)
        arrival_free(arrival);
}

static int check_crowding(const struct pending_connections *pending_connections, uid_t uid,
                          struct error *error)
{
    size_t count = 0;
    const struct arrival *arrival;
    LIST_FOREACH (arrival, &pending_connections->arrivals, link)
        count += arrival->caller.identity.uid == uid;
    if (count > MAX_ARRIVALS_PER_USER)
        return fail(error, EBUSY, "uid %u has %d connections that have asked for nothing yet", uid,
                    MAX_ARRIVALS_PER_USER);
    return 0;
}

void pending_connections_enter(struct pending_connections *pending_connections, int fd,
                               bool is_admin)
{
    struct error error;
    struct arrival *arrival = malloc(sizeof(*arrival));
    if (!arrival) {
        fail_no_memory(&error);
        channel_refuse(fd, &error);
        quarantine_close(&fd, (uid_t)-1);
        return;
    }
    *arrival =
        (struct arrival){pending_connections, .caller = {fd, .root_fd = -1, .is_admin = is_admin}};
    LIST_INSERT_HEAD(&pending_connections->arrivals, arrival, link);
    struct identity *identity = &arrival->caller.identity;
    if (identity_of_peer(identity, fd, &error) < 0 ||
        access_check_user(pending_connections->access, identity, is_admin, &error) < 0 ||
        check_crowding(pending_connections, identity->uid, &error) < 0 ||
        await(arrival, fd, on_first_bytes, &error) < 0)
        refuse(arrival, &error);
}

void pending_connections_cleanup(struct pending_connections *pending_connections)
{
    while (!LIST_EMPTY(&pending_connections->arrivals))
        arrival_free(LIST_FIRST(&pending_connections->arrivals));
}

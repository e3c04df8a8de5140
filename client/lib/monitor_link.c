#include "client/lib/monitor_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "client/lib/boundary.h"
#include "common/util.h"

#define MAX_REPLY_SIZE (64 * KIB)
#define CHECK_INTERVAL_NS (500 * NS_PER_MS)

/* A script may keep thousands of loaders, and each connection takes one of its descriptors. */
#define MAX_CONNECTED 32

/* Between tries to connect. The shortest also limits what short-lived loaders cost. */
#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (3 * NS_PER_S)

/* What the links of this process share. */
static struct shared_limits {
    unsigned process;
    LIST_HEAD(, monitor_link) connected;
    uint64_t next_try_ns, pause_ns;
    /*
     * A connection that ended unanswered. No other is made until the daemon has read it: the
     * descriptors queued for a frozen daemon would use up a limit that PyTorch's workers need.
     */
    struct channel *unanswered;
} limits;

static void forget_parents_limits(void)
{
    if (limits.process == process_generation())
        return;
    channel_free(limits.unanswered);
    limits = (struct shared_limits){.process = process_generation()};
}

int monitor_link_init(struct monitor_link *link, const Wire__OpenMonitor *request)
{
    forget_parents_limits();
    *link = (struct monitor_link){.page = calloc(1, sizeof(*link->page)),
                                  .process = process_generation(),
                                  .request = wire_copy(&request->base),
                                  .began_ns = now_ns(),
                                  .discovery = DISCOVERY_INIT};
    if (!link->page || !link->request)
        return -ENOMEM;
    return discovery_init(&link->discovery, 0, &(struct error){0});
}

/* Returns 0 for Started, -EAGAIN if nothing has come, and otherwise that the connection is over. */
static int read_answer(struct channel *channel)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    struct error error;
    int result = channel_receive(channel, &message, &fd, &error);
    if (result == 0 && message->body_case == WIRE__MESSAGE__BODY_STARTED)
        limits.pause_ns = 0;
    return result == 0 && message->body_case == WIRE__MESSAGE__BODY_ERROR ? -EPIPE : result;
}

static void disconnect(struct monitor_link *link)
{
    LIST_REMOVE(link, connected);
    /* Closing is not enough while a forked worker has the socket too. */
    shutdown(channel_fd(link->channel), SHUT_WR);
    if (!link->is_answered && !limits.unanswered)
        limits.unanswered = TAKE(link->channel);
    channel_free(TAKE(link->channel));
    link->is_answered = false;
}

static void free_page(struct monitor_link *link)
{
    if (link->page_is_mapped)
        munmap(link->page, sizeof(*link->page));
    else
        free(link->page);
}

void monitor_link_cleanup(struct monitor_link *link)
{
    if (link->channel && link->process == process_generation())
        disconnect(link);
    channel_free(link->channel);
    free_page(link);
    discovery_cleanup(&link->discovery);
    if (link->request)
        wire__open_monitor__free_unpacked(link->request, NULL);
}

/* Moves the page to a new file, and returns its descriptor, or -1. */
static int share_page(struct monitor_link *link)
{
    const ssize_t size = sizeof(*link->page);
    AUTO_CLOSE int fd = memfd_create("feedd-monitor", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || write(fd, link->page, size) != size || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return -1;
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return -1;
    free_page(link);
    link->page = page;
    link->page_is_mapped = true;
    return take_fd(&fd);
}

/* Sends both messages without waiting for an answer. */
static bool introduce(struct monitor_link *link, struct channel *channel, uint64_t now)
{
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int page_fd = share_page(link);
    link->request->age_ns = now - link->began_ns;
    Wire__Message *opening = WIRE_MESSAGE(OPEN_MONITOR, open_monitor, link->request);
    Wire__Attach attach = WIRE__ATTACH__INIT;
    return root_fd >= 0 && page_fd >= 0 && channel_send(channel, opening, take_fd(&root_fd)) == 0 &&
           channel_send(channel, WIRE_MESSAGE(ATTACH, attach, &attach), take_fd(&page_fd)) == 0 &&
           !channel_has_queued(channel);
}

/* At the limit, disconnects the link that has been idle longest. It reconnects when next used. */
static void make_room(void)
{
    struct monitor_link *link, *idlest = NULL;
    unsigned count = 0;
    LIST_FOREACH (link, &limits.connected, connected) {
        if (!idlest || link->next_check_ns < idlest->next_check_ns)
            idlest = link;
        count++;
    }
    if (count >= MAX_CONNECTED)
        disconnect(idlest);
}

static void try_to_connect(struct monitor_link *link, uint64_t now)
{
    limits.next_try_ns = now + SHORTEST_PAUSE_NS;
    if (limits.unanswered && read_answer(limits.unanswered) == -EAGAIN)
        return;
    channel_free(TAKE(limits.unanswered));
    /* A refusal comes later than this call, so count each try as failed until it is answered. */
    limits.pause_ns = MIN(MAX(2 * limits.pause_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
    int fd = discovery_try(&link->discovery, &(struct error){0});
    AUTO(channel) struct channel *channel = fd >= 0 ? channel_new(fd, MAX_REPLY_SIZE) : NULL;
    if (!channel || !introduce(link, channel, now)) {
        limits.next_try_ns = now + limits.pause_ns;
        return;
    }
    make_room();
    link->channel = TAKE(channel);
    LIST_INSERT_HEAD(&limits.connected, link, connected);
}

static void check_connection(struct monitor_link *link, uint64_t now)
{
    int result;
    while ((result = read_answer(link->channel)) == 0)
        link->is_answered = link->discovery.was_served = true;
    if (result == -EAGAIN)
        return;
    disconnect(link);
    limits.next_try_ns = now + limits.pause_ns;
}

void monitor_link_tend(struct monitor_link *link, uint64_t now)
{
    if (link->channel && now < link->next_check_ns)
        return;
    link->next_check_ns = now + CHECK_INTERVAL_NS;
    if (link->channel)
        check_connection(link, now);
    if (!link->channel && now >= limits.next_try_ns)
        try_to_connect(link, now);
}

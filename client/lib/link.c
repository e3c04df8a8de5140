#include "client/lib/link.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "client/lib/boundary.h"
#include "client/lib/request.h"
#include "common/util.h"

#define MAX_REPLY_SIZE GIB /* Opened lists every class */
#define LAST_WORDS_SECONDS 0.2

static const struct {
    Wire__Message__BodyCase message;
    const char *name;
} awaited[] = {
    [LINK_OPENING] = {WIRE__MESSAGE__BODY_OPENED, "the dataset's listing"},
    [LINK_STARTING] = {WIRE__MESSAGE__BODY_STARTED, "the stream's start"},
    [LINK_IMPORTING] = {WIRE__MESSAGE__BODY_IMPORTED, "the result of the GPU handshake"},
};

/* Ignores -EPIPE: a lost daemon is noticed when its reply is read. */
static int send_message(struct link *link, const Wire__Message *message, int passed_fd,
                        struct error *error)
{
    int result = channel_send(link->channel, message, passed_fd);
    if (result < 0 && result != -EPIPE)
        return fail(error, -result, "cannot write to the daemon: %s", strerror(-result));
    return 0;
}

/* Choosing how batches reach the GPU. */

static int find_gpu(struct link *link, const struct feedd_options *options, struct error *error)
{
    bool needed = options->device_type == FEEDD_DEVICE_CUDA;
    if (!needed && !options->pin_memory)
        return 0;
    int result = gpu_identify(options->device_id, &link->gpu, error);
    link->has_gpu = result == 0;
    /* Scripts set pin_memory unconditionally, so without a GPU it does nothing. */
    if (result == -EINVAL && !needed && options->device_id == -1) {
        snprintf(link->reason, sizeof(link->reason), "%s", error->text);
        return 0;
    }
    return result < 0
               ? error_prefix(error, "cannot %s", needed ? "put batches on a GPU" : "pin memory")
               : 0;
}

static int commit_path(struct link *link, const char *path, const char *reason, struct error *error)
{
    link->path = path;
    snprintf(link->reason, sizeof(link->reason), "%s", reason);
    Wire__Handoff choice = WIRE__HANDOFF__INIT;
    choice.path = (char *)path;
    choice.reason = link->reason;
    link->state = LINK_UP;
    return send_message(link, WIRE_MESSAGE(HANDOFF, handoff, &choice), -1, error);
}

static int pin_here(struct link *link, const char *path, const char *reason, struct error *error)
{
    struct handoff *handoff = link->slots->handoff;
    int result = commit_path(link, path, reason, error);
    return result < 0 ? result : handoff->ops->pin(handoff, error);
}

static void note_gds(struct link *link, enum gds_mode mode, const char *reason)
{
    link->gds_mode = mode;
    snprintf(link->gds_reason, sizeof(link->gds_reason), "%s", reason);
}

static void read_gds_mode(struct link *link)
{
    char obstacle[RING_REASON_SIZE];
    enum gds_mode mode = ring_gds_mode(link->slots->ring, obstacle);
    if (mode == GDS_OFF)
        note_gds(link, mode, obstacle);
    else if (mode != link->gds_mode)
        note_gds(link, mode, gds_mode_reason(mode));
}

void link_follow_gds(struct link *link)
{
    if (link->gds_mode != GDS_OFF)
        read_gds_mode(link);
}

void link_retreat_from_gpu(struct link *link)
{
    if (link->request->gds) {
        link->request->gds = false;
        note_gds(link, GDS_OFF, "engines kept dying while they used it");
    } else if (link->wanted_path == FEEDD_HANDOFF_AUTO || link->wanted_path == FEEDD_HANDOFF_GDS) {
        link->gpu.ipc_obstacle = "engines kept dying while they used this GPU";
    }
}

static int do_without_ipc(struct link *link, const char *obstacle, struct error *error)
{
    if (link->wanted_path == FEEDD_HANDOFF_IPC)
        return fail(error, EINVAL, "the ipc hand-off cannot work here, so leave it to choose: %s",
                    obstacle);
    if (link->request->gds)
        note_gds(link, GDS_OFF, GDS_NEEDS_IPC);
    return pin_here(link, "upload", obstacle, error);
}

static int choose_path(struct link *link, struct error *error)
{
    struct slots *slots = link->slots;
    bool on_device = link->request->device_slots;
    if (on_device != (slots->layout->device_bytes > 0))
        return fail(error, EPROTO, "the daemon did not lay the ring out for this device");
    if (handoff_new(&link->gpu, slots->ring, slots->layout, &slots->handoff, error) < 0)
        return error->code;
    if (!on_device)
        return pin_here(link, "pinned", "pin_memory is set", error);
    if (link->wanted_path == FEEDD_HANDOFF_UPLOAD)
        return pin_here(link, "upload", "it was asked for", error);
    if (link->gpu.ipc_obstacle)
        return do_without_ipc(link, link->gpu.ipc_obstacle, error);

    Wire__Import import = WIRE__IMPORT__INIT;
    int lease = -1;
    struct error obstacle;
    if (slots->handoff->ops->offer(slots->handoff, &import, &lease, &obstacle) < 0)
        return do_without_ipc(link, obstacle.text, error);
    link->state = LINK_IMPORTING;
    return send_message(link, WIRE_MESSAGE(IMPORT, import, &import), lease, error);
}

static int on_imported(struct link *link, const Wire__Imported *imported, struct error *error)
{
    struct handoff *handoff = link->slots->handoff;
    struct error obstacle;
    if (*imported->refusal)
        return do_without_ipc(link, imported->refusal, error);
    if (handoff->ops->verify(handoff, &obstacle) < 0)
        return do_without_ipc(link, obstacle.text, error);
    link->engine_copies = true;
    if (link->request->gds)
        read_gds_mode(link);
    return commit_path(link, "ipc", "the handshake passed", error);
}

/* Connecting. */

int link_prepare(struct link *link, const struct feedd_options *options, struct error *error)
{
    link->process = process_generation();
    link->wanted_path = options->handoff;
    AUTO(strings) struct strings paths = {0};
    if (find_gpu(link, options, error) < 0 ||
        fetcher_prepare(&link->fetcher, options, &paths, error) < 0 ||
        discovery_init(&link->discovery, options->timeout_seconds, error) < 0 ||
        request_new(options, &paths, link->has_gpu ? &link->gpu : NULL, &link->request, error) < 0)
        return error->code;
    link->request->describe_only = link->describe_only;
    link->request->warm = link->warm;
    return 0;
}

static int send_open(struct link *link, struct error *error)
{
    int fd = discovery_try(&link->discovery, error);
    if (fd < 0)
        return fd;
    if (!(link->channel = channel_new(fd, MAX_REPLY_SIZE)))
        return fail_no_memory(error);
    int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    link->state = LINK_OPENING;
    link->request->reopening = link->opened != NULL;
    return send_message(link,
                        link->on_trial ? WIRE_MESSAGE(OPEN_TRIAL, open_trial, link->request)
                                       : WIRE_MESSAGE(OPEN, open, link->request),
                        root, error);
}

static int on_start_fetcher(struct link *link, int *socket, struct error *error)
{
    if (*socket < 0 || !link->request->has_fetcher)
        return fail(error, EPROTO, "StartFetcher came unasked, or with no socket");
    return fetcher_start(&link->fetcher, socket, error);
}

static int on_opened(struct link *link, Wire__Message **message, int *spill_fd, struct error *error)
{
    const Wire__Opened *opened = (*message)->opened;
    if (!opened->layout || !opened->dataset || opened->dataset->samples == 0)
        return fail(error, EPROTO, "the daemon described no dataset");
    if (!link->opened)
        link->opened = TAKE(*message);
    else if (check_sameness(link->opened->opened, opened, error) < 0)
        return error->code;
    if (link->describe_only) {
        link->state = LINK_UP;
        return 0;
    }
    int ring_fd = -1;
    if (slots_new(opened->layout, link->request->batch_size, &link->slots, &ring_fd, error) < 0)
        return error->code;
    link->slots->spill_fd = take_fd(spill_fd);
    link->state = LINK_STARTING;
    Wire__Attach attach = WIRE__ATTACH__INIT;
    return send_message(link, WIRE_MESSAGE(ATTACH, attach, &attach), ring_fd, error);
}

static int on_started(struct link *link, int *doorbell, struct error *error)
{
    if ((link->doorbell = take_fd(doorbell)) < 0)
        return fail(error, EPROTO, "no doorbell came with Started");
    if (poller_add(&link->poller, link->doorbell, error) < 0)
        return error->code;
    if (link->has_gpu)
        return choose_path(link, error);
    link->state = LINK_UP;
    return 0;
}

/* Skips messages of unknown types, as the protocol asks. */
static int take_reply(struct link *link, struct error *error)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    int result = receive_reply(link->channel, awaited[link->state].name, &message, &fd, error);
    if (result < 0)
        return result;
    Wire__Message__BodyCase kind = message->body_case;
    if (kind == WIRE__MESSAGE__BODY_NOTES && link->notes < 0) {
        link->notes = take_fd(&fd);
        link->discovery.was_served = true;
    } else if (kind == WIRE__MESSAGE__BODY_START_FETCHER) {
        result = on_start_fetcher(link, &fd, error);
    } else if (kind == WIRE__MESSAGE__BODY_PROGRESS) {
        open_progress_update(&link->progress, message->progress);
    } else if (kind != awaited[link->state].message) {
        return 0;
    } else {
        result = link->state == LINK_OPENING    ? on_opened(link, &message, &fd, error)
                 : link->state == LINK_STARTING ? on_started(link, &fd, error)
                                                : on_imported(link, message->imported, error);
    }
    link->progress_ns = awake_ns();
    return result;
}

int link_advance(struct link *link, bool for_trial, struct error *error)
{
    int result = 0;
    if (link->state == LINK_DOWN) {
        link->on_trial = for_trial;
        result = send_open(link, error);
    }
    while (result == 0 && link->state != LINK_UP)
        result = take_reply(link, error);
    return result;
}

/* The last chance to fence releases knowing the consumer's stream. */
static void retire_ring(struct link *link, void *stream)
{
    struct slots *slots = link->slots;
    for (unsigned counter = 0; counter < RING_COUNTERS; counter++)
        link->past_counters[counter] = link_counter(link, counter);
    if (!slots->handoff || slots->process != process_generation())
        return;
    uint64_t busy;
    struct error ignored;
    slots->handoff->ops->busy_slots(slots->handoff, stream, &busy, &ignored);
    leftovers_sweep(slots->handoff, stream);
}

void link_drop(struct link *link, void *stream)
{
    if (link->slots)
        retire_ring(link, stream);
    if (link->channel && link->process == process_generation()) {
        poller_remove(&link->poller, link->doorbell);
        /* Closing is not enough while a forked child has the socket too. */
        shutdown(channel_fd(link->channel), SHUT_RDWR);
    }
    channel_free(TAKE(link->channel));
    close_fd(&link->doorbell);
    close_fd(&link->notes);
    slots_close(TAKE(link->slots));
    link->state = LINK_DOWN;
    link->engine_copies = false;
}

void link_cleanup(struct link *link)
{
    link_drop(link, NULL);
    poller_cleanup(&link->poller);
    discovery_cleanup(&link->discovery);
    fetcher_cleanup(&link->fetcher);
    if (link->request)
        wire__open__free_unpacked(TAKE(link->request), NULL);
    wire_message_cleanup(&link->opened);
    link->opened = NULL;
}

int link_explain_end(struct link *link, struct error *error)
{
    struct wait_limit wait_limit = {.seconds = LAST_WORDS_SECONDS};
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    int result = wait_limit_receive(&wait_limit, link->channel, "", &message, &fd, error);
    if (result == 0 || result == -EPIPE || result == -ETIMEDOUT)
        return fail(error, EPIPE, "the feedd engine died or was killed");
    return result;
}

uint64_t link_counter(const struct link *link, enum ring_counter counter)
{
    return link->past_counters[counter] +
           (link->slots ? ring_counter(link->slots->ring, counter) : 0);
}

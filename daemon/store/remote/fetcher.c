#include "store/remote/fetcher.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/thread.h"

#define MAX_REPLY_SIZE (64 * MIB)

/* The shared memory is lent in units. */
#define BUFFER_SIZE (128 * MIB)
#define UNIT_SIZE (64 * KIB)
#define UNITS (BUFFER_SIZE / UNIT_SIZE)

#define MAX_CALLS 256

/* After this long with no call, the memory goes back to the system. */
#define IDLE_MS 2000

struct fetcher {
    atomic_uint references;
    _Atomic uint64_t calls_begun, unkept_bytes;
    uint8_t *buffer;

    /* The channel's sending side. Only the receiving thread uses its other side. */
    pthread_mutex_t sending;
    struct channel *channel;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_room;
    struct object_call *calls[MAX_CALLS]; /* by id */
    unsigned call_count;
    bool is_lent[UNITS];
    size_t lent_units;
    bool buffer_has_pages, is_lost;
    Wire__Traffic traffic;
};

struct fetcher *fetcher_retain(struct fetcher *fetcher)
{
    if (fetcher)
        fetcher->references++;
    return fetcher;
}

void fetcher_release(struct fetcher *fetcher)
{
    if (!fetcher || --fetcher->references > 0)
        return;
    if (fetcher->buffer != MAP_FAILED)
        munmap(fetcher->buffer, BUFFER_SIZE);
    channel_free(fetcher->channel);
    free(fetcher);
}

/* The receiving thread then fails the calls. */
static void disconnect(struct fetcher *fetcher)
{
    shutdown(channel_fd(fetcher->channel), SHUT_RDWR);
}

void fetcher_close(struct fetcher *fetcher)
{
    if (fetcher)
        disconnect(fetcher);
    fetcher_release(fetcher);
}

static int fail_lost(struct error *error)
{
    return fail(error, ENOLINK, "the fetcher, which reads from object stores, died or was killed");
}

int fetcher_check(struct fetcher *fetcher, struct error *error)
{
    pthread_mutex_lock(&fetcher->lock);
    bool is_lost = fetcher->is_lost;
    pthread_mutex_unlock(&fetcher->lock);
    return is_lost ? fail_lost(error) : 0;
}

/* Receiving. */

static void end_call(struct object_call *call)
{
    if (call->done)
        call->done(call);
    else
        sem_post(&call->has_ended);
}

static void fail_call(struct object_call *call)
{
    fail_lost(&call->error);
    end_call(call);
}

/* Removes a call from those in flight, and keeps the reply's totals. NULL if there is none. */
static struct object_call *take_call(struct fetcher *fetcher, uint64_t id,
                                     const Wire__Traffic *traffic)
{
    pthread_mutex_lock(&fetcher->lock);
    struct object_call *call = id < MAX_CALLS ? TAKE(fetcher->calls[id]) : NULL;
    if (call && fetcher->call_count-- >= MAX_CALLS / 2)
        pthread_cond_broadcast(&fetcher->has_room);
    if (traffic) {
        ProtobufCMessage base = fetcher->traffic.base; /* without the reply's unknown fields */
        fetcher->traffic = *traffic;
        fetcher->traffic.base = base;
    }
    pthread_mutex_unlock(&fetcher->lock);
    return call;
}

static void take_reply(struct fetcher *fetcher, Wire__Message **message)
{
    const Wire__ObjectReply *reply = (*message)->object_reply;
    struct object_call *call = take_call(fetcher, reply->id, reply->traffic);
    if (!call)
        return;
    call->message = TAKE(*message);
    call->reply = reply;
    if (reply->error)
        error_from_wire(&call->error, reply->error);
    else if (!reply->object && call->request.kind != WIRE__OBJECT_REQUEST__KIND__LIST)
        fail(&call->error, EIO, "the fetcher's reply has no object");
    end_call(call);
}

static void free_idle_pages(struct fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    if (fetcher->buffer_has_pages && fetcher->lent_units == 0) {
        madvise(fetcher->buffer, BUFFER_SIZE, MADV_REMOVE);
        fetcher->buffer_has_pages = false;
    }
    pthread_mutex_unlock(&fetcher->lock);
}

/* False once the connection has ended. */
static bool receive(struct fetcher *fetcher)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int unused = -1;
    struct error error;
    int result = channel_receive(fetcher->channel, &message, &unused, &error);
    if (result == -EAGAIN &&
        poll(&(struct pollfd){channel_fd(fetcher->channel), POLLIN, 0}, 1, IDLE_MS) == 0)
        free_idle_pages(fetcher);
    if (result == 0 && message->body_case == WIRE__MESSAGE__BODY_OBJECT_REPLY)
        take_reply(fetcher, &message);
    return result == 0 || result == -EAGAIN;
}

static void *keep_receiving(void *argument)
{
    struct fetcher *fetcher = argument;
    pthread_setname_np(pthread_self(), "feedd-remote");
    while (receive(fetcher))
        continue;
    disconnect(fetcher);
    pthread_mutex_lock(&fetcher->lock);
    fetcher->is_lost = true;
    pthread_cond_broadcast(&fetcher->has_room);
    pthread_mutex_unlock(&fetcher->lock);
    for (unsigned id = 0; id < MAX_CALLS; id++) {
        struct object_call *call = take_call(fetcher, id, NULL);
        if (call)
            fail_call(call);
    }
    fetcher_release(fetcher);
    return NULL;
}

/* Sending. */

/* Takes `passed_fd`. A failure ends the connection, and so reaches the callers. */
static void send_message(struct fetcher *fetcher, const Wire__Message *message, int passed_fd)
{
    int result = channel_send(fetcher->channel, message, passed_fd);
    while (result == 0 && channel_has_queued(fetcher->channel)) {
        poll(&(struct pollfd){channel_fd(fetcher->channel), POLLOUT, 0}, 1, -1);
        result = channel_flush(fetcher->channel);
    }
    if (result < 0)
        disconnect(fetcher);
}

/* The lowest free run, so that few pages are ever touched. False if there is none. */
static bool find_units(const struct fetcher *fetcher, struct object_call *call)
{
    size_t run = 0, end = 0;
    for (; run < call->units && end < UNITS; end++)
        run = fetcher->is_lent[end] ? 0 : run + 1;
    call->first_unit = end - run;
    return run == call->units;
}

/* Calls that nobody waits for leave half of the room to the others. The lock must be held. */
static bool has_room_for(const struct fetcher *fetcher, struct object_call *call)
{
    unsigned divisor = call->done ? 2 : 1;
    return fetcher->call_count < MAX_CALLS / divisor &&
           fetcher->lent_units + call->units <= UNITS / divisor && find_units(fetcher, call);
}

/* Waits for an id and memory, and copies the request. False if the fetcher is lost. */
static bool admit(struct fetcher *fetcher, struct object_call *call, Wire__ObjectRequest *request)
{
    call->units = div_round_up(call->request.length, UNIT_SIZE);
    pthread_mutex_lock(&fetcher->lock);
    while (!fetcher->is_lost && !has_room_for(fetcher, call))
        pthread_cond_wait(&fetcher->has_room, &fetcher->lock);
    bool is_admitted = !fetcher->is_lost;
    if (is_admitted) {
        call->fetcher = fetcher_retain(fetcher);
        call->request.id = 0;
        while (fetcher->calls[call->request.id])
            call->request.id++;
        fetcher->calls[call->request.id] = call;
        fetcher->call_count++;
        memset(&fetcher->is_lent[call->first_unit], true, call->units);
        fetcher->lent_units += call->units;
        fetcher->buffer_has_pages |= call->units > 0;
        call->request.buffer_offset = call->first_unit * UNIT_SIZE;
        call->bytes = fetcher->buffer + call->request.buffer_offset;
        *request = call->request;
    }
    pthread_mutex_unlock(&fetcher->lock);
    return is_admitted;
}

void fetcher_start(struct fetcher *fetcher, struct object_call *call,
                   void (*done)(struct object_call *call))
{
    call->done = done;
    fetcher->calls_begun++;
    /* Once admitted, the call may end and be freed at any moment. */
    Wire__ObjectRequest request;
    if (!admit(fetcher, call, &request)) {
        fail_call(call);
        return;
    }
    pthread_mutex_lock(&fetcher->sending);
    send_message(fetcher, WIRE_MESSAGE(OBJECT_REQUEST, object_request, &request), -1);
    pthread_mutex_unlock(&fetcher->sending);
}

int fetcher_call(struct fetcher *fetcher, struct object_call *call)
{
    sem_init(&call->has_ended, 0, 0);
    fetcher_start(fetcher, call, NULL);
    while (sem_wait(&call->has_ended) < 0)
        continue;
    sem_destroy(&call->has_ended);
    return call->error.code;
}

void object_call_init(struct object_call *call, Wire__ObjectRequest__Kind kind, const char *url)
{
    *call = (struct object_call){.request = WIRE__OBJECT_REQUEST__INIT};
    call->request.kind = kind;
    call->request.url = string_to_wire(url);
}

void object_call_cleanup(struct object_call *call)
{
    wire_message_cleanup(&call->message);
    call->message = NULL;
    struct fetcher *fetcher = TAKE(call->fetcher);
    if (fetcher && call->units > 0) {
        pthread_mutex_lock(&fetcher->lock);
        memset(&fetcher->is_lent[call->first_unit], false, call->units);
        fetcher->lent_units -= call->units;
        pthread_cond_broadcast(&fetcher->has_room);
        pthread_mutex_unlock(&fetcher->lock);
    }
    fetcher_release(fetcher);
}

/* Starting. */

static int share_buffer(struct fetcher *fetcher, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("feedd-objects", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Seal the size, or a fetcher that truncates the file could crash the engine with SIGBUS. */
    if (fd < 0 || ftruncate(fd, BUFFER_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return fail(error, errno, "cannot create a file for the fetcher's buffer: %m");
    fetcher->buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (fetcher->buffer == MAP_FAILED)
        return fail(error, errno, "cannot map the fetcher's buffer: %m");
    Wire__ObjectBuffer buffer = WIRE__OBJECT_BUFFER__INIT;
    buffer.size = BUFFER_SIZE;
    send_message(fetcher, WIRE_MESSAGE(OBJECT_BUFFER, object_buffer, &buffer), take_fd(&fd));
    return 0;
}

static int connect_and_receive(struct fetcher *fetcher, int *peer_fd, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    AUTO_CLOSE int theirs = ends[1];
    if (!(fetcher->channel = channel_new(ends[0], MAX_REPLY_SIZE)))
        return fail_no_memory(error);
    if (share_buffer(fetcher, error) < 0)
        return error->code;
    fetcher->references++;
    int errnum = thread_start_masked(keep_receiving, fetcher);
    if (errnum) {
        fetcher->references--;
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    *peer_fd = take_fd(&theirs);
    return 0;
}

int fetcher_new(struct fetcher **created, int *peer_fd, struct error *error)
{
    struct fetcher *fetcher = malloc(sizeof(*fetcher));
    if (!fetcher)
        return fail_no_memory(error);
    *fetcher = (struct fetcher){
        .references = 1,
        .buffer = MAP_FAILED,
        .sending = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .traffic = WIRE__TRAFFIC__INIT,
    };
    int result = connect_and_receive(fetcher, peer_fd, error);
    if (result < 0)
        fetcher_release(fetcher);
    else
        *created = fetcher;
    return result;
}

/* Counting. */

void fetcher_count_unkept(struct fetcher *fetcher, uint64_t bytes)
{
    fetcher->unkept_bytes += bytes;
}

uint64_t fetcher_calls(struct fetcher *fetcher)
{
    return fetcher->calls_begun;
}

Wire__Remote *fetcher_describe(struct fetcher *fetcher, struct fetcher_report *report)
{
    wire__remote__init(&report->remote);
    pthread_mutex_lock(&fetcher->lock);
    report->traffic = fetcher->traffic;
    report->remote.in_flight = fetcher->call_count;
    pthread_mutex_unlock(&fetcher->lock);
    report->remote.traffic = &report->traffic;
    report->remote.unkept_bytes = fetcher->unkept_bytes;
    return &report->remote;
}

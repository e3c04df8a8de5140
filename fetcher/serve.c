#include "fetcher/serve.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/text.h"
#include "common/util.h"
#include "fetcher/fetch.h"
#include "fetcher/http/transfer.h"
#include "proto/channel.h"

#define MAX_MESSAGE (64 * KIB)
#define MAX_UNANSWERED 4096 /* far more than an engine sends */

struct served_job {
    struct job job;
    uint64_t id;
    char *url, *page;
};

static struct {
    struct event_base *base;
    struct channel *channel;
    struct event *readable, *writable;
    uint8_t *buffer;
    uint64_t buffer_size;
    size_t running;
    struct error end; /* why serving stopped */
} server;

static void stop(void)
{
    event_base_loopbreak(server.base);
}

static void after_sending(int result)
{
    if (result < 0) {
        error_format(&server.end, result, "cannot reply to the engine: %s", strerror(-result));
        stop();
    } else if (channel_has_queued(server.channel)) {
        event_add(server.writable, NULL);
    }
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    after_sending(channel_flush(server.channel));
}

static Wire__Object object_to_wire(const struct object *object)
{
    Wire__Object wire = WIRE__OBJECT__INIT;
    wire.name = string_to_wire(object->name ?: "");
    wire.is_folder = object->is_folder;
    wire.size = object->size;
    wire.version = object->version;
    wire.modified_seconds = object->modified_seconds;
    return wire;
}

static Wire__Traffic traffic_to_wire(void)
{
    Wire__Traffic wire = WIRE__TRAFFIC__INIT;
    wire.requests = traffic.requests;
    wire.bytes = traffic.bytes;
    wire.retries = traffic.retries;
    wire.throttled = traffic.throttled;
    wire.races = traffic.races;
    wire.first_byte_seconds = (double)traffic.first_byte_ns / NS_PER_S;
    wire.seconds = (double)traffic.total_ns / NS_PER_S;
    wire.backoff_seconds = (double)traffic.backoff_ns / NS_PER_S;
    return wire;
}

static int send_reply(Wire__ObjectReply reply)
{
    Wire__Traffic totals = traffic_to_wire();
    reply.traffic = &totals;
    return channel_send(server.channel, WIRE_MESSAGE(OBJECT_REPLY, object_reply, &reply), -1);
}

static int send_error(Wire__ObjectReply reply, const struct error *error)
{
    char text[2 * sizeof(error->text)];
    Wire__Error wire = WIRE__ERROR__INIT;
    wire.code = (uint32_t)-error->code;
    wire.text = text_escape(text, sizeof(text), error->text);
    reply.error = &wire;
    return send_reply(reply);
}

static int send_listing(Wire__ObjectReply reply, const struct listing *listing)
{
    AUTO_FREE Wire__Object *entries = calloc(listing->count + 1, sizeof(*entries));
    AUTO_FREE Wire__Object **pointers = calloc(listing->count + 1, sizeof(Wire__Object *));
    if (!entries || !pointers)
        return -ENOMEM;
    for (size_t i = 0; i < listing->count; i++) {
        entries[i] = object_to_wire(&listing->entries[i]);
        pointers[i] = &entries[i];
    }
    reply.entries = pointers;
    reply.n_entries = listing->count;
    reply.next_page = string_to_wire(listing->next_page ?: "");
    return send_reply(reply);
}

static void on_done(struct job *job)
{
    AUTO_FREE struct served_job *served = CONTAINER_OF(job, struct served_job, job);
    Wire__ObjectReply reply = WIRE__OBJECT_REPLY__INIT;
    reply.id = served->id;
    if (job->error.code) {
        after_sending(send_error(reply, &job->error));
    } else if (job->kind == JOB_LIST) {
        after_sending(send_listing(reply, &job->listing));
    } else {
        Wire__Object object = object_to_wire(&job->object);
        reply.object = &object;
        after_sending(send_reply(reply));
    }
    listing_cleanup(&job->listing);
    free(served->url);
    free(served->page);
    server.running--;
}

static int read_request(struct served_job *served, const Wire__ObjectRequest *request,
                        struct error *error)
{
    struct job *job = &served->job;
    job->url = served->url = string_from_wire(request->url);
    served->page = string_from_wire(request->page);
    if (!served->url || !served->page)
        return fail(error, EINVAL, "the URL holds a NUL");
    switch (request->kind) {
    case WIRE__OBJECT_REQUEST__KIND__STAT:
        job->kind = JOB_STAT;
        return 0;
    case WIRE__OBJECT_REQUEST__KIND__LIST:
        job->kind = JOB_LIST;
        job->page = *served->page ? served->page : NULL;
        return 0;
    case WIRE__OBJECT_REQUEST__KIND__READ:
        if (request->length == 0 || request->length > server.buffer_size ||
            request->buffer_offset > server.buffer_size - request->length ||
            request->offset > INT64_MAX - request->length)
            return fail(error, EINVAL, "the read is empty, or out of bounds");
        job->kind = JOB_READ;
        job->offset = request->offset;
        job->length = request->length;
        job->buffer = server.buffer + request->buffer_offset;
        return 0;
    default:
        return fail(error, EINVAL,
                    "feedd-fetch " FEEDD_VERSION " does not know this kind of request");
    }
}

static int start_job(const Wire__ObjectRequest *request, struct error *error)
{
    if (server.running + channel_queued(server.channel) >= MAX_UNANSWERED)
        return fail(error, EPROTO, "the engine has over %d requests in flight", MAX_UNANSWERED);
    struct served_job *served = calloc(1, sizeof(*served));
    if (!served)
        return fail_no_memory(error);
    server.running++;
    served->id = request->id;
    served->job.done = on_done;
    if (read_request(served, request, &served->job.error) < 0)
        on_done(&served->job);
    else
        fetch_start(&served->job);
    return 0;
}

static int map_buffer(uint64_t size, int fd, struct error *error)
{
    struct stat status;
    if (server.buffer || fstat(fd, &status) < 0 || size > (uint64_t)status.st_size)
        return fail(error, EPROTO, "the engine's buffer is missing, too small or not its first");
    void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (buffer == MAP_FAILED)
        return fail(error, errno, "cannot map the engine's buffer: %m");
    server.buffer = buffer;
    server.buffer_size = size;
    return 0;
}

static int receive(struct error *error)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    int result = channel_receive(server.channel, &message, &fd, error);
    if (result < 0)
        return result;
    if (message->body_case == WIRE__MESSAGE__BODY_OBJECT_REQUEST)
        return start_job(message->object_request, error);
    if (message->body_case == WIRE__MESSAGE__BODY_OBJECT_BUFFER)
        return map_buffer(message->object_buffer->size, fd, error);
    return fail(error, EPROTO, "the engine sent a message that is not for a fetcher");
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    int result;
    do
        result = receive(&server.end);
    while (result == 0);
    if (result != -EAGAIN)
        stop();
}

int serve(struct event_base *base, int fd, struct error *error)
{
    server.base = base;
    server.channel = channel_new(fd, MAX_MESSAGE);
    server.readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, NULL);
    server.writable = event_new(base, fd, EV_WRITE, on_writable, NULL);
    if (!server.channel || !server.readable || !server.writable)
        return fail_no_memory(error);
    channel_set_queue_limit(server.channel, MAX_UNANSWERED);
    if (event_add(server.readable, NULL) < 0 || event_base_dispatch(base) < 0)
        return fail(error, EIO, "cannot wait for the engine's requests: %m");
    *error = server.end;
    return error->code == -EPIPE ? 0 : error->code;
}

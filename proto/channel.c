#include "proto/channel.h"

#include <endian.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "common/text.h"
#include "common/util.h"

#define FRAME_MAGIC 0x4446 /* "FD" */
#define MAX_QUEUED_FRAMES 256
#define MAX_ERRNO 4095
#define MAX_GUARDED_PART (16 * KIB)

/* Little-endian. */
struct frame_header {
    uint16_t magic;
    uint16_t version;
    uint32_t length; /* of the message that follows */
};

struct frame {
    STAILQ_ENTRY(frame) link;
    int passed_fd;
    size_t size, sent;
    uint8_t bytes[];
};

struct channel {
    int fd;
    size_t receive_limit;
    struct channel_guard guard; /* zeroed if there is none */

    STAILQ_HEAD(, frame) queue;
    size_t queued, queue_limit;

    /* The frame coming in. Nothing past it is read, so a descriptor stays with its message. */
    struct frame_header header;
    size_t header_received;
    uint8_t *body;
    size_t body_received;
    int received_fd;
};

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

struct channel *channel_new(int fd, size_t receive_limit)
{
    struct channel *channel = malloc(sizeof(*channel));
    if (!channel) {
        close(fd);
        return NULL;
    }
    *channel = (struct channel){.fd = fd,
                                .receive_limit = receive_limit,
                                .queue_limit = MAX_QUEUED_FRAMES,
                                .received_fd = -1};
    STAILQ_INIT(&channel->queue);
    return channel;
}

/* Without SO_OOBINLINE, a read would drop an out-of-band byte and close its descriptors. */
static void read_in_order(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
}

void channel_set_guard(struct channel *channel, struct channel_guard guard)
{
    channel->guard = guard;
    read_in_order(channel->fd);
}

static void close_guarded(const struct channel *channel, int *fd)
{
    if (channel->guard.close)
        channel->guard.close(fd, channel->guard.uid);
    else
        close_fd(fd);
}

static void drop_first_frame(struct channel *channel)
{
    struct frame *frame = STAILQ_FIRST(&channel->queue);
    STAILQ_REMOVE_HEAD(&channel->queue, link);
    channel->queued--;
    close_guarded(channel, &frame->passed_fd);
    free(frame);
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    while (channel_has_queued(channel))
        drop_first_frame(channel);
    close_fd(&channel->received_fd);
    close_guarded(channel, &channel->fd);
    free(channel->body);
    free(channel);
}

int channel_fd(const struct channel *channel)
{
    return channel->fd;
}

bool channel_has_queued(const struct channel *channel)
{
    return !STAILQ_EMPTY(&channel->queue);
}

size_t channel_queued(const struct channel *channel)
{
    return channel->queued;
}

void channel_set_queue_limit(struct channel *channel, size_t frames)
{
    channel->queue_limit = frames;
}

static ssize_t send_part(int fd, const struct frame *frame)
{
    struct iovec part = {(void *)(frame->bytes + frame->sent), frame->size - frame->sent};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    union fd_control control = {.space = {0}};
    if (frame->passed_fd >= 0) {
        header.msg_control = &control;
        header.msg_controllen = sizeof(control);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(&control.header), &frame->passed_fd, sizeof(int));
    }
    return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int channel_flush(struct channel *channel)
{
    struct frame *frame;
    while ((frame = STAILQ_FIRST(&channel->queue))) {
        ssize_t sent = send_part(channel->fd, frame);
        if (sent < 0 && errno == EAGAIN)
            return 0;
        if (sent < 0)
            return errno == ECONNRESET ? -EPIPE : -errno;
        close_guarded(channel, &frame->passed_fd);
        frame->sent += (size_t)sent;
        if (frame->sent == frame->size)
            drop_first_frame(channel);
    }
    return 0;
}

int channel_send(struct channel *channel, const Wire__Message *message, int passed_fd)
{
    AUTO_CLOSE int owned_fd = passed_fd;
    size_t length = wire__message__get_packed_size(message);
    if (channel->queued >= channel->queue_limit || length > UINT32_MAX)
        return -ENOBUFS;

    struct frame_header header = {htole16(FRAME_MAGIC), htole16(PROTOCOL_VERSION), htole32(length)};
    struct frame *frame = malloc(sizeof(*frame) + sizeof(header) + length);
    if (!frame)
        return -ENOMEM;
    *frame = (struct frame){.passed_fd = take_fd(&owned_fd), .size = sizeof(header) + length};
    memcpy(frame->bytes, &header, sizeof(header));
    wire__message__pack(message, frame->bytes + sizeof(header));

    STAILQ_INSERT_TAIL(&channel->queue, frame, link);
    channel->queued++;
    return channel_flush(channel);
}

int channel_send_error(struct channel *channel, const struct error *error)
{
    char text[2 * sizeof(error->text)];
    Wire__Error wire = WIRE__ERROR__INIT;
    wire.code = (uint32_t)-error->code;
    wire.text = text_escape(text, sizeof(text), error->text);
    return channel_send(channel, WIRE_MESSAGE(ERROR, error, &wire), -1);
}

void channel_refuse(int fd, const struct error *error)
{
    struct channel channel = {.fd = fd, .queue_limit = 1};
    STAILQ_INIT(&channel.queue);
    channel_send_error(&channel, error);
    if (channel_has_queued(&channel))
        drop_first_frame(&channel);
}

/* Keeps a frame's first descriptor and closes the rest: a peer must not fill our table. */
static void keep_descriptor(struct msghdr *header, int *kept_fd)
{
    if (header->msg_flags & MSG_CTRUNC && *kept_fd < 0)
        *kept_fd = CHANNEL_FD_LOST;
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + at, sizeof(fd));
        if (*kept_fd < 0)
            *kept_fd = fd;
        else
            close(fd);
    }
}

/*
 * Returns the number of bytes received, never 0, or a negative errno. Keeps at most one descriptor,
 * and none if `kept_fd` is NULL. `*flags` goes to recvmsg() and gets msg_flags back.
 */
static ssize_t receive_some(int fd, struct iovec part, int *flags, int *kept_fd,
                            struct error *error)
{
    union fd_control control;
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = kept_fd ? &control : NULL,
                            .msg_controllen = kept_fd ? CMSG_LEN(sizeof(int)) : 0};
    ssize_t count = recvmsg(fd, &header, *flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EAGAIN)
        return -EAGAIN;
    if (count <= 0)
        return fail(error, EPIPE, "the connection was closed");
    *flags = header.msg_flags;
    if (kept_fd)
        keep_descriptor(&header, kept_fd);
    return count;
}

bool channel_peek_descriptor(int fd, size_t size, int *passed_fd)
{
    uint8_t bytes[MAX_GUARDED_PART];
    int flags = MSG_PEEK;
    receive_some(fd, (struct iovec){bytes, size}, &flags, passed_fd, &(struct error){0});
    return flags & MSG_CTRUNC;
}

static ssize_t peek_guarded(int fd, struct channel_guard guard, struct iovec part, int *passed_fd,
                            bool *has_more, struct error *error)
{
    int flags = MSG_PEEK;
    part.iov_len = MIN(part.iov_len, MAX_GUARDED_PART);
    ssize_t count = receive_some(fd, part, &flags, NULL, error);
    if (count < 0 || !(flags & MSG_CTRUNC))
        return count;
    if (guard.vet(fd, (size_t)count, guard.uid, error) < 0)
        return error->code;
    *has_more = channel_peek_descriptor(fd, (size_t)count, passed_fd);
    return count;
}

/* Peeks first, so that the read does not drop the last reference to a passed descriptor. */
static ssize_t receive_guarded(struct channel *channel, struct iovec part, struct error *error)
{
    int passed_fd = -1;
    bool has_more = false;
    ssize_t count = peek_guarded(channel->fd, channel->guard, part, &passed_fd, &has_more, error);
    if (has_more)
        count = channel_check_fd(passed_fd, "the feedd daemon", error)
                    ?: fail(error, EPROTO, "several descriptors came with one message");
    if (count > 0)
        count = receive_some(channel->fd, (struct iovec){part.iov_base, (size_t)count}, &(int){0},
                             NULL, error);
    close_guarded(channel, &passed_fd);
    return count;
}

static int receive_part(struct channel *channel, void *buffer, size_t size, size_t *received,
                        struct error *error)
{
    while (*received < size) {
        struct iovec part = {(char *)buffer + *received, size - *received};
        ssize_t count = channel->guard.vet ? receive_guarded(channel, part, error)
                                           : receive_some(channel->fd, part, &(int){0},
                                                          &channel->received_fd, error);
        if (count < 0)
            return (int)count;
        *received += (size_t)count;
    }
    return 0;
}

int channel_peek(int fd, struct channel_guard guard, Wire__Message__BodyCase *body, int *passed_fd,
                 struct error *error)
{
    uint8_t start[sizeof(struct frame_header) + 1] = {0};
    *passed_fd = -1;
    read_in_order(fd);
    ssize_t count = peek_guarded(fd, guard, (struct iovec){start, sizeof(start)}, passed_fd,
                                 &(bool){false}, error);
    /* A message starts with its body's number, above three bits of type, in one byte if it fits. */
    uint8_t tag = start[sizeof(struct frame_header)];
    *body = tag < 0x80 ? tag >> 3 : WIRE__MESSAGE__BODY__NOT_SET;
    return count < 0 ? (int)count : 0;
}

static int begin_body(struct channel *channel, struct error *error)
{
    const struct frame_header *header = &channel->header;
    if (le16toh(header->magic) != FRAME_MAGIC)
        return fail(error, EPROTO, "received something that is not a feedd message");
    if (le16toh(header->version) != PROTOCOL_VERSION)
        return fail(error, EPROTO,
                    "received protocol version %u, but feedd %s speaks version %u: upgrade the "
                    "older of the daemon and the client",
                    le16toh(header->version), FEEDD_VERSION, PROTOCOL_VERSION);
    if (le32toh(header->length) > channel->receive_limit)
        return fail(error, EPROTO, "received a message of %u bytes; the limit is %zu",
                    le32toh(header->length), channel->receive_limit);
    channel->body = malloc((size_t)le32toh(header->length) + 1);
    return channel->body ? 0 : fail_no_memory(error);
}

int channel_receive(struct channel *channel, Wire__Message **message, int *passed_fd,
                    struct error *error)
{
    int result = receive_part(channel, &channel->header, sizeof(channel->header),
                              &channel->header_received, error);
    if (result == 0 && !channel->body)
        result = begin_body(channel, error);
    if (result < 0)
        return result;

    size_t length = le32toh(channel->header.length);
    result = receive_part(channel, channel->body, length, &channel->body_received, error);
    if (result < 0)
        return result;

    AUTO_FREE uint8_t *body = TAKE(channel->body);
    AUTO_CLOSE int fd = take_fd(&channel->received_fd);
    channel->header_received = channel->body_received = 0;
    errno = 0;
    *message = wire__message__unpack(NULL, length, body);
    if (!*message && errno == ENOMEM)
        return fail_no_memory(error);
    if (!*message)
        return fail(error, EPROTO, "received a message that cannot be parsed");
    *passed_fd = take_fd(&fd);
    return 0;
}

int channel_check_fd(int passed_fd, const char *receiver, struct error *error)
{
    if (passed_fd == CHANNEL_FD_LOST)
        return fail(error, EMFILE, "%s has too many open files (see ulimit -n)", receiver);
    return 0;
}

int error_from_wire(struct error *error, const Wire__Error *wire)
{
    /* EAGAIN would tell the caller to ask again, for ever. */
    bool usable = wire->code > 0 && wire->code <= MAX_ERRNO && wire->code != EAGAIN;
    return fail(error, usable ? (int)wire->code : EREMOTEIO, "%s", wire->text);
}

char *string_from_wire(ProtobufCBinaryData bytes)
{
    if (bytes.len == 0)
        return strdup("");
    return memchr(bytes.data, '\0', bytes.len) ? NULL : strndup((char *)bytes.data, bytes.len);
}

ProtobufCBinaryData string_to_wire(const char *string)
{
    return (ProtobufCBinaryData){.len = strlen(string), .data = (uint8_t *)string};
}

void *wire_copy(const ProtobufCMessage *message)
{
    AUTO_FREE uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);
    if (!packed)
        return NULL;
    size_t size = protobuf_c_message_pack(message, packed);
    return protobuf_c_message_unpack(message->descriptor, NULL, size, packed);
}

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "tests/unit/unit.h"

#include "common/util.h"
#include "proto/channel.h"

#define LIMIT (2 * MIB)

static struct channel *sender, *receiver;
static struct error error;

static void connect_channels(void)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    sender = channel_new(ends[0], LIMIT);
    receiver = channel_new(ends[1], LIMIT);
}

static void free_channels(void)
{
    channel_free(sender);
    channel_free(receiver);
}

static int send_query(uint64_t serial, int fd)
{
    Wire__Query query = WIRE__QUERY__INIT;
    query.serial = serial;
    return channel_send(sender, WIRE_MESSAGE(QUERY, query, &query), fd);
}

/* Gives the descriptor that came with it. */
static int expect_query(uint64_t serial)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    int fd;
    ck_assert_int_eq(channel_receive(receiver, &message, &fd, &error), 0);
    ck_assert_int_eq(message->body_case, WIRE__MESSAGE__BODY_QUERY);
    ck_assert_uint_eq(message->query->serial, serial);
    return fd;
}

static int try_receive(void)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    return channel_receive(receiver, &message, &fd, &error);
}

static void send_raw(const void *bytes, size_t size, int fd)
{
    char space[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        header.msg_control = space;
        header.msg_controllen = sizeof(space);
        struct cmsghdr control = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(space, &control, sizeof(control));
        memcpy(space + CMSG_LEN(0), &fd, sizeof(fd));
    }
    ck_assert_int_eq(sendmsg(channel_fd(sender), &header, 0), size);
}

static const uint8_t query_5[] = {'F', 'D', 1, 0, 4, 0, 0, 0, 0x3a, 2, 8, 5};

START_TEST(a_frame_may_come_byte_by_byte_and_keeps_one_descriptor)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
    for (size_t i = 0; i < sizeof(query_5); i++) {
        ck_assert_int_eq(try_receive(), -EAGAIN);
        send_raw(&query_5[i], 1, ends[1]);
    }
    close(ends[1]);
    int fd = expect_query(5);
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    close(fd);
    char byte;
    ck_assert_msg(read(ends[0], &byte, 1) == 0, "a copy of the pipe's other end is still open");
}

START_TEST(a_descriptor_stays_with_its_message)
{
    for (uint64_t serial = 0; serial < 6; serial++)
        ck_assert_int_eq(send_query(serial, serial % 3 == 1 ? open("/", O_PATH) : -1), 0);
    for (uint64_t serial = 0; serial < 6; serial++) {
        AUTO_CLOSE int fd = expect_query(serial);
        ck_assert_int_eq(fd >= 0, serial % 3 == 1);
    }
}

START_TEST(a_descriptor_with_no_room_leaves_the_channel_in_step)
{
    ck_assert_int_eq(send_query(1, open("/", O_PATH)), 0);
    ck_assert_int_eq(send_query(2, -1), 0);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    int fd = expect_query(1);
    setrlimit(RLIMIT_NOFILE, &usual);
    ck_assert_int_eq(channel_check_fd(fd, "the test", &error), -EMFILE);
    ck_assert_int_eq(expect_query(2), -1);
}

START_TEST(a_message_larger_than_the_socket_is_queued)
{
    AUTO_FREE char *text = calloc(1, MIB + 1);
    Wire__Error wire = WIRE__ERROR__INIT;
    wire.text = memset(text, 'x', MIB);
    ck_assert_int_eq(channel_send(sender, WIRE_MESSAGE(ERROR, error, &wire), open("/", O_PATH)), 0);
    ck_assert(channel_has_queued(sender));
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    int result;
    while ((result = channel_receive(receiver, &message, &fd, &error)) == -EAGAIN)
        ck_assert_int_eq(channel_flush(sender), 0);
    ck_assert(result == 0 && fd >= 0 && strcmp(message->error->text, text) == 0);
}

START_TEST(the_queue_is_bounded)
{
    int result = 0;
    for (int i = 0; result == 0 && i < 100000; i++)
        result = send_query(1, -1);
    ck_assert_int_eq(result, -ENOBUFS);
}

static const struct {
    uint8_t bytes[9];
    const char *complaint;
} bad_frames[] = {
    {{'G', 'E', 'T', ' '}, "not a feedd message"},
    {{'F', 'D', 2, 0}, "protocol version 2"},
    {{'F', 'D', 1, 0, 1, 0, 0x20, 0}, "the limit is 2097152"},
    {{'F', 'D', 1, 0, 0xff, 0xff, 0xff, 0xff}, "the limit"},
    {{'F', 'D', 1, 0, 1, 0, 0, 0, 0xff}, "cannot be parsed"},
};

START_TEST(a_bad_frame_is_named)
{
    send_raw(bad_frames[_i].bytes, sizeof(bad_frames[_i].bytes), -1);
    ck_assert_int_eq(try_receive(), -EPROTO);
    ck_assert_ptr_nonnull(strstr(error.text, bad_frames[_i].complaint));
}

START_TEST(last_words_come_before_the_end)
{
    ck_assert_int_eq(send_query(9, -1), 0);
    send_raw(query_5, sizeof(query_5) - 1, -1);
    channel_free(TAKE(sender));
    ck_assert_int_eq(channel_send_error(receiver, &(struct error){-EIO, "unheard"}), -EPIPE);
    expect_query(9);
    ck_assert_int_eq(try_receive(), -EPIPE);
}

START_TEST(an_error_from_a_peer_is_never_success_or_ask_again)
{
    static const uint32_t codes[] = {0, EAGAIN, UINT32_MAX};
    Wire__Error wire = WIRE__ERROR__INIT;
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        wire.code = codes[i];
        ck_assert_int_eq(error_from_wire(&error, &wire), -EREMOTEIO);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, connect_channels, free_channels);
    tcase_add_test(tests, a_frame_may_come_byte_by_byte_and_keeps_one_descriptor);
    tcase_add_test(tests, a_descriptor_stays_with_its_message);
    tcase_add_test(tests, a_descriptor_with_no_room_leaves_the_channel_in_step);
    tcase_add_test(tests, a_message_larger_than_the_socket_is_queued);
    tcase_add_test(tests, the_queue_is_bounded);
    tcase_add_loop_test(tests, a_bad_frame_is_named, 0, ARRAY_SIZE(bad_frames));
    tcase_add_test(tests, last_words_come_before_the_end);
    tcase_add_test(tests, an_error_from_a_peer_is_never_success_or_ask_again);
}

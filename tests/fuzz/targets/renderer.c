/*
 * What a PyTorch worker sends to its renderer, served by the real thread. An input is frames, then
 * BUFFER_MARK and the bytes with which each buffer starts.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/util.h"
#include "engine/renderer.h"
#include "proto/channel.h"
#include "tests/fuzz/fuzz.h"

#define BUFFER_MARK "--buffer\n"
#define ALLOWED_BYTES (1 * MIB)

/* A step may make an image of 2^30 pixels, which would take minutes and gigabytes here. */
static bool may_make_huge_image(const Wire__Render *request)
{
    for (size_t i = 0; i < request->n_steps; i++) {
        const Wire__RenderStep *step = request->steps[i];
        for (size_t n = 0; n < MIN(step->n_numbers, 4); n++) {
            if (step->numbers[n] >= 1000 && step->numbers[n] <= RAW_MAX_SIDE)
                return true;
        }
    }
    return false;
}

static int make_buffer(uint64_t size, const uint8_t *content, size_t content_size)
{
    int fd = memfd_create("buffer", MFD_ALLOW_SEALING);
    REQUIRE(fd >= 0 && write(fd, content, content_size) == (ssize_t)content_size);
    REQUIRE(ftruncate(fd, (off_t)MIN(size, ALLOWED_BYTES / 2)) == 0);
    REQUIRE(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return fd;
}

/* False once the renderer has ended the connection. */
static bool await_answer(struct channel *channel)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    struct error error;
    int fd, result;
    while ((result = channel_receive(channel, &reply, &fd, &error)) == -EAGAIN)
        poll(&(struct pollfd){.fd = channel_fd(channel), .events = POLLIN}, 1, -1);
    REQUIRE(result == 0); /* a renderer says why it ends */
    if (reply->body_case == WIRE__MESSAGE__BODY_ERROR) {
        error_from_wire(&error, reply->error);
        fuzz_refused(&error);
        return false;
    }
    REQUIRE(reply->body_case == WIRE__MESSAGE__BODY_RENDERED);
    if (*reply->rendered->refusal) {
        fail(&error, EINVAL, "%s", reply->rendered->refusal);
        fuzz_refused(&error);
    }
    return true;
}

/* Passes on each frame with the descriptor that it needs. */
static void relay(struct channel *frames, struct channel *renderer, const uint8_t *content,
                  size_t content_size)
{
    for (;;) {
        AUTO(wire_message) Wire__Message *message = NULL;
        int fd;
        if (channel_receive(frames, &message, &fd, &(struct error){0}) < 0)
            return;
        bool renders = message->body_case == WIRE__MESSAGE__BODY_RENDER;
        if (renders && may_make_huge_image(message->render))
            continue;
        if (message->body_case == WIRE__MESSAGE__BODY_MAP_BUFFER)
            fd = make_buffer(message->map_buffer->size, content, content_size);
        channel_send(renderer, message, fd);
        if (renders && !await_answer(renderer))
            return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decoder_select_kernels(simd_supported());
    const uint8_t *mark = size ? memmem(data, size, BUFFER_MARK, strlen(BUFFER_MARK)) : NULL;
    size_t frames_size = mark ? (size_t)(mark - data) : size;
    size_t content_start = mark ? frames_size + strlen(BUFFER_MARK) : size;
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(write(ends[1], data, frames_size) == (ssize_t)frames_size);
    close(ends[1]);
    AUTO(channel) struct channel *frames = channel_new(ends[0], size);

    struct cpuset cpus = {0};
    cpuset_add_affinity(&cpus, 0);
    struct renderer *renderer;
    int fd;
    REQUIRE(renderer_start((struct table_place){0}, &cpus, &renderer, &fd, &(struct error){0}) ==
            0);
    renderer_allow(renderer, ALLOWED_BYTES);
    AUTO(channel) struct channel *channel = channel_new(fd, 64 * KIB);
    relay(frames, channel, data + content_start, size - content_start);
    renderer_free(renderer);
    renderers_wait();
    return 0;
}

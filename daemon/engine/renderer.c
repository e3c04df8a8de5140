#include "engine/renderer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/log.h"
#include "base/thread.h"
#include "common/text.h"
#include "host/cgroup.h"
#include "proto/channel.h"
#include "transform/recorded.h"

#define MAX_BUFFERS 256
#define MAX_RENDER_SIZE (2 * MIB) /* enough for a table of levels in every step */

struct buffer {
    uint8_t *memory; /* NULL if it is not mapped */
    size_t size;
};

struct renderer {
    atomic_uint references; /* the owner's and the thread's */
    _Atomic uint64_t allowed_bytes;
    struct channel *channel;
    struct table_place tables;
    struct cpuset cpus;

    /* For the thread. */
    struct recorded_image *image;
    struct buffer buffers[MAX_BUFFERS];
    uint64_t mapped_bytes;
};

static struct thread_count running = THREAD_COUNT_INIT;
static struct budget large_images = BUDGET_INIT;

static void unmap_buffer(struct renderer *renderer, struct buffer *buffer)
{
    if (buffer->memory)
        munmap(buffer->memory, buffer->size);
    renderer->mapped_bytes -= buffer->size;
    *buffer = (struct buffer){0};
}

/* A file that could shrink, or that is not in memory, could crash or stall the engine. */
static bool is_safe_to_map(int fd, uint64_t size)
{
    struct stat status;
    struct statfs filesystem;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && seals & F_SEAL_SHRINK && fstatfs(fd, &filesystem) == 0 &&
           filesystem.f_type == TMPFS_MAGIC && fstat(fd, &status) == 0 &&
           (uint64_t)status.st_size >= size;
}

static int check_allowance(const struct renderer *renderer, uint64_t more, struct error *error)
{
    uint64_t allowed = renderer->allowed_bytes;
    if (more > allowed || renderer->mapped_bytes > allowed - more)
        return fail(error, EPROTO, "a renderer was given more memory than was reserved for it");
    return 0;
}

static int map_buffer(struct renderer *renderer, const Wire__MapBuffer *request, int fd,
                      struct error *error)
{
    if (request->buffer >= MAX_BUFFERS)
        return fail(error, EPROTO, "a renderer has only %d buffers", MAX_BUFFERS);
    if (request->buffer == 0)
        recorded_image_drop(renderer->image); /* which may borrow its pixels from there */
    struct buffer *buffer = &renderer->buffers[request->buffer];
    unmap_buffer(renderer, buffer);
    if (request->size == 0)
        return 0;
    if (check_allowance(renderer, request->size, error) < 0)
        return error->code;
    if (!is_safe_to_map(fd, request->size))
        return fail(error, EPROTO,
                    "a buffer must be a memfd of its full size, sealed not to shrink");
    void *memory = mmap(NULL, request->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return fail(error, errno, "cannot map a buffer: %m");
    madvise(memory, request->size, MADV_DONTDUMP);
    *buffer = (struct buffer){memory, request->size};
    renderer->mapped_bytes += request->size;
    return 0;
}

/* NULL unless all of the range is mapped. */
static uint8_t *locate(const struct renderer *renderer, uint32_t index, uint64_t offset,
                       uint64_t size)
{
    if (index >= MAX_BUFFERS)
        return NULL;
    const struct buffer *buffer = &renderer->buffers[index];
    bool fits = buffer->memory && offset <= buffer->size && size <= buffer->size - offset;
    return fits ? buffer->memory + offset : NULL;
}

static bool is_size(uint32_t width, uint32_t height)
{
    return MIN(width, height) >= 1 && MAX(width, height) <= RAW_MAX_SIDE;
}

static int take_input(struct renderer *renderer, const Wire__RenderInput *input,
                      struct error *error)
{
    recorded_image_drop(renderer->image);
    uint64_t size = input->jpeg_size ?: (uint64_t)input->width * input->height * IMAGE_CHANNELS;
    const uint8_t *bytes = locate(renderer, 0, 0, size);
    if (!bytes || (!input->jpeg_size && !is_size(input->width, input->height)))
        return fail(error, EINVAL, "the image does not lie in the first buffer");
    if (input->jpeg_size)
        return check_allowance(renderer, size, error)
                   ?: recorded_image_take_jpeg(renderer->image, bytes, size, error);
    recorded_image_take_pixels(renderer->image, bytes,
                               (struct image_size){input->width, input->height});
    return 0;
}

static int render(struct renderer *renderer, const Wire__Render *request, uint64_t *transform_ns,
                  struct error *error)
{
    const Wire__RenderOutput *output = request->output;
    if (request->n_steps > RECORDED_MAX_STEPS || output->n_gain != IMAGE_CHANNELS ||
        output->n_bias != IMAGE_CHANNELS || !is_size(output->width, output->height))
        return fail(error, EINVAL, "there are too many steps, or the output is not an image");
    struct recorded_step steps[RECORDED_MAX_STEPS];
    for (size_t i = 0; i < request->n_steps; i++) {
        const Wire__RenderStep *step = request->steps[i];
        steps[i] = (struct recorded_step){step->name, step->numbers, step->n_numbers};
    }
    struct recording recording = {
        steps, request->n_steps, {.dtype = output->dtype}, output->channels, output->channels_last};
    memcpy(recording.values.gain, output->gain, sizeof(recording.values.gain));
    memcpy(recording.values.bias, output->bias, sizeof(recording.values.bias));
    AUTO(transform) struct transform *chain = NULL;
    if (transform_from_recording(&recording, &chain, error) < 0)
        return error->code;

    size_t element = dtype_size(output->dtype);
    uint64_t size = (uint64_t)output->width * output->height * output->channels * element;
    struct render_target target = {locate(renderer, output->buffer, output->offset, size),
                                   {output->width, output->height},
                                   request->has_more_views};
    if (!target.pixels || output->offset % element != 0)
        return fail(error, EINVAL, "the output does not lie in a buffer");
    return recorded_image_render(renderer->image, chain, target, transform_ns, error);
}

/* A failed request is only refused, since the client can do the work with Pillow. */
static int answer(struct renderer *renderer, const Wire__Render *request, struct error *error)
{
    Wire__Rendered reply = WIRE__RENDERED__INIT;
    struct error refusal;
    char text[2 * sizeof(refusal.text)];
    uint64_t began = now_ns();
    if ((request->input && take_input(renderer, request->input, &refusal) < 0) ||
        (request->output && render(renderer, request, &reply.transform_ns, &refusal) < 0))
        reply.refusal = text_escape(text, sizeof(text), refusal.text);
    reply.decode_ns = now_ns() - began - reply.transform_ns;
    reply.width = recorded_image_size(renderer->image).width;
    reply.height = recorded_image_size(renderer->image).height;
    reply.channels = recorded_image_channels(renderer->image);
    int result = channel_send(renderer->channel, WIRE_MESSAGE(RENDERED, rendered, &reply), -1);
    return result < 0 ? fail(error, -result, "cannot answer: %s", strerror(-result)) : 0;
}

static int serve_request(struct renderer *renderer, struct error *error)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    AUTO_CLOSE int fd = -1;
    poll(&(struct pollfd){.fd = channel_fd(renderer->channel), .events = POLLIN}, 1, -1);
    int result = channel_receive(renderer->channel, &message, &fd, error);
    if (result < 0)
        return result == -EAGAIN ? 0 : result;
    if (message->body_case == WIRE__MESSAGE__BODY_RENDER)
        return answer(renderer, message->render, error);
    if (message->body_case == WIRE__MESSAGE__BODY_MAP_BUFFER)
        return channel_check_fd(fd, "the feedd engine", error)
                   ?: map_buffer(renderer, message->map_buffer, fd, error);
    return fail(error, EPROTO, "message %d is unknown or out of turn", message->body_case);
}

static void release(struct renderer *renderer)
{
    if (atomic_fetch_sub(&renderer->references, 1) > 1)
        return;
    channel_free(renderer->channel);
    free(renderer);
}

static void *serve(void *argument)
{
    struct renderer *renderer = argument;
    pthread_setname_np(pthread_self(), "feedd-render");
    sched_setaffinity(0, sizeof(renderer->cpus), renderer->cpus.parts);
    struct error error;
    int result = recorded_image_new(renderer->tables, &large_images, &renderer->image, &error);
    while (result == 0)
        result = serve_request(renderer, &error);
    if (result != -EPIPE) {
        log_error(&error, "a renderer");
        channel_send_error(renderer->channel, &error);
    }
    shutdown(channel_fd(renderer->channel), SHUT_RDWR);
    recorded_image_free(renderer->image);
    for (size_t i = 0; i < MAX_BUFFERS; i++)
        unmap_buffer(renderer, &renderer->buffers[i]);
    release(renderer);
    thread_count_add(&running, -1);
    return NULL;
}

static void limit_large_images(void)
{
    budget_set_limit(&large_images, cgroup_usable_memory("") / 8);
}

int renderer_start(struct table_place tables, const struct cpuset *cpus, struct renderer **started,
                   int *client_fd, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, limit_large_images);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket pair: %m");
    AUTO_CLOSE int theirs = ends[1];
    AUTO(channel) struct channel *channel = channel_new(ends[0], MAX_RENDER_SIZE);
    AUTO_FREE struct renderer *renderer = channel ? malloc(sizeof(*renderer)) : NULL;
    if (!renderer)
        return fail_no_memory(error);
    *renderer =
        (struct renderer){.references = 2, .channel = channel, .tables = tables, .cpus = *cpus};
    thread_count_add(&running, 1);
    int errnum = thread_start_masked(serve, renderer);
    if (errnum) {
        thread_count_add(&running, -1);
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    }
    channel = NULL; /* the renderer has it */
    *started = TAKE(renderer);
    *client_fd = take_fd(&theirs);
    return 0;
}

void renderer_allow(struct renderer *renderer, uint64_t bytes)
{
    renderer->allowed_bytes = bytes;
}

void renderer_free(struct renderer *renderer)
{
    if (!renderer)
        return;
    shutdown(channel_fd(renderer->channel), SHUT_RDWR);
    release(renderer);
}

void renderers_wait(void)
{
    thread_count_wait(&running);
}

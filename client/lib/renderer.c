#include "client/lib/renderer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "client/lib/boundary.h"
#include "client/lib/discover.h"
#include "client/lib/request.h"
#include "common/cpuset.h"
#include "common/util.h"

#define MAX_REPLY_SIZE (64 * KIB)
#define USUAL_WAIT_MS 50

struct renderer_client {
    unsigned process;
    struct wait_limit wait_limit;
    struct channel *session; /* to the engine's event loop */
    struct channel *thread;
    bool takes_jpeg;
};

void renderer_client_free(struct renderer_client *renderer)
{
    if (!renderer)
        return;
    /* Closing is not enough while a forked child has the socket too. */
    if (renderer->session && renderer->process == process_generation())
        shutdown(channel_fd(renderer->session), SHUT_RDWR);
    channel_free(renderer->session);
    channel_free(renderer->thread);
    free(renderer);
}

DEFINE_AUTO(renderer_client)

/* Takes `*fd` to send, and leaves the reply's descriptor there. */
static int ask(struct renderer_client *renderer, struct channel *channel,
               const Wire__Message *request, int *fd, Wire__Message__BodyCase reply_type,
               Wire__Message **reply, struct error *error)
{
    /* Any other failure is explained by the reply, or by its absence. */
    if (channel_send(channel, request, take_fd(fd)) == -ENOMEM)
        return fail_no_memory(error);
    /* Most replies come within this wait, which spares a read and the check for an interrupt. */
    if (!channel_has_queued(channel))
        poll(&(struct pollfd){.fd = channel_fd(channel), .events = POLLIN}, 1, USUAL_WAIT_MS);
    int result = wait_limit_receive(&renderer->wait_limit, channel, "its answer", reply, fd, error);
    if (result == 0 && (*reply)->body_case != reply_type)
        return fail(error, EPROTO, "the daemon answered something that was not asked");
    return result;
}

static int start(struct renderer_client *renderer, const struct renderer_options *options,
                 struct error *error)
{
    AUTO_FREE uint32_t *cpus = calloc(CPUSET_MAX, sizeof(*cpus));
    if (!cpus)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    Wire__OpenRenderer request = WIRE__OPEN_RENDERER__INIT;
    request.dataset = (char *)options->dataset;
    request.samples = options->samples;
    request.n_cpus = list_own_cpus(cpus);
    request.cpus = cpus;
    AUTO(wire_message) Wire__Message *reply = NULL;
    if (ask(renderer, renderer->session, WIRE_MESSAGE(OPEN_RENDERER, open_renderer, &request), &fd,
            WIRE__MESSAGE__BODY_STARTED, &reply, error) != 0)
        return error->code;
    if (fd < 0)
        return fail(error, EPROTO, "no socket came with Started");
    renderer->takes_jpeg = reply->started->takes_jpeg;
    renderer->thread = channel_new(take_fd(&fd), MAX_REPLY_SIZE);
    return renderer->thread ? 0 : fail_no_memory(error);
}

int renderer_open(const struct renderer_options *options, struct renderer_client **opened,
                  struct error *error)
{
    AUTO(renderer_client) struct renderer_client *renderer = malloc(sizeof(*renderer));
    if (!renderer)
        return fail_no_memory(error);
    *renderer =
        (struct renderer_client){.process = process_generation(),
                                 .wait_limit = {options->timeout_seconds, options->interrupted,
                                                options->context, awake_ns()}};
    int fd = discover_client_socket(&renderer->wait_limit, error);
    if (fd < 0)
        return fd;
    if (!(renderer->session = channel_new(fd, MAX_REPLY_SIZE)))
        return fail_no_memory(error);
    if (start(renderer, options, error) < 0)
        return error->code;
    *opened = TAKE(renderer);
    return 0;
}

bool renderer_takes_jpeg(const struct renderer_client *renderer)
{
    return renderer->takes_jpeg;
}

int renderer_reserve(struct renderer_client *renderer, uint64_t bytes, struct error *error)
{
    Wire__ReserveSpill request = WIRE__RESERVE_SPILL__INIT;
    request.bytes = bytes;
    AUTO(wire_message) Wire__Message *reply = NULL;
    AUTO_CLOSE int fd = -1;
    if (ask(renderer, renderer->session, WIRE_MESSAGE(RESERVE_SPILL, reserve_spill, &request), &fd,
            WIRE__MESSAGE__BODY_RESERVED, &reply, error) != 0)
        return error->code;
    const Wire__Error *refusal = reply->reserved->refusal;
    return refusal ? fail(error, EDOM, "%s", refusal->text) : 0;
}

int renderer_map(struct renderer_client *renderer, uint32_t index, int fd, uint64_t size,
                 struct error *error)
{
    int copy = size ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (size && copy < 0)
        return fail(error, errno, "cannot pass a buffer to the daemon: %m");
    Wire__MapBuffer request = WIRE__MAP_BUFFER__INIT;
    request.buffer = index;
    request.size = size;
    int result =
        channel_send(renderer->thread, WIRE_MESSAGE(MAP_BUFFER, map_buffer, &request), copy);
    return result < 0 ? fail(error, -result, "the feedd engine went away") : 0;
}

static Wire__RenderInput *describe_input(const struct render_input *input, Wire__RenderInput *wire)
{
    if (!input)
        return NULL;
    wire__render_input__init(wire);
    wire->jpeg_size = input->jpeg_size;
    wire->width = input->width;
    wire->height = input->height;
    return wire;
}

static Wire__RenderOutput *describe_output(const struct render_output *output,
                                           Wire__RenderOutput *wire)
{
    if (!output)
        return NULL;
    wire__render_output__init(wire);
    wire->buffer = output->buffer;
    wire->offset = output->offset;
    wire->width = output->width;
    wire->height = output->height;
    wire->channels = output->channels;
    wire->channels_last = output->channels_last;
    wire->dtype = output->dtype;
    wire->n_gain = wire->n_bias = ARRAY_SIZE(output->gain);
    wire->gain = (float *)output->gain;
    wire->bias = (float *)output->bias;
    return wire;
}

int renderer_render(struct renderer_client *renderer, const struct render *request,
                    struct rendered *rendered, struct error *error)
{
    AUTO_FREE Wire__RenderStep *steps = calloc(request->step_count + 1, sizeof(*steps));
    AUTO_FREE Wire__RenderStep **pointers = calloc(request->step_count + 1, sizeof(void *));
    if (!steps || !pointers)
        return fail_no_memory(error);
    for (size_t i = 0; i < request->step_count; i++) {
        wire__render_step__init(pointers[i] = &steps[i]);
        steps[i].name = (char *)request->steps[i].name;
        steps[i].numbers = request->steps[i].numbers;
        steps[i].n_numbers = request->steps[i].count;
    }
    Wire__RenderInput input;
    Wire__RenderOutput output;
    Wire__Render wire = WIRE__RENDER__INIT;
    wire.input = describe_input(request->input, &input);
    wire.output = describe_output(request->output, &output);
    wire.steps = pointers;
    wire.n_steps = request->step_count;
    wire.has_more_views = request->has_more_views;

    AUTO(wire_message) Wire__Message *reply = NULL;
    AUTO_CLOSE int fd = -1;
    if (ask(renderer, renderer->thread, WIRE_MESSAGE(RENDER, render, &wire), &fd,
            WIRE__MESSAGE__BODY_RENDERED, &reply, error) != 0)
        return error->code;
    const Wire__Rendered *done = reply->rendered;
    *rendered = (struct rendered){done->width, done->height, done->channels, done->decode_ns,
                                  done->transform_ns};
    return *done->refusal ? fail(error, EDOM, "%s", done->refusal) : 0;
}

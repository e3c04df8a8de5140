#include "client/lib/link.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "client/lib/boundary.h"
#include "client/lib/discover.h"
#include "client/lib/private_daemon.h"
#include "common/cpuset.h"
#include "common/util.h"

#define MAX_REPLY_SIZE GIB /* Opened lists every class */
#define LAST_WORDS_SECONDS 0.2

/* An idle daemon may exit just as we connect. */
#define MAX_OPEN_TRIES 3

/* Equal on the ranks of one job. */
static void describe_job(char *job, size_t size)
{
    const char *port = getenv("MASTER_PORT"), *id = batch_job_id();
    if (port)
        snprintf(job, size, "%s%sport %s", id, *id ? " " : "", port);
    else if (*id)
        snprintf(job, size, "%s", id);
    else
        snprintf(job, size, "parent %d", getppid());
}

static size_t list_cpus(uint32_t *cpus)
{
    struct cpuset allowed = {0};
    cpuset_add_affinity(&allowed, 0);
    cpuset_add_affinity(&allowed, getpid());
    size_t count = 0;
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (cpuset_has(&allowed, cpu))
            cpus[count++] = cpu;
    }
    return count;
}

static char *or_empty(const char *text)
{
    return (char *)(text ? text : "");
}

static int find_gpu(struct link *link, const struct feedd_options *options, struct error *error)
{
    bool needed = options->device_type == FEEDD_DEVICE_CUDA;
    if (!needed && !options->pin_memory)
        return 0;
    int result = gpu_identify(options->device_id, &link->gpu, error);
    link->has_gpu = result == 0;
    /* Scripts set pin_memory wherever they run, and with no GPU there is nothing to pin for. */
    if (result == -EINVAL && !needed && options->device_id == -1) {
        snprintf(link->reason, sizeof(link->reason), "%s", error->text);
        return 0;
    }
    return result < 0
               ? error_prefix(error, "cannot %s", needed ? "put batches on a GPU" : "pin memory")
               : 0;
}

static Wire__Gpu *describe_gpu(struct gpu_identity *gpu, Wire__Gpu *wire)
{
    wire__gpu__init(wire);
    wire->uuid = (ProtobufCBinaryData){sizeof(gpu->uuid), gpu->uuid};
    wire->pci_bus_id = gpu->pci_bus_id;
    wire->numa_node = gpu->numa_node;
    wire->total_bytes = gpu->total_bytes;
    return wire;
}

int link_send(struct link *link, const Wire__Message *message, int passed_fd, struct error *error)
{
    int result = channel_send(link->channel, message, passed_fd);
    if (result < 0 && result != -EPIPE)
        return fail(error, -result, "cannot write to the daemon: %s", strerror(-result));
    return 0;
}

static int send_open(struct link *link, const struct feedd_options *options, struct error *error)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): on Linux, NULL allocates */
    AUTO_FREE char *directory = getcwd(NULL, 0);
    AUTO_FREE uint32_t *cpus = calloc(CPUSET_MAX, sizeof(*cpus));
    if (!cpus)
        return fail_no_memory(error);
    char job[128];
    describe_job(job, sizeof(job));
    const char *const *sources = options->sources ?: (const char *const[]){options->source, NULL};
    size_t count = 0;
    while (sources[count])
        count++;
    AUTO_FREE ProtobufCBinaryData *paths = calloc(count + 1, sizeof(*paths));
    if (!paths)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++)
        paths[i] = string_to_wire(sources[i]);

    Wire__Open request = WIRE__OPEN__INIT;
    request.n_paths = count;
    request.paths = paths;
    request.working_directory = string_to_wire(or_empty(directory));
    request.source_options = or_empty(options->source_options);
    request.fields = or_empty(options->fields);
    request.transform = or_empty(options->transform);
    request.batch_size = options->batch_size;
    request.prefetch = options->prefetch;
    request.shuffle = options->shuffle;
    request.seed = options->seed;
    request.channels_last = options->channels_last;
    request.skip_damaged = options->skip_damaged;
    request.rank = options->rank;
    request.world_size = options->world_size;
    request.name = or_empty(options->name);
    request.job = job;
    request.n_cpus = list_cpus(cpus);
    request.cpus = cpus;
    Wire__Gpu gpu;
    request.gpu = link->has_gpu ? describe_gpu(&link->gpu, &gpu) : NULL;
    request.device_slots = options->device_type == FEEDD_DEVICE_CUDA;
    request.defer_normalization = options->normalize_on_device;
    request.current_cpu = (uint32_t)sched_getcpu();
    request.describe_only = link->describe_only;

    int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    return link_send(link, WIRE_MESSAGE(OPEN, open, &request), root, error);
}

/* Reports Progress, and passes over whatever a later daemon may add. */
int link_await(struct link *link, struct patience *patience, Wire__Message__BodyCase wanted,
               const char *awaited, Wire__Message **reply, int *passed_fd, struct error *error)
{
    for (;;) {
        AUTO(wire_message) Wire__Message *message = NULL;
        AUTO_CLOSE int fd = -1;
        if (patience_receive(patience, link->channel, awaited, &message, &fd, error) < 0)
            return error->code;
        if (message->body_case == WIRE__MESSAGE__BODY_PROGRESS && patience->progress)
            patience->progress(patience->context, message->progress->files);
        if (message->body_case == wanted) {
            *reply = TAKE(message);
            *passed_fd = take_fd(&fd);
            return 0;
        }
    }
}

static int open_dataset(struct link *link, const struct feedd_options *options,
                        struct patience *patience, int *spill_fd, struct error *error)
{
    channel_free(TAKE(link->channel));
    int fd = discover_client_socket(patience, error);
    if (fd < 0)
        return fd;
    if (!(link->channel = channel_new(fd, MAX_REPLY_SIZE)))
        return fail_no_memory(error);
    if (send_open(link, options, error) < 0 ||
        link_await(link, patience, WIRE__MESSAGE__BODY_OPENED, "the dataset's listing",
                   &link->opened, spill_fd, error) < 0)
        return error->code;
    const Wire__Opened *opened = link->opened->opened;
    if (!opened->layout || !opened->dataset || opened->dataset->samples == 0)
        return fail(error, EPROTO, "the daemon described no dataset");
    return 0;
}

static int attach_ring(struct link *link, uint32_t batch_size, struct patience *patience,
                       struct error *error)
{
    int ring_fd = -1;
    if (slots_new(link->opened->opened->layout, batch_size, &link->slots, &ring_fd, error) < 0)
        return error->code;
    Wire__Attach attach = WIRE__ATTACH__INIT;
    AUTO(wire_message) Wire__Message *started = NULL;
    if (link_send(link, WIRE_MESSAGE(ATTACH, attach, &attach), ring_fd, error) < 0 ||
        link_await(link, patience, WIRE__MESSAGE__BODY_STARTED, "the stream's start", &started,
                   &link->bell, error) < 0)
        return error->code;
    return link->bell >= 0 ? 0 : fail(error, EPROTO, "no bell came with Started");
}

int link_open(struct link *link, const struct feedd_options *options, struct error *error)
{
    struct patience patience = {options->timeout_seconds, options->interrupted, options->context, 0,
                                options->progress};
    link->process = process_generation();
    if (find_gpu(link, options, error) < 0)
        return error->code;
    AUTO_CLOSE int spill_fd = -1;
    int result, tries = 0;
    do
        result = open_dataset(link, options, &patience, &spill_fd, error);
    while ((result == -EPIPE || result == -ESHUTDOWN) && ++tries < MAX_OPEN_TRIES);
    if (result == 0 && !link->describe_only)
        result = attach_ring(link, options->batch_size, &patience, error);
    if (link->slots)
        link->slots->spill_fd = take_fd(&spill_fd);
    if (result == 0 && link->has_gpu)
        result = link_choose_path(link, options, &patience, error);
    return result;
}

void link_cleanup(struct link *link)
{
    /* Closing is not enough while a forked child has the socket too. */
    if (link->channel && link->process == process_generation())
        shutdown(channel_fd(link->channel), SHUT_RDWR);
    channel_free(TAKE(link->channel));
    close_fd(&link->bell);
    slots_close(TAKE(link->slots));
    wire_message_cleanup(&link->opened);
    link->opened = NULL;
}

int link_explain_loss(struct link *link, struct error *error)
{
    if (link->loss.code == 0) {
        struct patience patience = {.seconds = LAST_WORDS_SECONDS};
        AUTO(wire_message) Wire__Message *message = NULL;
        AUTO_CLOSE int fd = -1;
        int result = patience_receive(&patience, link->channel, "", &message, &fd, &link->loss);
        if (result == 0 || result == -EPIPE || result == -ETIMEDOUT)
            fail(&link->loss, EPIPE,
                 "the feedd engine died or was killed (see feedctl status): open a new loader and "
                 "load this one's state to go on");
    }
    *error = link->loss;
    return error->code;
}

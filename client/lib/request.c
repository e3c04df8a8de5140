#include "client/lib/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/private_daemon.h"
#include "common/cpuset.h"
#include "common/text.h"
#include "common/url.h"
#include "common/util.h"

#define MAX_BASELINE_SIZE (16 * MIB)

void describe_job(char *job, size_t size)
{
    const char *port = getenv("MASTER_PORT"), *id = batch_job_id();
    if (port)
        snprintf(job, size, "%s%sport %s", id, *id ? " " : "", port);
    else if (*id)
        snprintf(job, size, "%s", id);
    else
        snprintf(job, size, "parent %d", getppid());
}

/* A loader whose sampler shards is rank 0 of 1, so take the job's rank from the environment. */
static void place_in_job(Wire__Open *request, const struct feedd_options *options)
{
    if (options->job_size) {
        request->job_rank = (uint32_t)options->job_rank;
        request->job_size = (uint32_t)options->job_size;
        return;
    }
    const char *rank = getenv("RANK"), *size = getenv("WORLD_SIZE");
    bool is_told = request->world_size == 1 && rank && size;
    request->job_rank = is_told ? (uint32_t)strtoul(rank, NULL, 10) : request->rank;
    request->job_size = is_told ? (uint32_t)strtoul(size, NULL, 10) : request->world_size;
}

size_t list_own_cpus(uint32_t *cpus)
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

static Wire__Gpu *describe_gpu(struct gpu_identity *gpu, Wire__Gpu *wire)
{
    wire__gpu__init(wire);
    wire->uuid = (ProtobufCBinaryData){sizeof(gpu->uuid), gpu->uuid};
    wire->pci_bus_id = gpu->pci_bus_id;
    wire->numa_node = gpu->numa_node;
    wire->total_bytes = gpu->total_bytes;
    return wire;
}

/* Reads the baseline's text, which the engine parses. */
static int read_baseline(const char *path, char **text, struct error *error)
{
    if (!path || !*path)
        return 0;
    if (!(*text = malloc(MAX_BASELINE_SIZE + 1)))
        return fail_no_memory(error);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(*text, 1, MAX_BASELINE_SIZE, file) : 0;
    int errnum = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (errnum)
        return fail(error, EINVAL, "cannot read the baseline %s: %s", path, strerror(errnum));
    (*text)[size] = '\0';
    if (size == 0 || size == MAX_BASELINE_SIZE || strlen(*text) < size ||
        text_utf8_prefix((unsigned char *)*text, size) < size)
        return fail(error, EINVAL, "the baseline %s is empty, over 16 MiB or not UTF-8 text", path);
    return 0;
}

static Wire__Open *describe(const struct feedd_options *options, const struct strings *sources,
                            struct gpu_identity *gpu, const char *baseline)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): on Linux, NULL allocates */
    AUTO_FREE char *directory = getcwd(NULL, 0);
    AUTO_FREE uint32_t *cpus = calloc(CPUSET_MAX, sizeof(*cpus));
    if (!cpus)
        return NULL;
    char job[128];
    describe_job(job, sizeof(job));
    AUTO_FREE ProtobufCBinaryData *paths = calloc(sources->count + 1, sizeof(*paths));
    if (!paths)
        return NULL;

    Wire__Open request = WIRE__OPEN__INIT;
    for (size_t i = 0; i < sources->count; i++) {
        paths[i] = string_to_wire(sources->items[i]);
        request.has_fetcher |= is_url(sources->items[i]);
    }
    request.n_paths = sources->count;
    request.paths = paths;
    request.working_directory = string_to_wire(or_empty(directory));
    request.source_options = or_empty(options->source_options);
    request.fields = or_empty(options->fields);
    request.transform = or_empty(options->transform);
    request.batch_transform = or_empty(options->batch_transform);
    request.repeats = options->repeats;
    request.epoch_size = options->epoch_size;
    request.order_version = options->order_version;
    request.batch_size = options->batch_size;
    request.prefetch = options->prefetch ?: USUAL_PREFETCH;
    /* A GPU's memory is scarce, and a sampler should not be asked far ahead. */
    request.may_raise_prefetch = options->prefetch == 0 && !gpu && !options->own_indices;
    request.shuffle = options->shuffle;
    request.own_indices = options->own_indices;
    request.shuffle_block = options->shuffle_block;
    request.cache = options->cache;
    request.no_staging = !options->staging;
    request.seed = options->seed;
    request.channels_last = options->channels_last;
    request.ragged = options->ragged;
    request.skip_damaged = options->skip_damaged;
    request.rank = options->rank;
    request.world_size = options->world_size;
    request.name = or_empty(options->name);
    request.job = job;
    request.baseline = or_empty(baseline);
    place_in_job(&request, options);
    request.n_cpus = list_own_cpus(cpus);
    request.cpus = cpus;
    Wire__Gpu wire_gpu;
    request.gpu = gpu ? describe_gpu(gpu, &wire_gpu) : NULL;
    request.device_slots = options->device_type == FEEDD_DEVICE_CUDA;
    request.gds = request.device_slots && options->handoff == FEEDD_HANDOFF_GDS;
    request.defer_normalization = options->normalize_on_device;
    request.current_cpu = (uint32_t)sched_getcpu();
    /* The clock that file times come from. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    request.first_opened_ns = nanoseconds_of(now);
    return wire_copy(&request.base);
}

int request_new(const struct feedd_options *options, const struct strings *sources,
                struct gpu_identity *gpu, Wire__Open **created, struct error *error)
{
    AUTO_FREE char *baseline = NULL;
    if (read_baseline(options->baseline ?: getenv("FEEDD_BASELINE"), &baseline, error) < 0)
        return error->code;
    return (*created = describe(options, sources, gpu, baseline)) ? 0 : fail_no_memory(error);
}

/* Whether another engine will give the batches that the first would have given. */

#define SAME_ARRAY(one, other, member)           \
    ((one)->n_##member == (other)->n_##member && \
     ((one)->n_##member == 0 ||                  \
      memcmp((one)->member, (other)->member, (one)->n_##member * sizeof(*(one)->member)) == 0))

static int check_dataset(const Wire__Dataset *first, const Wire__Dataset *again,
                         struct error *error)
{
    if (first->samples != again->samples)
        return fail(error, EIO, "it had %" PRIu64 " samples, and now has %" PRIu64, first->samples,
                    again->samples);
    if (first->names_hash != again->names_hash)
        return fail(error, EIO, "its files or classes have other names");
    if (first->sizes_hash != again->sizes_hash)
        return fail(error, EIO, "its files have other sizes");
    if (first->times_hash != again->times_hash)
        return fail(error, EIO, "some of its files have been written to");
    return 0;
}

static bool same_normalization(const Wire__Normalization *one, const Wire__Normalization *other)
{
    if (!one || !other)
        return one == other;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what must be equal */
    return one->dtype == other->dtype && SAME_ARRAY(one, other, gain) &&
           SAME_ARRAY(one, other, bias);
}

/* Ignores the field's offset in a slot, and a ragged field's share of the pool. */
static bool same_field(const Wire__Field *one, const Wire__Field *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->type, other->type) == 0 &&
           one->dtype == other->dtype && one->ragged == other->ragged &&
           !one->count_offset == !other->count_offset &&
           (one->ragged || (SAME_ARRAY(one, other, shape) && SAME_ARRAY(one, other, strides))) &&
           same_normalization(one->deferred, other->deferred);
}

int check_sameness(const Wire__Opened *first, const Wire__Opened *again, struct error *error)
{
    if (first->dataset->order_version != again->dataset->order_version)
        return fail(error, EPROTO, "the daemon now has order version %u, not %u",
                    again->dataset->order_version, first->dataset->order_version);
    if (check_dataset(first->dataset, again->dataset, error) < 0)
        return error_prefix(error, "the dataset has changed since the loader was opened");
    bool same = first->layout->n_fields == again->layout->n_fields;
    for (size_t i = 0; same && i < first->layout->n_fields; i++)
        same = same_field(first->layout->fields[i], again->layout->fields[i]);
    return same ? 0
                : fail(error, EPROTO, "the daemon would now give other fields, types or shapes");
}

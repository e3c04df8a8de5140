/* Opening and closing a loader, and what it knows of its dataset. */
#include "client/lib/loader.h"

#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/request.h"
#include "common/util.h"

#define MAX_REPEATS 65536
#define MAX_SHUFFLE_BLOCK (1 << 24)

static const struct feedd_options defaults = {
    .size = sizeof(defaults),
    .world_size = 1,
    .prefetch = USUAL_PREFETCH,
    .max_errors = 100,
    .device_type = FEEDD_DEVICE_CPU,
    .device_id = -1,
    .timeout_seconds = 300,
    .repeats = 1,
    .shuffle_block = 1,
    .staging = true,
};

void feedd_options_init(struct feedd_options *options, size_t size)
{
    memset(options, 0, size);
    memcpy(options, &defaults, MIN(size, sizeof(defaults)));
    options->size = size;
}

/* The engine checks the remaining options. */
static int check_options(const struct feedd_options *options, struct error *error)
{
    if (!options->source == !options->sources)
        return fail(error, EINVAL,
                    options->source ? "set source or sources, not both" : "the source is not set");
    if (options->rank >= options->world_size)
        return fail(error, EINVAL, "rank %u is not below world_size %u", options->rank,
                    options->world_size);
    if (options->last_step > FEEDD_LAST_PAD)
        return fail(error, EINVAL, "last_step must be one of the FEEDD_LAST_ values");
    if (options->device_type != FEEDD_DEVICE_CPU && options->device_type != FEEDD_DEVICE_CUDA)
        return fail(error, EINVAL, "device_type must be one of the FEEDD_DEVICE_ values");
    if (options->handoff > FEEDD_HANDOFF_GDS)
        return fail(error, EINVAL, "handoff must be one of the FEEDD_HANDOFF_ values");
    if (options->shuffle && options->own_indices)
        return fail(error, EINVAL, "a sampler sets the order itself: leave shuffle off");
    if (options->shuffle_block < 1 || options->shuffle_block > MAX_SHUFFLE_BLOCK)
        return fail(error, EINVAL, "shuffle_block must be from 1 to %d, not %u", MAX_SHUFFLE_BLOCK,
                    options->shuffle_block);
    if (options->shuffle_block > 1 && !options->shuffle)
        return fail(error, EINVAL, "shuffle_block is for a shuffled order: turn shuffle on");
    if (options->cache > FEEDD_CACHE_DECODED)
        return fail(error, EINVAL, "cache must be one of the FEEDD_CACHE_ values");
    if (!(options->repeats >= 1 && options->repeats <= MAX_REPEATS))
        return fail(error, EINVAL, "repeats must be from 1 to %d, not %g", MAX_REPEATS,
                    options->repeats);
    if (options->epoch_size > FEEDD_ENDLESS)
        return fail(error, EINVAL, "epoch_size must be at most 2^50");
    if ((options->repeats > 1 || options->epoch_size) && options->own_indices)
        return fail(error, EINVAL,
                    "a sampler sets the order itself: leave repeats and epoch_size out");
    if (!(options->timeout_seconds >= 0))
        return fail(error, EINVAL, "timeout must be a number of seconds, or 0 for none");
    return 0;
}

int loader_copy_classes(struct feedd_loader *loader, struct error *error)
{
    const Wire__Dataset *dataset = dataset_of(loader);
    for (size_t i = 0; i < dataset->n_classes; i++) {
        if (strings_add(&loader->classes, string_from_wire(dataset->classes[i])) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

/* Keeps the first engine's choice, so that every later one lays out the same ring. */
static unsigned settle_prefetch(const struct link *link)
{
    if (link->request->may_raise_prefetch)
        link->request->prefetch = link->opened->opened->layout->slots - RING_HELD_SLOTS;
    link->request->may_raise_prefetch = false;
    return link->request->prefetch;
}

static int start(struct feedd_loader *loader, const struct feedd_options *options,
                 struct error *error)
{
    if (check_options(options, error) < 0 || recovery_open(&loader->recovery, options, error) < 0)
        return error->code;
    const Wire__Dataset *dataset = dataset_of(loader);
    if (options->own_indices && dataset->n_part_ends)
        return fail(error, EINVAL, "a sampler would override the mix's weights: leave one out");
    if (loader_copy_classes(loader, error) < 0)
        return error->code;
    loader->plan = (struct plan){
        .sharing = {options->batch_size, options->rank, options->world_size, options->last_step,
                    .take_turns = options->repeats > 1},
        .samples = dataset->samples,
        .epoch_size = options->epoch_size ?: dataset->samples,
        .own_indices = options->own_indices,
    };
    loader->prefetch = (struct prefetch){
        .link = &loader->link,
        .recovery = &loader->recovery,
        .plan = &loader->plan,
        .depth = settle_prefetch(&loader->link),
        .timeout_seconds = options->timeout_seconds,
        .stopwatch.link = &loader->link,
    };
    loader->prefetch.has_small_batches =
        options->prefetch == 0 && loader->prefetch.depth > USUAL_PREFETCH;
    loader->seed = options->seed;
    loader->repeats = options->repeats;
    loader->order = options->own_indices ? FEEDD_ORDER_OWN_INDICES
                    : options->shuffle   ? FEEDD_ORDER_SHUFFLED
                                         : FEEDD_ORDER_SEQUENTIAL;
    loader->max_errors = options->max_errors;
    prefetch_top_up(&loader->prefetch);
    return 0;
}

int feedd_loader_open(const struct feedd_options *given, struct feedd_loader **opened)
{
    struct error error;
    struct feedd_options options = defaults;
    if (sized_read(&options, sizeof(options), given, &error) < 0)
        return publish(&error);
    struct feedd_loader *loader = malloc(sizeof(*loader));
    if (!loader) {
        fail_no_memory(&error);
        return publish(&error);
    }
    *loader = (struct feedd_loader){.link = LINK_INIT, .recovery.link = &loader->link};
    if (start(loader, &options, &error) < 0) {
        feedd_loader_close(loader);
        return publish(&error);
    }
    *opened = loader;
    return 0;
}

void feedd_loader_close(struct feedd_loader *loader)
{
    if (!loader)
        return;
    feedd_batch_release(loader->prefetch.front);
    link_drop(&loader->link, loader->prefetch.consumer_stream);
    link_cleanup(&loader->link);
    plan_cleanup(&loader->plan);
    strings_cleanup(&loader->classes);
    while (loader->replaced) {
        AUTO_FREE struct description *replaced = loader->replaced;
        loader->replaced = replaced->next;
        wire_message_cleanup(&replaced->opened);
        strings_cleanup(&replaced->classes);
    }
    free(loader);
}

int loader_check_process(const struct feedd_loader *loader)
{
    if (loader->link.process == process_generation())
        return 0;
    struct error error;
    fail(&error, ECHILD, "this loader belongs to the process that opened it: open one after fork");
    return publish(&error);
}

int feedd_loader_fd(struct feedd_loader *loader)
{
    struct error error;
    int fd = poller_open(&loader->link.poller, loader->link.doorbell, &error);
    return fd < 0 ? publish(&error) : fd;
}

void feedd_loader_set_stream(struct feedd_loader *loader, void *stream)
{
    loader->prefetch.consumer_stream = stream;
}

uint64_t feedd_loader_dataset_size(const struct feedd_loader *loader)
{
    return loader->plan.samples;
}

uint64_t feedd_loader_part_end(const struct feedd_loader *loader, size_t part)
{
    const Wire__Dataset *dataset = dataset_of(loader);
    return part < dataset->n_part_ends ? dataset->part_ends[part] : part ? 0 : dataset->samples;
}

uint64_t feedd_loader_length(const struct feedd_loader *loader, uint64_t indices)
{
    const struct sharing *sharing = &loader->plan.sharing;
    if (loader->plan.own_indices)
        return steps_in(indices, sharing->batch_size, sharing->last_step);
    return steps_in(loader->plan.epoch_size, (uint64_t)sharing->batch_size * sharing->world_size,
                    sharing->last_step);
}

const char *feedd_loader_class_name(const struct feedd_loader *loader, size_t label)
{
    return label < loader->classes.count ? loader->classes.items[label] : NULL;
}

/* A ring's own layout goes with the ring, but this one's strings last until close. */
static const Wire__Layout *first_layout(const struct feedd_loader *loader)
{
    return loader->link.opened->opened->layout;
}

const char *feedd_loader_field_name(const struct feedd_loader *loader, size_t field)
{
    const Wire__Layout *layout = first_layout(loader);
    return field < layout->n_fields ? layout->fields[field]->name : NULL;
}

const char *feedd_loader_field_type(const struct feedd_loader *loader, size_t field)
{
    const Wire__Layout *layout = first_layout(loader);
    return field < layout->n_fields ? layout->fields[field]->type : NULL;
}

const char *feedd_loader_warning(const struct feedd_loader *loader, size_t index)
{
    const Wire__Opened *opened = loader->link.opened->opened;
    return index < opened->n_warnings ? opened->warnings[index] : NULL;
}

int feedd_loader_normalization(const struct feedd_loader *loader, size_t field,
                               struct feedd_normalization *normalization)
{
    const Wire__Layout *layout = first_layout(loader);
    const Wire__Normalization *deferred =
        field < layout->n_fields ? layout->fields[field]->deferred : NULL;
    if (!deferred)
        return 0;
    struct feedd_tensor result = batch_tensor_of(deferred->dtype, NULL);
    struct feedd_normalization ours = {.code = result.dtype.code, .bits = result.dtype.bits};
    memcpy(ours.gain, deferred->gain, sizeof(ours.gain));
    memcpy(ours.bias, deferred->bias, sizeof(ours.bias));
    struct error error;
    return sized_write(normalization, &ours, sizeof(ours), &error) < 0 ? publish(&error) : 1;
}

int feedd_loader_stats(const struct feedd_loader *loader, struct feedd_stats *stats)
{
    const struct link *link = &loader->link;
    const struct slots *slots = link->slots;
    const Wire__Layout *layout = slots ? slots->layout : NULL;
    struct trainer_report report;
    const Wire__Trainer *trainer = tally_report(&loader->prefetch.stopwatch.tally, &report);
    const struct feedd_stats ours = {
        .batches = loader->cursor.batches,
        .samples = loader->cursor.samples,
        .skipped = loader->cursor.skipped,
        .copied_batches = loader->prefetch.copied,
        .ring_bytes = slots ? slots->size : 0,
        .ready_batches = prefetch_count_ready(&loader->prefetch),
        .held_batches = slots ? (uint32_t)__builtin_popcountll(slots->held) : 0,
        .wait_seconds = trainer->wait_seconds,
        .gpu_busy_wait_seconds = trainer->gpu_busy_wait_seconds,
        .client_seconds = trainer->client_seconds,
        .step_seconds = trainer->step_seconds,
        .stall_ratio = trainer_stall_ratio(trainer),
        .wait_p50_seconds = trainer_wait_quantile(trainer, 0.5),
        .wait_p99_seconds = trainer_wait_quantile(trainer, 0.99),
        .longest_wait_seconds = trainer->longest_wait_seconds,
        .epoch_gap_seconds = trainer->epoch_gap_seconds,
        .mean_ready_batches = trainer_mean_depth(trainer),
        .cached_read_seconds = (double)link_counter(link, RING_CACHED_READ_NS) / NS_PER_S,
        .collate_seconds = (double)link_counter(link, RING_COLLATE_NS) / NS_PER_S,
        .samples_prepared = link_counter(link, RING_SAMPLES),
        .bytes_read = link_counter(link, RING_BYTES_READ),
        .read_seconds = (double)link_counter(link, RING_READ_NS) / NS_PER_S,
        .decode_seconds = (double)link_counter(link, RING_DECODE_NS) / NS_PER_S,
        .transform_seconds = (double)link_counter(link, RING_TRANSFORM_NS) / NS_PER_S,
        .bytes_copied = link_counter(link, RING_BYTES_COPIED),
        .copy_seconds = (double)link_counter(link, RING_COPY_NS) / NS_PER_S,
        .handoff = link->path,
        .handoff_reason = link->reason,
        .pinned_bytes = slots && slots->handoff ? layout->slots * layout->slot_size : 0,
        .device_bytes = slots ? layout->device_bytes : 0,
        .recoveries = loader->recovery.recoveries,
        .recovery_seconds = (double)loader->recovery.spent_ns / NS_PER_S,
        .padding_share = dataset_of(loader)->padding_share,
        .truncated_share = dataset_of(loader)->truncated_share,
        .reads = link_counter(link, RING_READS),
        .bytes_read_staged = link_counter(link, RING_BYTES_READ_STAGED),
        .cache_hits = link_counter(link, RING_CACHE_HITS),
        .gds = gds_mode_name(link->gds_mode),
        .gds_reason = link->gds_reason,
        .bytes_read_gds = link_counter(link, RING_BYTES_READ_GDS),
    };
    struct error error;
    return sized_write(stats, &ours, sizeof(ours), &error) < 0 ? publish(&error) : 0;
}

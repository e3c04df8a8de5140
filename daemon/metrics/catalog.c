#include "metrics/catalog.h"

#include "proto/jobs.h"
#include "proto/tally.h"

static double read_double(const void *at)
{
    return *(const double *)at;
}

static double read_uint64(const void *at)
{
    return (double)*(const uint64_t *)at;
}

static double read_uint32(const void *at)
{
    return *(const uint32_t *)at;
}

static double read_bool(const void *at)
{
    return *(const protobuf_c_boolean *)at != 0;
}

static double read_one(const void *at)
{
    return 1;
}

static double read_stall_ratio(const void *trainer)
{
    return trainer_stall_ratio(trainer);
}

static double read_slowest_rank(const void *job)
{
    return ((const struct job_skew *)job)->slowest->job_rank;
}

#define READER(value)          \
    _Generic(value,            \
        double: read_double,   \
        uint64_t: read_uint64, \
        uint32_t: read_uint32, \
        protobuf_c_boolean: read_bool)
#define MEMBER(kind, type, member) \
    kind, READER(((type *)0)->member), .offset = offsetof(type, member)
#define COMPUTED(kind, reader) kind, .read = reader

#define STATUS(member) MEMBER(OF_STATUS, Wire__Status, member)
#define BUDGET(member) MEMBER(OF_BUDGET, Wire__Budget, member)
#define NODE(member) MEMBER(OF_NODE, Wire__Node, member)
#define CPU(member) MEMBER(OF_CPU, Wire__Cpu, member)
#define PRESSURE(member) MEMBER(OF_PRESSURE, Wire__Pressure, member)
#define DISK(member) MEMBER(OF_DISK, Wire__Disk, member)
#define GPU(member) MEMBER(OF_GPU, Wire__GpuUse, member)
#define ENGINE(member) MEMBER(OF_ENGINE, Wire__EngineStatus, member)
#define USAGE(member) MEMBER(OF_USAGE, Wire__EngineUsage, member)
#define STREAM(member) MEMBER(OF_STREAM, Wire__StreamStatus, member)
#define TRAINER(member) MEMBER(OF_TRAINER, Wire__Trainer, member)
#define RECORDING(member) MEMBER(OF_RECORDING, Wire__Recording, member)
#define REMOTE(member) MEMBER(OF_REMOTE, Wire__Remote, member)
#define TRAFFIC(member) MEMBER(OF_TRAFFIC, Wire__Traffic, member)
#define JOB(member) MEMBER(OF_JOB, struct job_skew, member)

const struct metric metrics_catalog[] = {
    /* The daemon */
    {"feedd_build_info", "Always 1.", COMPUTED(OF_STATUS_INFO, read_one)},
    {"feedd_uptime_seconds", "Time since the daemon started.", STATUS(uptime_seconds)},
    {"feedd_engine_failures_total", "Engines that died or froze.", STATUS(engine_failures)},
    {"feedd_budget_used", "Of each budget: bytes of memory, or a number.", BUDGET(used)},
    {"feedd_budget_limit", "Of each budget, as in feedd.conf.", BUDGET(limit)},
    {"feedd_omitted_streams", "Streams that have no metrics, as their user has too many.",
     COMPUTED(OF_OMITTED, read_uint64)},

    /* The node */
    {"feedd_node_alert", "1 for each alert of the node, while it lasts.",
     COMPUTED(OF_NODE_ALERT, read_one)},
    {"feedd_node_cpu_seconds_total", "Each CPU's time, other than idle.", CPU(busy_seconds), "mode",
     "busy"},
    {NULL, NULL, CPU(iowait_seconds), "mode", "iowait"},
    {NULL, NULL, CPU(steal_seconds), "mode", "steal"},
    {"feedd_node_runnable_threads", "Threads that are running or waiting for a CPU.",
     NODE(runnable)},
    {"feedd_node_pressure_seconds_total", "Time in which some thread was held up.",
     PRESSURE(cpu_seconds), "resource", "cpu"},
    {NULL, NULL, PRESSURE(memory_seconds), "resource", "memory"},
    {NULL, NULL, PRESSURE(io_seconds), "resource", "io"},
    {"feedd_node_memory_bytes", "RAM.", NODE(memory_bytes)},
    {"feedd_node_memory_available_bytes", "RAM that is free, or could be freed.",
     NODE(available_bytes)},
    {"feedd_node_swap_used_bytes", "Swap in use.", NODE(swap_used_bytes)},
    {"feedd_node_swapped_bytes_total", "Memory moved from and to swap.", NODE(swapped_in_bytes),
     "direction", "in"},
    {NULL, NULL, NODE(swapped_out_bytes), "direction", "out"},
    {"feedd_node_major_faults_total", "Page faults that waited for a disk.", NODE(major_faults)},
    {"feedd_node_refaulted_bytes_total", "Read again soon after the page cache let it go.",
     NODE(refaulted_bytes)},
    {"feedd_node_disk_reads_total", "Reads of each whole disk.", DISK(reads)},
    {"feedd_node_disk_read_bytes_total", "Their size.", DISK(bytes_read)},
    {"feedd_node_disk_read_seconds_total", "Their latencies, summed.", DISK(read_seconds)},
    {"feedd_node_disk_busy_seconds_total", "Time in which the disk had any request.",
     DISK(busy_seconds)},
    {"feedd_node_gpu_idle_ratio", "The share of the last moments in which no kernel ran.",
     GPU(idle_share)},

    /* Engines */
    {"feedd_engine_info", "Always 1.", COMPUTED(OF_ENGINE_INFO, read_one)},
    {"feedd_engine_answering", "0 if it did not answer in time. Its streams are then missing.",
     ENGINE(answering)},
    {"feedd_engine_workers", "Decoding threads.", ENGINE(workers)},
    {"feedd_engine_cpu_seconds_total", "CPU time.", USAGE(cpu_seconds)},
    {"feedd_engine_usable_cpus", "CPUs on which it may run.", USAGE(usable_cpus)},
    {"feedd_engine_quota_cpus", "Its cgroup's CPU quota, rounded up; 0 for none.",
     USAGE(cpu_quota)},
    {"feedd_engine_throttled_seconds_total", "Time for which that quota held the cgroup back.",
     USAGE(throttled_seconds)},
    {"feedd_engine_resident_bytes", "Resident memory.", USAGE(resident_bytes)},
    {"feedd_engine_peak_resident_bytes", "The most that it has had.", USAGE(peak_resident_bytes)},
    {"feedd_engine_major_faults_total", "Page faults that waited for a disk.", USAGE(major_faults)},
    {"feedd_engine_disk_read_bytes_total", "Reads that missed the page cache.",
     USAGE(disk_bytes_read)},
    {"feedd_engine_cgroup_bytes", "Its cgroup's memory, with the page cache.", USAGE(cgroup_bytes)},
    {"feedd_engine_usable_bytes", "RAM, or its cgroup's limit.", USAGE(usable_bytes)},
    {"feedd_engine_available_bytes", "What of that is free, or could be freed.",
     USAGE(available_bytes)},

    /* Streams */
    {"feedd_stream_info", "Always 1.", COMPUTED(OF_STREAM_INFO, read_one)},
    {"feedd_stream_alert", "1 for each alert of the stream, while it lasts.",
     COMPUTED(OF_STREAM_ALERT, read_one)},
    {"feedd_stream_opening", "1 until it runs.", STREAM(opening)},
    {"feedd_stream_samples_total", "Samples made.", STREAM(samples)},
    {"feedd_stream_skipped_samples_total", "Damaged samples that were replaced.", STREAM(skipped)},
    {"feedd_stream_slow_samples_total", "Samples that cost 8 times the usual, and over 10 ms.",
     STREAM(slow_samples)},
    {"feedd_stream_cache_hits_total", "Samples found in a cache in memory.", STREAM(cache_hits)},
    {"feedd_stream_stage_seconds_total", "Time in each stage, summed over threads.",
     STREAM(cached_read_seconds), "stage", "cached_read"},
    {NULL, NULL, STREAM(decode_seconds), "stage", "decode"},
    {NULL, NULL, STREAM(transform_seconds), "stage", "transform"},
    {NULL, NULL, STREAM(collate_seconds), "stage", "collate"},
    {NULL, NULL, STREAM(copy_seconds), "stage", "copy"},
    {"feedd_stream_reads_total", "Reads, from the page cache or from storage.", STREAM(reads)},
    {"feedd_stream_read_bytes_total", "Their size.", STREAM(bytes_read)},
    {"feedd_stream_read_seconds_total", "The time that samples waited for them. Reads overlap.",
     STREAM(read_seconds)},
    {"feedd_stream_staged_read_bytes_total", "Read from staged copies.", STREAM(bytes_read_staged)},
    {"feedd_stream_gds_read_bytes_total", "Read by cuFile.", STREAM(bytes_read_gds)},
    {"feedd_stream_storage_reads_total", "The reads that were left to reading threads.",
     STREAM(storage_reads)},
    {"feedd_stream_storage_read_bytes_total", "Their size.", STREAM(storage_bytes)},
    {"feedd_stream_storage_read_seconds_total", "Their latencies, summed.",
     STREAM(storage_seconds)},
    {"feedd_stream_copied_bytes_total", "Copied to the GPU by the engine.", STREAM(bytes_copied)},
    {"feedd_stream_slots", "Slots of the ring, other than free ones.", STREAM(slots_filling),
     "state", "filling"},
    {NULL, NULL, STREAM(slots_ready), "state", "ready"},
    {NULL, NULL, STREAM(slots_held), "state", "held"},
    {"feedd_stream_ring_bytes", "Host memory for batches.", STREAM(ring_bytes)},
    {"feedd_stream_pinned_bytes", "The part that is pinned.", STREAM(pinned_bytes)},
    {"feedd_stream_device_bytes", "GPU memory for batches.", STREAM(device_bytes)},
    {"feedd_stream_no_progress_seconds", "Time since a sample was finished, while some are owed.",
     STREAM(no_progress_seconds)},

    /* Trainers */
    {"feedd_trainer_steps_total", "Batches taken.", TRAINER(steps)},
    {"feedd_trainer_samples_total", "Samples taken.", TRAINER(samples)},
    {"feedd_trainer_epoch", "The epoch of the last batch.", TRAINER(epoch)},
    {"feedd_trainer_seconds_total", "Its time: waiting for a batch, taking it, and its own step.",
     TRAINER(wait_seconds), "phase", "wait"},
    {NULL, NULL, TRAINER(client_seconds), "phase", "client"},
    {NULL, NULL, TRAINER(step_seconds), "phase", "step"},
    {"feedd_trainer_gpu_busy_wait_seconds_total",
     "The waiting in which its GPU had work: no stall.", TRAINER(gpu_busy_wait_seconds)},
    {"feedd_trainer_stall_ratio", "The share of its time lost to input, since the stream opened.",
     COMPUTED(OF_TRAINER, read_stall_ratio)},
    {"feedd_trainer_longest_wait_seconds", "Its longest wait, since the stream opened.",
     TRAINER(longest_wait_seconds)},
    {"feedd_trainer_epoch_gaps_total", "Passes begun, after the first.", TRAINER(epoch_gaps)},
    {"feedd_trainer_epoch_gap_seconds_total", "The waits for their first batches.",
     TRAINER(epoch_gap_seconds)},
    {"feedd_trainer_longest_epoch_gap_seconds", "The longest of those.",
     TRAINER(longest_epoch_gap_seconds)},

    /* Loaders that PyTorch runs */
    {"feedd_recording_workers", "The loader's num_workers.", RECORDING(num_workers)},
    {"feedd_recording_images_total",
     "Images that the daemon made into tensors, or whose pixels Python needed.",
     RECORDING(recorded_images), "outcome", "recorded"},
    {NULL, NULL, RECORDING(real_images), "outcome", "real"},
    {"feedd_recording_unserved_samples_total", "Samples for which the daemon could not be used.",
     RECORDING(samples_without_daemon)},

    /* Streams that read object stores */
    {"feedd_fetch_requests_total", "HTTP requests, with listings and retries.", TRAFFIC(requests)},
    {"feedd_fetch_bytes_total", "Their bodies, with those that were thrown away.", TRAFFIC(bytes)},
    {"feedd_fetch_seconds_total", "Their latencies, summed.", TRAFFIC(seconds)},
    {"feedd_fetch_first_byte_seconds_total", "The part of that before each first byte.",
     TRAFFIC(first_byte_seconds)},
    {"feedd_fetch_retries_total", "Requests that were sent again.", TRAFFIC(retries)},
    {"feedd_fetch_throttled_total", "The retries that the store asked for, with 429 or 503.",
     TRAFFIC(throttled)},
    {"feedd_fetch_backoff_seconds_total", "The pauses before retries, summed.",
     TRAFFIC(backoff_seconds)},
    {"feedd_fetch_races_total", "Second requests for one that was slow.", TRAFFIC(races)},
    {"feedd_fetch_requests_in_flight", "Requests that await their reply.", REMOTE(in_flight)},
    {"feedd_fetch_unkept_bytes_total", "Of samples, which the disk cache did not take.",
     REMOTE(unkept_bytes)},

    /* Jobs, counting only their ranks on this node */
    {"feedd_job_ranks", "Ranks of the loader on this node, if there are several.", JOB(ranks)},
    {"feedd_job_skew_seconds",
     "How much more the slowest of them loses to input each step than the fastest.",
     JOB(skew_seconds)},
    {"feedd_job_slowest_rank", "That rank.", COMPUTED(OF_JOB, read_slowest_rank)},
    {0},
};

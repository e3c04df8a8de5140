/* feedctl status, as JSON and as text. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/feedctl/feedctl.h"
#include "common/util.h"
#include "proto/jobs.h"
#include "proto/monitor.h"

/* Protobuf messages as JSON, under their fields' own names. */

static json_t *wire_json(const void *message);

/* Of the types that feedd.proto uses. NOLINTNEXTLINE(misc-no-recursion): as deep as messages are */
static json_t *value_json(ProtobufCType type, const void *values, size_t index)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(((const protobuf_c_boolean *)values)[index]);
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(((const uint32_t *)values)[index]);
    case PROTOBUF_C_TYPE_UINT64:
        return json_integer((json_int_t)MIN(((const uint64_t *)values)[index], INT64_MAX));
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_real(((const double *)values)[index]) ?: json_null();
    case PROTOBUF_C_TYPE_STRING:
        return json_string(((char *const *)values)[index]);
    case PROTOBUF_C_TYPE_MESSAGE:
        return wire_json(((void *const *)values)[index]);
    default:
        return NULL;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_t *list_json(ProtobufCType type, const void *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, value_json(type, values, i));
    return list;
}

/*
 * JSON's null for NULL, and for a number that is not finite. Bytes are left out.
 * NOLINTNEXTLINE(misc-no-recursion)
 */
static json_t *wire_json(const void *message)
{
    if (!message)
        return json_null();
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    json_t *object = json_object();
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        const void *member = (const char *)message + field->offset;
        const void *count = (const char *)message + field->quantifier_offset;
        json_object_set_new(
            object, field->name,
            field->label == PROTOBUF_C_LABEL_REPEATED
                ? list_json(field->type, *(void *const *)member, *(const size_t *)count)
                : value_json(field->type, member, 0));
    }
    return object;
}

/* An array of the `count` messages that `messages` points to. */
static json_t *wire_json_list(const void *messages, size_t count)
{
    return list_json(PROTOBUF_C_TYPE_MESSAGE, messages, count);
}

/* The daemon's status as JSON: its message, and the figures that follow from it. */

static void remove_keys(json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(object, *keys);
}

static json_t *trainer_json(const Wire__Trainer *trainer)
{
    json_t *json = wire_json(trainer);
    json_object_del(json, "wait_counts"); /* its buckets are no part of the interface */
    if (trainer)
        json_object_update_new(json,
                               json_pack("{s:f, s:b, s:f, s:f, s:f}", "stall_ratio",
                                         trainer_stall_ratio(trainer), "critical",
                                         trainer_stall_ratio(trainer) > CRITICAL_STALL_RATIO,
                                         "wait_p50_seconds", trainer_wait_quantile(trainer, 0.5),
                                         "wait_p99_seconds", trainer_wait_quantile(trainer, 0.99),
                                         "mean_ready_batches", trainer_mean_depth(trainer)));
    return json;
}

static json_t *stream_json(const Wire__StreamStatus *stream)
{
    json_t *json = wire_json(stream);
    remove_keys(json, (const char *const[]){"opening", "slots_filling", "slots_ready", "slots_held",
                                            "steps", "batches", NULL});
    json_object_update_new(json, json_pack("{s:s, s:{s:i, s:i, s:i, s:i}, s:o}", "state",
                                           stream->opening ? "opening" : "running", "slots",
                                           "total", stream->slots, "filling", stream->slots_filling,
                                           "ready", stream->slots_ready, "held", stream->slots_held,
                                           "trainer", trainer_json(stream->trainer)));
    if (stream->recording)
        json_object_set_new(
            json_object_get(json, "recording"), "recorded_share",
            json_real(stream_recording_share(stream, stream->recording->recorded_images)));
    return json;
}

static json_t *engine_json(const Wire__EngineStatus *engine)
{
    Wire__EngineStatus alone = *engine;
    alone.n_streams = 0;
    json_t *json = wire_json(&alone);
    for (size_t i = 0; i < engine->n_streams; i++)
        json_array_append_new(json_object_get(json, "streams"), stream_json(engine->streams[i]));
    return json;
}

static json_t *budgets_json(const Wire__Status *status)
{
    json_t *budgets = json_object();
    for (size_t i = 0; i < status->n_budgets; i++) {
        const Wire__Budget *budget = status->budgets[i];
        json_object_set_new(budgets, budget->name,
                            json_pack("{s:I, s:I}", "used", (json_int_t)budget->used, "limit",
                                      (json_int_t)budget->limit));
    }
    return budgets;
}

static json_t *jobs_json(const Wire__Status *status)
{
    size_t count;
    AUTO_FREE struct job_skew *jobs = jobs_compare(status, &count);
    json_t *list = json_array();
    for (const struct job_skew *job = jobs; job && job < jobs + count; job++)
        json_array_append_new(
            list, json_pack("{s:I, s:s, s:s, s:s, s:i, s:I, s:f}", "uid", (json_int_t)job->uid,
                            "job", job->slowest->job, "name", job->slowest->name, "source",
                            job->slowest->source, "ranks", job->ranks, "slowest_rank",
                            (json_int_t)job->slowest->job_rank, "skew_seconds", job->skew_seconds));
    return list;
}

json_t *status_json(const Wire__Status *status)
{
    json_t *engines = json_array();
    for (size_t i = 0; i < status->n_engines; i++)
        json_array_append_new(engines, engine_json(status->engines[i]));
    return json_pack("{s:s, s:i, s:f, s:i, s:s?, s:b, s:o, s:o, s:o, s:o, s:o}", "version",
                     status->version, "pid", status->pid, "uptime_seconds", status->uptime_seconds,
                     "engine_failures", status->engine_failures, "last_failure",
                     status->engine_failures ? status->last_failure : NULL, "whole_node",
                     status->whole_node, "budgets", budgets_json(status), "node",
                     wire_json(status->node), "alerts",
                     wire_json_list(status->alerts, status->n_alerts), "jobs", jobs_json(status),
                     "engines", engines);
}

/* The status as text. */

static void print_trainer(const Wire__Trainer *trainer)
{
    double stall_ratio = trainer_stall_ratio(trainer);
    printf(
        "    trainer     stalled %.1f%% of its time%s; steps of %.1f ms found %.1f batches ready\n",
        100 * stall_ratio, stall_ratio > CRITICAL_STALL_RATIO ? " (critical)" : "",
        1e3 * trainer->step_seconds / (double)MAX(trainer->steps, 1), trainer_mean_depth(trainer));
    printf("    epoch       %" PRIu64 "\n", trainer->epoch);
    printf("    waits       p50 %.1f ms, p99 %.1f ms, longest %.1f ms; %.1f s in all, %.1f s "
           "between epochs\n",
           1e3 * trainer_wait_quantile(trainer, 0.5), 1e3 * trainer_wait_quantile(trainer, 0.99),
           1e3 * trainer->longest_wait_seconds, trainer->wait_seconds, trainer->epoch_gap_seconds);
}

static void print_recording(const Wire__StreamStatus *stream)
{
    const Wire__Recording *recording = stream->recording;
    printf("    PyTorch     num_workers=%u", recording->num_workers);
    if (recording->num_workers > 0)
        printf(", prefetch_factor=%u, persistent_workers=%s", recording->prefetch_factor,
               recording->persistent_workers ? "True" : "False");
    printf("\n    rate        %.0f samples/s; %" PRIu64 " so far\n", stream->samples_per_second,
           stream->samples);
    printf("    recorded    %.0f%% of %s",
           100 * stream_recording_share(stream, recording->recorded_images),
           recording_unit((double)recording->images, (double)stream->samples));
    double to_us = stream->samples ? 1e6 / (double)stream->samples : 0;
    if (recording->images > 0)
        printf("; per sample, decode %.0f us, transform %.0f us", stream->decode_seconds * to_us,
               stream->transform_seconds * to_us);
    putchar('\n');
    const Wire__CallSite *sites[MONITOR_CALL_SITES];
    for (size_t i = 0, count = recording_rank_sites(recording, sites); i < count; i++)
        printf("    made real   %.0f%% by %s at %s:%u\n",
               100 * stream_recording_share(stream, sites[i]->images), sites[i]->call,
               sites[i]->file, sites[i]->line);
}

static void print_remote(const Wire__Remote *remote)
{
    const Wire__Traffic *traffic = remote ? remote->traffic : NULL;
    if (!traffic)
        return;
    printf("    fetched     %.1f MiB in %" PRIu64
           " requests, %u in flight; %.1f MiB of samples not kept\n",
           (double)traffic->bytes / MIB, traffic->requests, remote->in_flight,
           (double)remote->unkept_bytes / MIB);
    printf("    requests    %.0f ms to the first byte; %" PRIu64 " retries, %" PRIu64
           " of them throttled; %" PRIu64 " raced\n",
           1e3 * traffic->first_byte_seconds / (double)MAX(traffic->requests, 1), traffic->retries,
           traffic->throttled, traffic->races);
}

static void print_pipeline(const Wire__StreamStatus *stream)
{
    printf("    queue       %u ready, %u filling, %u held, of %u slots (%.1f MiB)\n",
           stream->slots_ready, stream->slots_filling, stream->slots_held, stream->slots,
           (double)stream->ring_bytes / MIB);
    printf("    rate        %.0f samples/s; %" PRIu64 " so far, %" PRIu64 " skipped\n",
           stream->samples_per_second, stream->samples, stream->skipped);
    double to_us = stream->samples ? 1e6 / (double)stream->samples : 0;
    printf("    per sample  read %.0f us, decode %.0f us, transform %.0f us, collate %.0f us\n",
           stream->read_seconds * to_us, stream->decode_seconds * to_us,
           stream->transform_seconds * to_us, stream->collate_seconds * to_us);
    printf("    storage     %.1f MiB in %" PRIu64 " %sreads, %.1f MiB of it staged; %" PRIu64
           " cache hits\n",
           (double)stream->bytes_read / MIB, stream->reads, stream->direct_io ? "direct " : "",
           (double)stream->bytes_read_staged / MIB, stream->cache_hits);
    print_remote(stream->remote);
    if (stream->pinned_bytes) {
        printf("    hand-off    %s, since %s\n", stream->handoff, stream->handoff_reason);
        printf("    GPU         %s; %.1f MiB pinned, %.1f MiB on the device\n", stream->gpu,
               (double)stream->pinned_bytes / MIB, (double)stream->device_bytes / MIB);
    }
    if (*stream->gds_reason)
        printf("    GPUDirect   %s, since %s; %.1f MiB read by cuFile\n", stream->gds,
               stream->gds_reason, (double)stream->bytes_read_gds / MIB);
}

static void print_stream(const Wire__StreamStatus *stream)
{
    printf("\n  stream %" PRIu64 "%s%s: %s\n", stream->id, *stream->name ? " " : "", stream->name,
           stream->source);
    printf("    client      pid %u, rank %u of %u, batches of %u\n", stream->pid, stream->job_rank,
           MAX(stream->job_size, 1), stream->batch_size);
    if (stream->opening) {
        puts("    opening");
        print_remote(stream->remote);
        return;
    }
    if (stream->recording)
        print_recording(stream);
    else
        print_pipeline(stream);
    if (stream->trainer)
        print_trainer(stream->trainer);
    if (stream->n_slowest > 0)
        printf("    slowest     %.1f ms: %s\n", 1e3 * stream->slowest[0]->seconds,
               stream->slowest[0]->name);
}

static void print_engine(const Wire__EngineStatus *engine)
{
    if (!engine->answering) {
        printf("engine %u: uid %u, not answering\n", engine->pid, engine->uid);
        return;
    }
    printf("engine %u: uid %u%s%s, workers %u, io %s, simd %s, streams %zu\n", engine->pid,
           engine->uid, engine->foreign_root ? ", foreign root" : "",
           engine->trial ? ", trial" : "", engine->workers, engine->io, engine->simd,
           engine->n_streams);
    if (engine->usage)
        printf("  %.1f s of CPU; %.1f MiB resident, %.1f MiB at its peak\n",
               engine->usage->cpu_seconds, (double)engine->usage->resident_bytes / MIB,
               (double)engine->usage->peak_resident_bytes / MIB);
    for (size_t i = 0; i < engine->n_streams; i++)
        print_stream(engine->streams[i]);
}

static void print_budgets(const Wire__Status *status)
{
    for (size_t i = 0; i < status->n_budgets; i++) {
        const Wire__Budget *budget = status->budgets[i];
        printf("%s%s ", i ? ", " : "budgets: ", budget->name);
        if (strstr(budget->name, "memory"))
            printf("%.1f of %.1f GiB", (double)budget->used / GIB, (double)budget->limit / GIB);
        else
            printf("%" PRIu64 " of %" PRIu64, budget->used, budget->limit);
    }
    if (status->n_budgets)
        putchar('\n');
}

static void print_node(const Wire__Node *node)
{
    printf("node %s: %zu CPUs, %u threads runnable; %.1f of %.1f GiB available, %.1f GiB in swap\n",
           node->hostname, node->n_cpus, node->runnable, (double)node->available_bytes / GIB,
           (double)node->memory_bytes / GIB, (double)node->swap_used_bytes / GIB);
    for (size_t i = 0; i < node->n_gpus; i++)
        printf("GPU %s: idle %.0f%%\n", node->gpus[i]->pci_bus_id, 100 * node->gpus[i]->idle_share);
}

int show_status(const Wire__Status *status, bool as_json)
{
    if (as_json)
        return print_json(status_json(status));
    printf("feedd %s: pid %u, up %.0f s%s\n", status->version, status->pid, status->uptime_seconds,
           status->whole_node ? "" : "; only what is yours is shown");
    if (status->node)
        print_node(status->node);
    print_budgets(status);
    if (status->engine_failures)
        printf("engine failures: %u; the last, %.0f s ago: %s\n", status->engine_failures,
               status->last_failure_age_seconds, status->last_failure);
    if (status->n_engines == 0)
        puts("no engine is running: one starts with the next client");
    for (size_t i = 0; i < status->n_engines; i++)
        print_engine(status->engines[i]);
    return EXIT_SUCCESS;
}

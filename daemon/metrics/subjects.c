#include "metrics/subjects.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "common/list.h"
#include "common/util.h"
#include "proto/jobs.h"

static const struct labels no_labels;

struct labels labels_with(struct labels labels, const char *name, const char *text)
{
    if (*text)
        labels.items[labels.count++] = (struct label){name, .text = text};
    return labels;
}

struct labels labels_with_number(struct labels labels, const char *name, double number)
{
    struct label *label = &labels.items[labels.count++];
    *label = (struct label){.name = name};
    snprintf(label->own, sizeof(label->own), "%.15g", number);
    return labels;
}

static void add(struct subjects *subjects, enum subject_kind kind, const void *message,
                struct labels labels)
{
    struct subject_list *list = &subjects->lists[kind];
    if (!message)
        return;
    if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(*list->items)) < 0)
        subjects->lacked_memory = true;
    else
        list->items[list->count++] = (struct subject){message, labels};
}

static void add_alerts(struct subjects *subjects, enum subject_kind kind, Wire__Alert **alerts,
                       size_t count, struct labels labels)
{
    for (size_t i = 0; i < count; i++)
        add(subjects, kind, alerts[i], labels_with(labels, "kind", alerts[i]->kind));
}

static void add_node(struct subjects *subjects, const Wire__Node *node)
{
    add(subjects, OF_NODE, node, no_labels);
    add(subjects, OF_PRESSURE, node->pressure, no_labels);
    for (size_t i = 0; i < node->n_cpus; i++)
        add(subjects, OF_CPU, node->cpus[i],
            labels_with_number(no_labels, "cpu", node->cpus[i]->id));
    for (size_t i = 0; i < node->n_disks; i++)
        add(subjects, OF_DISK, node->disks[i],
            labels_with(no_labels, "device", node->disks[i]->name));
    for (size_t i = 0; i < node->n_gpus; i++)
        add(subjects, OF_GPU, node->gpus[i],
            labels_with(no_labels, "gpu", node->gpus[i]->pci_bus_id));
}

/* Adds a "loader" label, equal for all ranks of one loader on any node. See streams_are_peers(). */
static struct labels with_loader(const struct subjects *subjects, struct labels labels,
                                 uint32_t uid, const Wire__StreamStatus *stream)
{
    const char *const texts[] = {stream->job, stream->name, stream->source};
    uint64_t hash = (uint64_t)uid << 32 | stream->job_size;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        hash = XXH64(texts[i], strlen(texts[i]), hash);
    struct label *label = &labels.items[labels.count++];
    *label = (struct label){.name = "loader"};
    snprintf(label->own, sizeof(label->own), "%016" PRIx64, hash);
    if (!subjects->names)
        return labels;
    return labels_with(labels_with(labels, "train_job", stream->job), "name", stream->name);
}

static struct labels with_user(const struct subjects *subjects, uint32_t uid)
{
    return subjects->names ? labels_with_number(no_labels, "uid", uid) : no_labels;
}

static struct labels engine_labels(const struct subjects *subjects,
                                   const Wire__EngineStatus *engine)
{
    return labels_with_number(with_user(subjects, engine->uid), "engine", engine->pid);
}

static void add_stream(struct subjects *subjects, const Wire__EngineStatus *engine,
                       const Wire__StreamStatus *stream)
{
    struct labels labels = engine_labels(subjects, engine);
    labels = labels_with_number(labels, "stream", (double)stream->id);
    labels = with_loader(subjects, labels, engine->uid, stream);
    labels = labels_with_number(labels, "rank", stream->job_rank);
    add(subjects, OF_STREAM, stream, labels);
    add(subjects, OF_TRAINER, stream->trainer, labels);
    add(subjects, OF_RECORDING, stream->recording, labels);
    add(subjects, OF_REMOTE, stream->remote, labels);
    add(subjects, OF_TRAFFIC, stream->remote ? stream->remote->traffic : NULL, labels);
    add_alerts(subjects, OF_STREAM_ALERT, stream->alerts, stream->n_alerts, labels);

    labels = labels_with(labels, "handoff", stream->handoff);
    if (subjects->names) /* the GPU's address is text from the client too */
        labels = labels_with(labels_with(labels, "gpu", stream->gpu), "source", stream->source);
    add(subjects, OF_STREAM_INFO, stream, labels);
}

static void add_engine(struct subjects *subjects, const Wire__EngineStatus *engine)
{
    struct labels labels = engine_labels(subjects, engine);
    add(subjects, OF_ENGINE, engine, labels);
    add(subjects, OF_USAGE, engine->usage, labels);
    if (engine->answering)
        add(subjects, OF_ENGINE_INFO, engine,
            labels_with(labels_with(labels, "io", engine->io), "simd", engine->simd));
}

static void add_jobs(struct subjects *subjects, const Wire__Status *status)
{
    size_t count = 0;
    if (!(subjects->jobs = jobs_compare(status, &count))) {
        subjects->lacked_memory = true;
        return;
    }
    for (const struct job_skew *job = subjects->jobs; job < subjects->jobs + count; job++)
        add(subjects, OF_JOB, job,
            with_loader(subjects, with_user(subjects, job->uid), job->uid, job->slowest));
}

/* How many of engine `index`'s streams fit in its user's limit, after earlier engines' streams. */
static size_t count_admitted(const Wire__Status *status, size_t index)
{
    const Wire__EngineStatus *engine = status->engines[index];
    size_t remaining = METRICS_STREAMS_PER_USER;
    for (size_t i = 0; i < index; i++) {
        if (status->engines[i]->uid == engine->uid)
            remaining -= MIN(remaining, status->engines[i]->n_streams);
    }
    return MIN(remaining, engine->n_streams);
}

static void add_streams_and_jobs(struct subjects *subjects, const Wire__Status *status)
{
    AUTO_FREE Wire__EngineStatus *engines = calloc(status->n_engines + 1, sizeof(*engines));
    AUTO_FREE Wire__EngineStatus **pointers = calloc(status->n_engines + 1, sizeof(void *));
    if (!engines || !pointers) {
        subjects->lacked_memory = true;
        return;
    }
    for (size_t i = 0; i < status->n_engines; i++) {
        Wire__EngineStatus *engine = pointers[i] = &engines[i];
        *engine = *status->engines[i];
        engine->n_streams = count_admitted(status, i);
        subjects->omitted_streams += status->engines[i]->n_streams - engine->n_streams;
        for (size_t j = 0; j < engine->n_streams; j++)
            add_stream(subjects, engine, engine->streams[j]);
    }
    Wire__Status admitted = *status;
    admitted.engines = pointers;
    add_jobs(subjects, &admitted);
}

int subjects_gather(struct subjects *subjects, const Wire__Status *status, bool names)
{
    *subjects = (struct subjects){.names = names};
    add(subjects, OF_STATUS, status, no_labels);
    add(subjects, OF_STATUS_INFO, status, labels_with(no_labels, "version", status->version));
    add(subjects, OF_OMITTED, &subjects->omitted_streams, no_labels);
    add_alerts(subjects, OF_NODE_ALERT, status->alerts, status->n_alerts, no_labels);
    for (size_t i = 0; i < status->n_budgets; i++)
        add(subjects, OF_BUDGET, status->budgets[i],
            labels_with(no_labels, "resource", status->budgets[i]->name));
    if (status->node)
        add_node(subjects, status->node);
    for (size_t i = 0; i < status->n_engines; i++)
        add_engine(subjects, status->engines[i]);
    add_streams_and_jobs(subjects, status);
    return subjects->lacked_memory ? -ENOMEM : 0;
}

void subjects_cleanup(struct subjects *subjects)
{
    for (int kind = 0; kind < SUBJECT_KINDS; kind++)
        free(subjects->lists[kind].items);
    free(subjects->jobs);
}

#include "supervisor/status_query.h"

#include "common/text.h"
#include "host/gpu_sampler.h"
#include "host/node.h"
#include "host/topology.h"

struct entry {
    const struct tenant *awaited; /* NULL once it has answered or gone */
    bool has_gone;
    Wire__EngineStatus known; /* what we know without asking */
    Wire__EngineStatus *answer;
};

struct status_query {
    struct tenants *tenants;
    const struct identity *caller;
    Wire__Query query; /* as engines get it */

    /* What the Status borrows. */
    Wire__EngineStatus **engines;
    Wire__Node *node;
    Wire__Budget budgets[RESOURCES], *budget_pointers[RESOURCES];

    size_t count;
    struct entry entries[];
};

static bool may_see(const struct status_query *status_query, uid_t uid, struct root_id root)
{
    return !status_query->caller ||
           access_may_see(status_query->tenants->tenancy.access, status_query->caller, uid, root);
}

static bool sees_all(const struct status_query *status_query)
{
    return !status_query->caller ||
           access_is_operator(status_query->tenants->tenancy.access, status_query->caller);
}

/* A user's totals would tell one container about another. */
static bool sees_totals(const struct status_query *status_query)
{
    return sees_all(status_query) ||
           !access_is_foreign(status_query->tenants->tenancy.access, status_query->caller->root);
}

static void ask(struct status_query *status_query, struct tenant *tenant)
{
    struct entry *entry = &status_query->entries[status_query->count++];
    *entry = (struct entry){tenant, .known = WIRE__ENGINE_STATUS__INIT};
    entry->known.pid = (uint32_t)tenant->pid;
    entry->known.uid = tenant->identity.uid;
    entry->known.foreign_root = access_is_foreign(tenant->tenancy->access, tenant->identity.root);
    entry->known.trial = tenant->is_trial;
    tenant_query(tenant, &status_query->query);
}

struct status_query *status_query_start(struct tenants *tenants, const struct identity *caller,
                                        uint64_t trace_since_ns)
{
    static uint64_t last_serial;
    size_t room = budgets_used(&tenants->tenancy.budgets, WHOLE_NODE, RESOURCE_ENGINES) + 1;
    AUTO_FREE struct status_query *status_query =
        calloc(1, sizeof(*status_query) + room * sizeof(struct entry));
    if (!status_query || !(status_query->engines = calloc(room, sizeof(void *))))
        return NULL;
    status_query->tenants = tenants;
    status_query->caller = caller;
    wire__query__init(&status_query->query);
    status_query->query.serial = ++last_serial;
    status_query->query.trace_since_ns = trace_since_ns;
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        if (tenant->engine && may_see(status_query, tenant->identity.uid, tenant->identity.root))
            ask(status_query, tenant);
    }
    if (sees_totals(status_query))
        gpu_sampler_ask();
    return TAKE(status_query);
}

void status_query_free(struct status_query *status_query)
{
    if (!status_query)
        return;
    for (size_t i = 0; i < status_query->count; i++) {
        if (status_query->entries[i].answer)
            wire__engine_status__free_unpacked(status_query->entries[i].answer, NULL);
    }
    node_free(status_query->node);
    free(status_query->engines);
    free(status_query);
}

/* Strips control characters, since an engine's strings reach an operator's terminal. */
static void make_printable(ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void **values = (void **)((char *)message + field->offset);
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(size_t *)((char *)message + field->quantifier_offset);
            values = *values;
        }
        for (size_t at = 0; at < count && values[at]; at++) {
            if (field->type == PROTOBUF_C_TYPE_STRING)
                text_blot(values[at]);
            else
                make_printable(values[at]);
        }
    }
}

static void take_answer(struct entry *entry, const Wire__EngineStatus *said)
{
    Wire__EngineStatus *answer = entry->answer = wire_copy(&said->base);
    if (!answer)
        return;
    make_printable(&answer->base);
    answer->answering = true;
    answer->pid = entry->known.pid;
    answer->uid = entry->known.uid;
    answer->foreign_root = entry->known.foreign_root;
    answer->trial = entry->known.trial;
}

void status_query_record(struct status_query *status_query, const struct tenant *tenant,
                         const Wire__Status *status)
{
    if (!tenant ||
        (status && (status->serial != status_query->query.serial || status->n_engines != 1)))
        return;
    for (struct entry *entry = status_query->entries;
         entry < status_query->entries + status_query->count; entry++) {
        if (entry->awaited != tenant)
            continue;
        entry->awaited = NULL;
        entry->has_gone = !status;
        if (status)
            take_answer(entry, status->engines[0]);
    }
}

bool status_query_is_complete(const struct status_query *status_query)
{
    for (size_t i = 0; i < status_query->count; i++) {
        if (status_query->entries[i].awaited)
            return false;
    }
    return !sees_totals(status_query) || !gpu_sampler_is_busy();
}

static void describe_failures(const struct status_query *status_query, Wire__Status *status)
{
    struct tenants *tenants = status_query->tenants;
    uint32_t forgotten = tenants->failure_count - MIN(tenants->failure_count, REMEMBERED_FAILURES);
    status->engine_failures = status->whole_node ? forgotten : 0;
    for (uint32_t number = forgotten; number < tenants->failure_count; number++) {
        struct failure *failure = &tenants->failures[number % REMEMBERED_FAILURES];
        if (!may_see(status_query, failure->uid, failure->root))
            continue;
        status->engine_failures++;
        status->last_failure = failure->text;
        status->last_failure_age_seconds = (double)(now_ns() - failure->time_ns) / NS_PER_S;
    }
}

static void describe_budgets(struct status_query *status_query, uid_t uid, Wire__Status *status)
{
    const struct budgets *budgets = &status_query->tenants->tenancy.budgets;
    status->budgets = status_query->budget_pointers;
    for (enum resource resource = 0; resource < RESOURCES; resource++) {
        if (resource == RESOURCE_DEVICE_MEMORY)
            continue;
        Wire__Budget *budget = status->budgets[status->n_budgets++] =
            &status_query->budgets[resource];
        wire__budget__init(budget);
        budget->name = (char *)resource_name(resource);
        budget->used = budgets_used(budgets, uid, resource);
        budget->limit = budgets_limit(budgets, uid, resource);
    }
}

/* Hides cgroup figures, which cover other engines than the caller's too. */
static void hide_cgroups(Wire__Status *status)
{
    for (size_t i = 0; i < status->n_engines; i++) {
        Wire__EngineUsage *usage = status->engines[i]->usage;
        if (!usage)
            continue;
        usage->throttled_seconds = 0;
        usage->cgroup_bytes = usage->usable_bytes = usage->available_bytes = 0;
    }
}

void status_query_describe(struct status_query *status_query, Wire__Status *status)
{
    status->whole_node = sees_all(status_query);
    status->engines = status_query->engines;
    for (struct entry *entry = status_query->entries;
         entry < status_query->entries + status_query->count; entry++) {
        if (!entry->has_gone)
            status->engines[status->n_engines++] = entry->answer ?: &entry->known;
    }
    describe_failures(status_query, status);
    if (!sees_totals(status_query)) {
        hide_cgroups(status);
        return;
    }
    node_alerts_describe(&status_query->tenants->node_alerts, status);
    describe_budgets(status_query, status->whole_node ? WHOLE_NODE : status_query->caller->uid,
                     status);
    status->node = status_query->node = node_describe(topology_root());
}

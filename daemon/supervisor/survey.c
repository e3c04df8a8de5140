#include "supervisor/survey.h"

#include "common/text.h"
#include "gpu/topology.h"
#include "node/gpu_sampler.h"
#include "node/node.h"

struct entry {
    const struct tenant *awaited; /* NULL once it has answered or gone */
    bool has_gone;
    Wire__EngineStatus known; /* what we know without asking */
    Wire__EngineStatus *answer;
};

struct survey {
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

static bool may_see(const struct survey *survey, uid_t uid, struct root_id root)
{
    return !survey->caller ||
           access_may_see(survey->tenants->tenancy.access, survey->caller, uid, root);
}

static bool sees_all(const struct survey *survey)
{
    return !survey->caller || access_is_operator(survey->tenants->tenancy.access, survey->caller);
}

/* A user's totals would tell one container about another. */
static bool sees_totals(const struct survey *survey)
{
    return sees_all(survey) ||
           !access_is_foreign(survey->tenants->tenancy.access, survey->caller->root);
}

static void ask(struct survey *survey, struct tenant *tenant)
{
    struct entry *entry = &survey->entries[survey->count++];
    *entry = (struct entry){tenant, .known = WIRE__ENGINE_STATUS__INIT};
    entry->known.pid = (uint32_t)tenant->pid;
    entry->known.uid = tenant->identity.uid;
    entry->known.foreign_root = access_is_foreign(tenant->tenancy->access, tenant->identity.root);
    entry->known.trial = tenant->is_trial;
    tenant_query(tenant, &survey->query);
}

struct survey *survey_start(struct tenants *tenants, const struct identity *caller,
                            uint64_t trace_since_ns)
{
    static uint64_t last_serial;
    size_t room = ledger_used(&tenants->tenancy.ledger, WHOLE_NODE, RESOURCE_ENGINES) + 1;
    AUTO_FREE struct survey *survey = calloc(1, sizeof(*survey) + room * sizeof(struct entry));
    if (!survey || !(survey->engines = calloc(room, sizeof(void *))))
        return NULL;
    survey->tenants = tenants;
    survey->caller = caller;
    wire__query__init(&survey->query);
    survey->query.serial = ++last_serial;
    survey->query.trace_since_ns = trace_since_ns;
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        if (tenant->engine && may_see(survey, tenant->identity.uid, tenant->identity.root))
            ask(survey, tenant);
    }
    if (sees_totals(survey))
        gpu_sampler_ask();
    return TAKE(survey);
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->entries[i].answer)
            wire__engine_status__free_unpacked(survey->entries[i].answer, NULL);
    }
    node_free(survey->node);
    free(survey->engines);
    free(survey);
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

void survey_record(struct survey *survey, const struct tenant *tenant, const Wire__Status *status)
{
    if (!tenant || (status && (status->serial != survey->query.serial || status->n_engines != 1)))
        return;
    for (struct entry *entry = survey->entries; entry < survey->entries + survey->count; entry++) {
        if (entry->awaited != tenant)
            continue;
        entry->awaited = NULL;
        entry->has_gone = !status;
        if (status)
            take_answer(entry, status->engines[0]);
    }
}

bool survey_is_complete(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->entries[i].awaited)
            return false;
    }
    return !sees_totals(survey) || !gpu_sampler_is_busy();
}

static void describe_failures(const struct survey *survey, Wire__Status *status)
{
    struct tenants *tenants = survey->tenants;
    uint32_t forgotten = tenants->failure_count - MIN(tenants->failure_count, REMEMBERED_FAILURES);
    status->engine_failures = status->whole_node ? forgotten : 0;
    for (uint32_t number = forgotten; number < tenants->failure_count; number++) {
        struct failure *failure = &tenants->failures[number % REMEMBERED_FAILURES];
        if (!may_see(survey, failure->uid, failure->root))
            continue;
        status->engine_failures++;
        status->last_failure = failure->text;
        status->last_failure_age_seconds = (double)(now_ns() - failure->time_ns) / NS_PER_S;
    }
}

static void describe_budgets(struct survey *survey, uid_t uid, Wire__Status *status)
{
    const struct ledger *ledger = &survey->tenants->tenancy.ledger;
    status->budgets = survey->budget_pointers;
    for (enum resource resource = 0; resource < RESOURCES; resource++) {
        if (resource == RESOURCE_DEVICE_MEMORY)
            continue;
        Wire__Budget *budget = status->budgets[status->n_budgets++] = &survey->budgets[resource];
        wire__budget__init(budget);
        budget->name = (char *)resource_name(resource);
        budget->used = ledger_used(ledger, uid, resource);
        budget->limit = ledger_limit(ledger, uid, resource);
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

void survey_describe(struct survey *survey, Wire__Status *status)
{
    status->whole_node = sees_all(survey);
    status->engines = survey->engines;
    for (struct entry *entry = survey->entries; entry < survey->entries + survey->count; entry++) {
        if (!entry->has_gone)
            status->engines[status->n_engines++] = entry->answer ?: &entry->known;
    }
    describe_failures(survey, status);
    if (!sees_totals(survey)) {
        hide_cgroups(status);
        return;
    }
    lookout_describe(&survey->tenants->lookout, status);
    describe_budgets(survey, status->whole_node ? WHOLE_NODE : survey->caller->uid, status);
    status->node = survey->node = node_describe(topology_root());
}

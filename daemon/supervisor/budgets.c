#include "supervisor/budgets.h"

#include <inttypes.h>
#include <string.h>

#include "common/util.h"

#define SHRINK "lower batch_size or prefetch"
#define SHRINK_FOR_GPU SHRINK ", set normalize_on_device"

static const struct {
    const char *key;
    const char *memory, *remedy, *flag; /* for those that are memory */
} resources[RESOURCES] = {
    [RESOURCE_MEMORY] = {"memory", "memory", SHRINK, ""},
    [RESOURCE_PINNED_MEMORY] = {"pinned_memory", "pinned memory", SHRINK_FOR_GPU,
                                "--pinned-memory or "},
    [RESOURCE_DEVICE_MEMORY] = {"device_memory", "this GPU's memory", SHRINK_FOR_GPU,
                                "--device-memory or "},
    [RESOURCE_STREAMS] = {.key = "streams"},
    [RESOURCE_CONNECTIONS] = {.key = "connections"},
    [RESOURCE_ENGINES] = {.key = "engines"},
};

const char *resource_name(enum resource resource)
{
    return resources[resource].key;
}

struct account {
    uint64_t key; /* the uid plus one */
    uint64_t holdings, used[RESOURCES];
};

static struct account *find_account(const struct budgets *budgets, uid_t uid)
{
    return hash_table_find(&budgets->accounts, sizeof(struct account), (uint64_t)uid + 1);
}

uint64_t budgets_used(const struct budgets *budgets, uid_t uid, enum resource resource)
{
    if (uid == WHOLE_NODE)
        return budgets->node_used[resource];
    const struct account *account = find_account(budgets, uid);
    return account ? account->used[resource] : 0;
}

static uint64_t used_on_gpu(const struct budgets *budgets, uid_t uid, const uint8_t *gpu)
{
    uint64_t used = 0;
    const struct holding *holding;
    LIST_FOREACH (holding, &budgets->on_gpus, on_gpu) {
        if ((uid == WHOLE_NODE || holding->uid == uid) &&
            memcmp(holding->gpu, gpu, GPU_ID_SIZE) == 0)
            used += holding->amounts[RESOURCE_DEVICE_MEMORY];
    }
    return used;
}

/* Every change goes through here, so that the totals cannot drift from the holdings. */
static void set_amount(struct budgets *budgets, struct holding *holding, enum resource resource,
                       uint64_t amount)
{
    uint64_t old = holding->amounts[resource];
    if (resource == RESOURCE_DEVICE_MEMORY && amount && !old)
        LIST_INSERT_HEAD(&budgets->on_gpus, holding, on_gpu);
    else if (resource == RESOURCE_DEVICE_MEMORY && old && !amount)
        LIST_REMOVE(holding, on_gpu);
    holding->amounts[resource] = amount;
    budgets->node_used[resource] += amount - old;
    find_account(budgets, holding->uid)->used[resource] += amount - old;
}

uint64_t budgets_limit(const struct budgets *budgets, uid_t uid, enum resource resource)
{
    uint64_t node = budgets->config->node[resource], user = budgets->config->user[resource];
    return uid == WHOLE_NODE || !user ? node : MIN(node, user);
}

static int check(const struct budgets *budgets, const struct holding *holding, uid_t uid,
                 enum resource resource, uint64_t wanted, struct error *error)
{
    bool is_node = uid == WHOLE_NODE, is_device = resource == RESOURCE_DEVICE_MEMORY;
    uint64_t limit = (is_node ? budgets->config->node : budgets->config->user)[resource];
    if (!wanted || (!limit && !is_node))
        return 0;
    limit = limit ?: holding->gpu_bytes / 4;
    uint64_t used =
        is_device ? used_on_gpu(budgets, uid, holding->gpu) : budgets_used(budgets, uid, resource);
    if (used <= limit && wanted <= limit - used)
        return 0;

    const char *section = is_node ? "node" : "user", *key = resources[resource].key;
    if (!resources[resource].memory)
        return fail(error, EBUSY,
                    "this %s has %" PRIu64 " %s, and the budget is %" PRIu64
                    ": close some loaders, or raise feedd's [%s] %s",
                    section, used, key, limit, section, key);
    return fail(error, holding->can_wait && wanted <= limit ? EBUSY : EINVAL,
                "this loader needs %.1f MiB of %s, %s use %.1f MiB, and the budget is %.1f MiB: "
                "%s, or raise feedd's %s[%s] %s",
                (double)wanted / MIB, resources[resource].memory,
                is_node ? "others" : "your others", (double)used / MIB, (double)limit / MIB,
                resources[resource].remedy, is_node ? resources[resource].flag : "", section, key);
}

static int check_both(const struct budgets *budgets, const struct holding *holding,
                      enum resource resource, uint64_t wanted, struct error *error)
{
    return check(budgets, holding, holding->uid, resource, wanted, error)
               ?: check(budgets, holding, WHOLE_NODE, resource, wanted, error);
}

int budgets_take(struct budgets *budgets, struct holding *holding, const uint64_t wanted[RESOURCES],
                 struct error *error)
{
    for (enum resource resource = 0; resource < RESOURCES; resource++) {
        if (check_both(budgets, holding, resource, wanted[resource], error) < 0)
            return error->code;
    }
    struct account *account =
        hash_table_add(&budgets->accounts, sizeof(*account), (uint64_t)holding->uid + 1);
    if (!account)
        return fail_no_memory(error);
    account->holdings += !holding->is_counted;
    holding->is_counted = true;
    for (enum resource resource = 0; resource < RESOURCES; resource++)
        set_amount(budgets, holding, resource, holding->amounts[resource] + wanted[resource]);
    return 0;
}

int budgets_set_memory(struct budgets *budgets, struct holding *holding, uint64_t bytes,
                       struct error *error)
{
    /* The old amount is left out of the check, so that a refusal gives the loader's whole need. */
    uint64_t old = holding->amounts[RESOURCE_MEMORY];
    set_amount(budgets, holding, RESOURCE_MEMORY, 0);
    int result = bytes > old ? check_both(budgets, holding, RESOURCE_MEMORY, bytes, error) : 0;
    set_amount(budgets, holding, RESOURCE_MEMORY, result < 0 ? old : bytes);
    return result;
}

void budgets_give_back(struct budgets *budgets, struct holding *holding)
{
    if (!holding->is_counted)
        return;
    for (enum resource resource = 0; resource < RESOURCES; resource++)
        set_amount(budgets, holding, resource, 0);
    struct account *account = find_account(budgets, holding->uid);
    if (--account->holdings == 0)
        hash_table_remove(&budgets->accounts, sizeof(*account), account);
    if (budgets->accounts.count == 0)
        hash_table_cleanup(&budgets->accounts);
    *holding = (struct holding){.uid = holding->uid};
}

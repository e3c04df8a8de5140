/* The budgets: what each engine and connection holds, against the node's and its user's limits. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "common/hash_table.h"
#include "supervisor/config.h"

#define GPU_ID_SIZE 16
#define WHOLE_NODE ((uid_t) - 1)

/* What one engine or connection holds. Zero it, then set the first four members. */
struct holding {
    uid_t uid;
    uint8_t gpu[GPU_ID_SIZE];
    uint64_t gpu_bytes; /* all of that GPU's memory */
    bool can_wait;      /* memory that would fit but for other holdings is refused with -EBUSY */

    uint64_t amounts[RESOURCES];
    bool is_counted;
    LIST_ENTRY(holding) on_gpu;
};

struct budgets {
    const struct config *config;
    uint64_t node_used[RESOURCES];
    struct hash_table accounts;   /* each user's totals; empty when no holding is left */
    LIST_HEAD(, holding) on_gpus; /* the holdings that have device memory */
};

/* Adds all of `wanted` to the holding, or fails with the figures and adds nothing. */
int budgets_take(struct budgets *budgets, struct holding *holding, const uint64_t wanted[RESOURCES],
                 struct error *error);
void budgets_give_back(struct budgets *budgets, struct holding *holding);

/* Sets the memory of a counted holding. Only an increase can fail, and then nothing changes. */
int budgets_set_memory(struct budgets *budgets, struct holding *holding, uint64_t bytes,
                       struct error *error);

/* For a uid, or WHOLE_NODE. Not for device memory, which is counted for each GPU. */
uint64_t budgets_used(const struct budgets *budgets, uid_t uid, enum resource resource);
uint64_t budgets_limit(const struct budgets *budgets, uid_t uid, enum resource resource);

/* The resource's key in feedd.conf. */
const char *resource_name(enum resource resource);

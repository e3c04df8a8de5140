#include "supervisor/lookout.h"

#include "cgroup.h"
#include "common/util.h"
#include "gpu/topology.h"
#include "node/memory.h"

#define SUBJECT "the node"

/* The share of the usable memory below which the caches shrink. */
#define DEFAULT_RESERVE 0.1
#define NEAR_RESERVE 1.25

/* The least swap traffic in one alert window that raises the alert. */
#define SWAPPING_BYTES MIB

static void judge_memory(struct lookout *lookout, const struct config *config)
{
    double available = (double)cgroup_available_memory(topology_root());
    double reserve = config->memory_reserve
                         ? (double)config->memory_reserve
                         : DEFAULT_RESERVE * (double)cgroup_usable_memory(topology_root());
    alarm_judge(&lookout->alarms[LOOKOUT_LOW_MEMORY], available < NEAR_RESERVE * reserve, SUBJECT,
                "%.1f GiB of memory is available, and the reserve is %.1f GiB", available / GIB,
                reserve / GIB);
}

static void judge_swap(struct lookout *lookout, const struct config *config)
{
    struct node_memory memory = node_memory_read(topology_root());
    uint64_t total = memory.swapped_in_bytes + memory.swapped_out_bytes;
    uint64_t swapped = lookout->has_looked ? total - MIN(total, lookout->swapped_bytes) : 0;
    alarm_judge(&lookout->alarms[LOOKOUT_SWAPPING], swapped >= SWAPPING_BYTES, SUBJECT,
                "it swaps %.1f MiB a second", (double)swapped / MIB / config->alert_window);
    lookout->swapped_bytes = total;
    lookout->has_looked = true;
}

static void on_window_over(evutil_socket_t fd, short what, void *argument)
{
    struct lookout *lookout = argument;
    const struct tenancy *tenancy = lookout->tenancy;
    unwatch(&lookout->timer);
    if (ledger_used(&tenancy->ledger, WHOLE_NODE, RESOURCE_CONNECTIONS) == 0) {
        for (size_t i = 0; i < LOOKOUT_ALARMS; i++)
            alarm_clear(&lookout->alarms[i], SUBJECT);
        lookout->has_looked = false;
        return;
    }
    judge_memory(lookout, &tenancy->access->settings->config);
    judge_swap(lookout, &tenancy->access->settings->config);
    lookout_start(lookout, tenancy);
}

void lookout_start(struct lookout *lookout, const struct tenancy *tenancy)
{
    lookout->tenancy = tenancy;
    lookout->alarms[LOOKOUT_LOW_MEMORY].kind = "low_memory";
    lookout->alarms[LOOKOUT_SWAPPING].kind = "swapping";
    if (!lookout->timer)
        lookout->timer = watch(tenancy->base, -1, 0, tenancy->access->settings->config.alert_window,
                               on_window_over, lookout);
}

void lookout_cleanup(struct lookout *lookout)
{
    unwatch(&lookout->timer);
}

void lookout_describe(struct lookout *lookout, Wire__Status *status)
{
    status->alerts = lookout->alerts;
    status->n_alerts = alarms_describe(lookout->alarms, LOOKOUT_ALARMS, lookout->alerts);
}

#include "supervisor/node_alerts.h"

#include "common/util.h"
#include "host/cgroup.h"
#include "host/node.h"
#include "host/topology.h"

#define SUBJECT "the node"

/* The share of the usable memory below which the caches shrink. */
#define DEFAULT_RESERVE 0.1
#define NEAR_RESERVE 1.25

/* The least swap traffic in one alert window that raises the alert. */
#define SWAPPING_BYTES MIB

static void judge_memory(struct node_alerts *node_alerts, const struct config *config)
{
    double available = (double)cgroup_available_memory(topology_root());
    double reserve = config->memory_reserve
                         ? (double)config->memory_reserve
                         : DEFAULT_RESERVE * (double)cgroup_usable_memory(topology_root());
    alarm_judge(&node_alerts->alarms[NODE_ALERTS_LOW_MEMORY], available < NEAR_RESERVE * reserve,
                SUBJECT, "%.1f GiB of memory is available, and the reserve is %.1f GiB",
                available / GIB, reserve / GIB);
}

static void judge_swap(struct node_alerts *node_alerts, const struct config *config)
{
    struct node_memory memory = node_memory_read(topology_root());
    uint64_t total = memory.swapped_in_bytes + memory.swapped_out_bytes;
    uint64_t swapped = node_alerts->has_looked ? total - MIN(total, node_alerts->swapped_bytes) : 0;
    alarm_judge(&node_alerts->alarms[NODE_ALERTS_SWAPPING], swapped >= SWAPPING_BYTES, SUBJECT,
                "it swaps %.1f MiB a second", (double)swapped / MIB / config->alert_window);
    node_alerts->swapped_bytes = total;
    node_alerts->has_looked = true;
}

static void on_window_over(evutil_socket_t fd, short what, void *argument)
{
    struct node_alerts *node_alerts = argument;
    const struct tenancy *tenancy = node_alerts->tenancy;
    unwatch(&node_alerts->timer);
    if (budgets_used(&tenancy->budgets, WHOLE_NODE, RESOURCE_CONNECTIONS) == 0) {
        for (size_t i = 0; i < NODE_ALERTS_ALARMS; i++)
            alarm_clear(&node_alerts->alarms[i], SUBJECT);
        node_alerts->has_looked = false;
        return;
    }
    judge_memory(node_alerts, &tenancy->access->settings->config);
    judge_swap(node_alerts, &tenancy->access->settings->config);
    node_alerts_start(node_alerts, tenancy);
}

void node_alerts_start(struct node_alerts *node_alerts, const struct tenancy *tenancy)
{
    node_alerts->tenancy = tenancy;
    node_alerts->alarms[NODE_ALERTS_LOW_MEMORY].kind = "low_memory";
    node_alerts->alarms[NODE_ALERTS_SWAPPING].kind = "swapping";
    if (!node_alerts->timer)
        node_alerts->timer =
            watch(tenancy->base, -1, 0, tenancy->access->settings->config.alert_window,
                  on_window_over, node_alerts);
}

void node_alerts_cleanup(struct node_alerts *node_alerts)
{
    unwatch(&node_alerts->timer);
}

void node_alerts_describe(struct node_alerts *node_alerts, Wire__Status *status)
{
    status->alerts = node_alerts->alerts;
    status->n_alerts =
        alarms_describe(node_alerts->alarms, NODE_ALERTS_ALARMS, node_alerts->alerts);
}

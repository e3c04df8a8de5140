/* feedctl topo: the hardware, and where the daemon has put each stream on it. */
#include "client/feedctl/topo_text.h"

#include <stdio.h>
#include <string.h>

#include "client/feedctl/feedctl.h"
#include "common/text.h"
#include "host/topology.h"

static json_t *cores_json(const struct topology *topology, const struct node *node)
{
    json_t *cores = json_array();
    for (unsigned core = 0; core < CPUSET_MAX; core++) {
        if (!cpuset_has(&node->cpus, core) || topology->core_of[core] != core)
            continue;
        json_t *siblings = json_array();
        for (unsigned cpu = core; cpu < CPUSET_MAX; cpu++) {
            if (topology->core_of[cpu] == core)
                json_array_append_new(siblings, json_integer(cpu));
        }
        json_array_append_new(cores, siblings);
    }
    return cores;
}

static json_t *node_json(const struct topology *topology, const struct node *node)
{
    AUTO_FREE char *cpus = cpu_list_format(&node->cpus);
    json_t *distances = json_array();
    for (unsigned i = 0; i < topology->node_count; i++)
        json_array_append_new(distances, json_integer(node->distances[i]));
    return json_pack("{s:i, s:I, s:s, s:o, s:o}", "id", node->id, "memory_bytes",
                     (json_int_t)node->memory_bytes, "cpus", cpus, "cores",
                     cores_json(topology, node), "distances", distances);
}

static json_t *link_json(const struct pci_device *device)
{
    if (device->width == 0)
        return json_null();
    return json_pack("{s:f, s:f, s:i, s:i, s:b}", "speed_gts", device->speed, "max_speed_gts",
                     device->max_speed, "width", device->width, "max_width", device->max_width,
                     "below_max_width", device->width < device->max_width);
}

static json_t *gpus_on_same_switch(const struct topology *topology, const struct pci_device *device)
{
    json_t *addresses = json_array();
    for (size_t i = 0; *device->switch_address && i < topology->gpus.count; i++) {
        const struct pci_device *gpu = &topology->gpus.items[i];
        if (gpu != device && strcmp(gpu->switch_address, device->switch_address) == 0)
            json_array_append_new(addresses, json_string(gpu->address));
    }
    return addresses;
}

static json_t *device_json(const struct topology *topology, const struct pci_device *device,
                           const struct node *node)
{
    return json_pack("{s:s, s:o, s:o, s:s?, s:o}", "address", device->address, "node",
                     node ? json_integer(node->id) : json_null(), "link", link_json(device),
                     "switch", *device->switch_address ? device->switch_address : NULL,
                     "shares_switch_with", gpus_on_same_switch(topology, device));
}

static json_t *gpu_json(const struct topology *topology, const struct pci_device *gpu)
{
    const char *source = NULL;
    const struct node *node =
        topology_node_of_gpu(topology, topology_root(), gpu->address, -1, &source);
    json_t *json = device_json(topology, gpu, node);
    json_object_set_new(json, "node_source", json_pack("s?", source));
    return json;
}

static json_t *drive_json(const struct topology *topology, const struct pci_device *drive)
{
    json_t *json = device_json(topology, drive, topology_node(topology, drive->node));
    json_object_update_new(json,
                           json_pack("{s:s, s:s}", "name", drive->name, "model", drive->model));
    return json;
}

static json_t *hardware_json(void)
{
    AUTO(topology) struct topology topology = {0};
    if (topology_read_nodes(&topology, topology_root()) < 0 ||
        topology_read_devices(&topology, topology_root()) < 0)
        return NULL;
    json_t *nodes = json_array(), *gpus = json_array(), *drives = json_array();
    for (unsigned i = 0; i < topology.node_count; i++)
        json_array_append_new(nodes, node_json(&topology, &topology.nodes[i]));
    for (size_t i = 0; i < topology.gpus.count; i++)
        json_array_append_new(gpus, gpu_json(&topology, &topology.gpus.items[i]));
    for (size_t i = 0; i < topology.drives.count; i++)
        json_array_append_new(drives, drive_json(&topology, &topology.drives.items[i]));
    return json_pack("{s:o, s:o, s:o}", "nodes", nodes, "gpus", gpus, "nvme", drives);
}

static json_t *pages_json(const Wire__StreamPlacement *placement)
{
    if (placement->n_page_nodes == 0 || placement->n_page_nodes != placement->n_page_counts)
        return json_null();
    json_t *pages = json_object();
    for (size_t i = 0; i < placement->n_page_nodes; i++) {
        char node[16];
        snprintf(node, sizeof(node), "%u", placement->page_nodes[i]);
        json_object_set_new(pages, node, json_integer(placement->page_counts[i]));
    }
    return pages;
}

static json_t *stream_json(const Wire__StreamStatus *stream)
{
    const Wire__StreamPlacement *placement = stream->placement;
    /* clang-format off */
    return json_pack(
        "{s:I, s:s, s:s, s:i, s:s?, s:i, s:s, s:i, s:b, s:I, s:i, s:o}",
        "id", (json_int_t)stream->id,
        "name", stream->name,
        "source", stream->source,
        "pid", stream->pid,
        "gpu", *stream->gpu ? stream->gpu : NULL,
        "node", placement->node,
        "reason", placement->reason,
        "workers_node", placement->workers_node,
        "may_borrow", placement->may_borrow,
        "borrowed_rows", (json_int_t)placement->borrowed_rows,
        "ring_node", placement->ring_node,
        "ring_pages", pages_json(placement));
    /* clang-format on */
}

static json_t *engine_json(const Wire__EngineStatus *engine)
{
    json_t *pools = json_array(), *streams = json_array();
    for (size_t i = 0; i < engine->n_pools; i++) {
        const Wire__PoolStatus *pool = engine->pools[i];
        json_array_append_new(pools, json_pack("{s:i, s:i, s:s}", "node", pool->node, "workers",
                                               pool->workers, "cpus", pool->cpus));
    }
    for (size_t i = 0; i < engine->n_streams; i++) {
        if (engine->streams[i]->placement)
            json_array_append_new(streams, stream_json(engine->streams[i]));
    }
    return json_pack("{s:i, s:b, s:o, s:o}", "pid", engine->pid, "answering", engine->answering,
                     "pools", pools, "streams", streams);
}

/* Takes `engines`. */
static int show(json_t *engines, const char *daemon_error, bool as_json)
{
    json_auto_t *report = hardware_json();
    json_t *daemon = json_pack("{s:o, s:s?}", "engines", engines, "daemon_error", daemon_error);
    if (json_object_update_new(report, daemon) < 0)
        return print_json(NULL);
    if (as_json)
        return print_json(json_incref(report));
    topo_print(report);
    return EXIT_SUCCESS;
}

int show_topo(const Wire__Status *status, bool as_json)
{
    json_t *engines = json_array();
    for (size_t i = 0; i < status->n_engines; i++)
        json_array_append_new(engines, engine_json(status->engines[i]));
    return show(engines, NULL, as_json);
}

int show_topo_without_daemon(const struct error *error, bool as_json)
{
    char text[2 * sizeof(error->text)];
    return show(json_array(), text_escape(text, sizeof(text), error->text), as_json);
}

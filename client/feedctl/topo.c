/* feedctl topo: the hardware, and where the daemon has put each stream on it. */
#include <stdio.h>
#include <string.h>

#include "client/feedctl/feedctl.h"
#include "common/text.h"
#include "common/util.h"
#include "host/topology.h"

/* The text, which is printed from the JSON report. */

static long long integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Empty for null. */
static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static void print_each(const json_t *object, const char *key, void (*print)(const json_t *item))
{
    const json_t *items = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(items); i++)
        print(json_array_get(items, i));
}

static void print_distance(const json_t *distance)
{
    printf(" %lld", (long long)json_integer_value(distance));
}

static void print_node(const json_t *node)
{
    printf("node %lld: ", integer(node, "id"));
    size_t cores = json_array_size(json_object_get(node, "cores"));
    if (*text(node, "cpus"))
        printf("CPUs %s on %zu core%s, ", text(node, "cpus"), cores, cores == 1 ? "" : "s");
    else
        printf("no CPUs, ");
    if (integer(node, "memory_bytes"))
        printf("%.1f GiB, distances", (double)integer(node, "memory_bytes") / GIB);
    else
        printf("no memory, distances");
    print_each(node, "distances", print_distance);
    putchar('\n');
}

static void print_link(const json_t *link)
{
    if (json_is_null(link)) {
        printf("link unknown");
        return;
    }
    double speed = json_real_value(json_object_get(link, "speed_gts"));
    double max_speed = json_real_value(json_object_get(link, "max_speed_gts"));
    printf("PCIe x%lld", integer(link, "width"));
    if (json_is_true(json_object_get(link, "below_max_width")))
        printf(" (BELOW its x%lld)", integer(link, "max_width"));
    if (speed > 0)
        printf(" at %g GT/s", speed);
    if (speed > 0 && speed < max_speed)
        printf(" of %g", max_speed);
}

static void print_address(const json_t *address)
{
    printf(" %s", json_string_value(address));
}

static void print_connection(const json_t *device)
{
    if (json_is_null(json_object_get(device, "node")))
        printf("node unknown, ");
    else
        printf("node %lld, ", integer(device, "node"));
    print_link(json_object_get(device, "link"));
    if (*text(device, "switch"))
        printf(", switch %s", text(device, "switch"));
    if (json_array_size(json_object_get(device, "shares_switch_with")))
        printf(" shared with GPU");
    print_each(device, "shares_switch_with", print_address);
    putchar('\n');
}

static void print_gpu(const json_t *gpu)
{
    printf("GPU %s: ", text(gpu, "address"));
    print_connection(gpu);
}

static void print_drive(const json_t *drive)
{
    printf("NVMe %s", text(drive, "address"));
    if (*text(drive, "name"))
        printf(" (%s, %s)", text(drive, "name"), text(drive, "model"));
    printf(": ");
    print_connection(drive);
}

static void print_pool(const json_t *pool)
{
    printf("  node %lld: workers %lld, on CPUs %s\n", integer(pool, "node"),
           integer(pool, "workers"), text(pool, "cpus"));
}

static void print_pages(json_t *pages)
{
    const char *node, *separator = "";
    const json_t *count;
    if (json_is_null(pages))
        printf("unknown");
    json_object_foreach (pages, node, count) {
        printf("%s%lld on node %s", separator, (long long)json_integer_value(count), node);
        separator = ", ";
    }
    putchar('\n');
}

static void print_stream(const json_t *stream)
{
    printf("\n  stream %lld%s%s: %s\n", integer(stream, "id"), *text(stream, "name") ? " " : "",
           text(stream, "name"), text(stream, "source"));
    if (*text(stream, "gpu"))
        printf("    GPU      %s\n", text(stream, "gpu"));
    printf("    node     %lld: %s\n", integer(stream, "node"), text(stream, "reason"));
    printf("    workers  of node %lld", integer(stream, "workers_node"));
    if (json_is_true(json_object_get(stream, "may_borrow")))
        printf(", and idle ones when it is behind (%lld rows so far)",
               integer(stream, "borrowed_rows"));
    printf("\n    ring     meant for node %lld; sampled pages: ", integer(stream, "ring_node"));
    print_pages(json_object_get(stream, "ring_pages"));
}

static void print_engine(const json_t *engine)
{
    bool answering = json_is_true(json_object_get(engine, "answering"));
    printf("\nengine %lld%s\n", integer(engine, "pid"), answering ? "" : ": not answering");
    print_each(engine, "pools", print_pool);
    print_each(engine, "streams", print_stream);
}

static void topo_print(const json_t *report)
{
    print_each(report, "nodes", print_node);
    print_each(report, "gpus", print_gpu);
    print_each(report, "nvme", print_drive);
    print_each(report, "engines", print_engine);
    if (*text(report, "daemon_error"))
        printf("\nno streams to show: %s\n", text(report, "daemon_error"));
}

/* The report, as JSON. */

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

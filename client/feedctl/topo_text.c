#include <stdbool.h>
#include <stdio.h>

#include "client/feedctl/topo_text.h"
#include "common/util.h"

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

void topo_print(const json_t *report)
{
    print_each(report, "nodes", print_node);
    print_each(report, "gpus", print_gpu);
    print_each(report, "nvme", print_drive);
    print_each(report, "engines", print_engine);
    if (*text(report, "daemon_error"))
        printf("\nno streams to show: %s\n", text(report, "daemon_error"));
}

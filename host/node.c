#include "host/node.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "host/gpu_sampler.h"
#include "host/kernel_files.h"
#include "proto/channel.h"

#define SECTOR_SIZE 512 /* in diskstats, whatever the disk's own */

/* The columns of /proc/stat. A guest's time is part of USER and NICE. */
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    CPU_COLUMNS
};

/* The columns of /proc/diskstats, after the name. */
enum {
    READS = 0,
    SECTORS_READ = 2,
    READ_MS = 3,
    BUSY_MS = 9,
    DISK_COLUMNS = 10
};

/* Adds a copy of `message` to a repeated field. */
static bool append(void *field, size_t *count, size_t *capacity, const ProtobufCMessage *message)
{
    if (array_reserve(field, capacity, *count + 1, sizeof(void *)) < 0)
        return false;
    void **messages = *(void ***)field;
    messages[*count] = wire_copy(message);
    if (!messages[*count])
        return false;
    ++*count;
    return true;
}

static bool parse_cpu(const char *line, Wire__Cpu *cpu)
{
    uint64_t numbers[1 + CPU_COLUMNS] = {0};
    if (strncmp(line, "cpu", 3) != 0 || !isdigit((unsigned char)line[3]))
        return false;
    procfs_numbers(line + 3, numbers, ARRAY_SIZE(numbers));
    const uint64_t *ticks = numbers + 1;
    double ticks_per_second = (double)sysconf(_SC_CLK_TCK);
    uint64_t busy = ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ];
    cpu->id = (uint32_t)numbers[0];
    cpu->seconds = (double)(busy + ticks[IDLE] + ticks[IOWAIT] + ticks[STEAL]) / ticks_per_second;
    cpu->busy_seconds = (double)busy / ticks_per_second;
    cpu->iowait_seconds = (double)ticks[IOWAIT] / ticks_per_second;
    cpu->steal_seconds = (double)ticks[STEAL] / ticks_per_second;
    return true;
}

static bool describe_cpus(const char *root, Wire__Node *node)
{
    static const char running_key[] = "procs_running ";
    AUTO(file) FILE *file = procfs_open(root, "proc/stat");
    AUTO_FREE char *line = NULL;
    uint64_t running = 0;
    for (size_t size = 0, capacity = 0; file && getline(&line, &size, file) > 0;) {
        Wire__Cpu cpu = WIRE__CPU__INIT;
        if (parse_cpu(line, &cpu) && !append(&node->cpus, &node->n_cpus, &capacity, &cpu.base))
            return false;
        if (strncmp(line, running_key, strlen(running_key)) == 0)
            procfs_numbers(line + strlen(running_key), &running, 1);
    }
    node->runnable = (uint32_t)(MAX(running, 1) - 1); /* not counting this thread */
    return true;
}

/* The first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS". */
static bool read_pressure(const char *root, const char *name, double *seconds)
{
    static const char key[] = "total=";
    AUTO(file) FILE *file = procfs_open(root, name);
    char line[128];
    const char *total = file && fgets(line, sizeof(line), file) ? strstr(line, key) : NULL;
    if (total)
        *seconds = strtod(total + strlen(key), NULL) / 1e6;
    return total;
}

static bool describe_pressure(const char *root, Wire__Node *node)
{
    Wire__Pressure pressure = WIRE__PRESSURE__INIT;
    if (!read_pressure(root, "proc/pressure/cpu", &pressure.cpu_seconds))
        return true;
    read_pressure(root, "proc/pressure/memory", &pressure.memory_seconds);
    read_pressure(root, "proc/pressure/io", &pressure.io_seconds);
    return (node->pressure = wire_copy(&pressure.base));
}

/* Partitions are not in /sys/block, which spells a name's '/' as '!'. */
static bool is_whole_disk(const char *root, const char *name)
{
    if (strncmp(name, "ram", 3) == 0 || strncmp(name, "zram", 4) == 0)
        return false;
    AUTO_FREE char *path = text_format("%s/sys/block/%s", root, name);
    if (!path)
        return false;
    for (char *slash = path + strlen(path) - strlen(name); (slash = strchr(slash, '/'));)
        *slash = '!';
    return access(path, F_OK) == 0;
}

static bool describe_disks(const char *root, Wire__Node *node)
{
    AUTO(file) FILE *file = procfs_open(root, "proc/diskstats");
    AUTO_FREE char *line = NULL;
    for (size_t size = 0, capacity = 0; file && getline(&line, &size, file) > 0;) {
        char name[64];
        int name_end = 0;
        uint64_t numbers[DISK_COLUMNS];
        if (sscanf(line, "%*s %*s %63s%n", name, &name_end) != 1 ||
            procfs_numbers(line + name_end, numbers, DISK_COLUMNS) < DISK_COLUMNS ||
            numbers[READS] == 0 || !is_whole_disk(root, name))
            continue;
        text_blot(name);
        Wire__Disk disk = WIRE__DISK__INIT;
        disk.name = name;
        disk.reads = numbers[READS];
        disk.bytes_read = numbers[SECTORS_READ] * SECTOR_SIZE;
        disk.read_seconds = (double)numbers[READ_MS] / 1e3;
        disk.busy_seconds = (double)numbers[BUSY_MS] / 1e3;
        if (!append(&node->disks, &node->n_disks, &capacity, &disk.base))
            return false;
    }
    return true;
}

static bool describe_gpus(Wire__Node *node)
{
    struct gpu_samples samples;
    gpu_sampler_get(&samples);
    for (size_t i = 0, capacity = 0; i < samples.count; i++) {
        Wire__GpuUse gpu = WIRE__GPU_USE__INIT;
        gpu.pci_bus_id = samples.items[i].address;
        gpu.idle_share = samples.items[i].idle_share;
        if (!append(&node->gpus, &node->n_gpus, &capacity, &gpu.base))
            return false;
    }
    return true;
}

struct node_memory node_memory_read(const char *root)
{
    uint64_t total = 0, available = 0, swap = 0, free_swap = 0;
    const struct procfs_key sizes[] = {
        {"MemTotal:", &total},
        {"MemAvailable:", &available},
        {"SwapTotal:", &swap},
        {"SwapFree:", &free_swap},
    };
    procfs_read_keys(root, "proc/meminfo", sizes, ARRAY_SIZE(sizes));

    uint64_t swapped_in = 0, swapped_out = 0, faults = 0, refaulted = 0;
    const struct procfs_key events[] = {
        {"pswpin ", &swapped_in},
        {"pswpout ", &swapped_out},
        {"pgmajfault ", &faults},
        {"workingset_refault_file ", &refaulted},
        {"workingset_refault ", &refaulted}, /* its name before Linux 5.9 */
    };
    procfs_read_keys(root, "proc/vmstat", events, ARRAY_SIZE(events));

    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    return (struct node_memory){
        .bytes = total * KIB,
        .available_bytes = available * KIB,
        .swap_used_bytes = (swap - MIN(swap, free_swap)) * KIB,
        .swapped_in_bytes = swapped_in * page_size,
        .swapped_out_bytes = swapped_out * page_size,
        .major_faults = faults,
        .refaulted_bytes = refaulted * page_size,
    };
}

static void describe_memory(const char *root, Wire__Node *node)
{
    struct node_memory memory = node_memory_read(root);
    node->memory_bytes = memory.bytes;
    node->available_bytes = memory.available_bytes;
    node->swap_used_bytes = memory.swap_used_bytes;
    node->swapped_in_bytes = memory.swapped_in_bytes;
    node->swapped_out_bytes = memory.swapped_out_bytes;
    node->major_faults = memory.major_faults;
    node->refaulted_bytes = memory.refaulted_bytes;
}

Wire__Node *node_describe(const char *root)
{
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof(hostname) - 1);
    text_blot(hostname);
    Wire__Node basics = WIRE__NODE__INIT;
    basics.hostname = hostname;
    basics.seconds = (double)now_ns() / NS_PER_S;
    describe_memory(root, &basics);

    Wire__Node *node = wire_copy(&basics.base);
    if (node && describe_cpus(root, node) && describe_pressure(root, node) &&
        describe_disks(root, node) && describe_gpus(node))
        return node;
    node_free(node);
    return NULL;
}

void node_free(Wire__Node *node)
{
    if (node)
        wire__node__free_unpacked(node, NULL);
}

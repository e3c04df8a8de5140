/* The machine: CPU, memory, storage and GPUs. */
#include "client/feedctl/share.h"
#include "client/feedctl/top/glyph.h"
#include "client/feedctl/top/panels.h"
#include "client/feedctl/top/units.h"
#include "common/util.h"

#define CORES_BESIDE_TOTAL 16
#define BARS_IN_GROUP 8
#define LEGEND_WIDTH 12
#define NEARLY_FULL 0.9
#define NOTABLE_SHARE 0.1

static enum style warn_if(bool is_notable)
{
    return is_notable ? WARNING : PLAIN;
}

static void draw_share(struct canvas *canvas, const char *name, double share)
{
    canvas_figure(canvas, name, warn_if(share >= NOTABLE_SHARE), "%s", brief_share(share).text);
}

static Wire__Cpu sum_cpus(const Wire__Node *node, size_t first, size_t count)
{
    Wire__Cpu sum = WIRE__CPU__INIT;
    for (size_t i = first; i < MIN(first + count, node->n_cpus); i++) {
        sum.seconds += node->cpus[i]->seconds;
        sum.busy_seconds += node->cpus[i]->busy_seconds;
        sum.iowait_seconds += node->cpus[i]->iowait_seconds;
        sum.steal_seconds += node->cpus[i]->steal_seconds;
    }
    return sum;
}

static void draw_bars(struct canvas *canvas, const Wire__Node *node, size_t first, size_t bars,
                      size_t cores_in_bar)
{
    for (size_t bar = 0; bar < bars && first < node->n_cpus; bar++, first += cores_in_bar) {
        Wire__Cpu sum = sum_cpus(node, first, cores_in_bar);
        double busy = share_of(sum.busy_seconds, sum.seconds);
        canvas_put(canvas, PLAIN, bar == 0 ? "  " : bar % BARS_IN_GROUP ? "" : " ");
        canvas_put(canvas, busy >= NEARLY_FULL ? WARNING : GOOD, glyph_of_level(busy));
    }
}

static void draw_cores(struct canvas *canvas, const Wire__Node *node, int lines)
{
    canvas_label(canvas, LABEL, "Cores");
    size_t groups =
        (size_t)MAX((canvas_columns_left(canvas) - LEGEND_WIDTH) / (BARS_IN_GROUP + 1), 1);
    size_t cores_in_bar = 1;
    while (groups * BARS_IN_GROUP * cores_in_bar * (size_t)lines < node->n_cpus)
        cores_in_bar *= 2;
    size_t all_groups = div_round_up(node->n_cpus, cores_in_bar * BARS_IN_GROUP);
    size_t bars = BARS_IN_GROUP * div_round_up(all_groups, div_round_up(all_groups, groups));
    for (size_t first = 0; first < node->n_cpus; first += bars * cores_in_bar) {
        if (first > 0)
            canvas_label(canvas, LABEL, "");
        draw_bars(canvas, node, first, bars, cores_in_bar);
        if (first == 0 && cores_in_bar > 1)
            canvas_figure(canvas, "", FAINT, "%zu to a bar", cores_in_bar);
        canvas_end_line(canvas);
    }
}

/* Draws the CPUs used by all engines, and the worst cgroup throttling of any. */
static void draw_engine_cpu(struct canvas *canvas, const Wire__Status *window)
{
    double cpus = 0, throttled = 0;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineUsage *usage = window->engines[i]->usage;
        if (usage) {
            cpus += share_of(usage->cpu_seconds, usage->seconds);
            throttled = MAX(throttled, share_of(usage->throttled_seconds, usage->seconds));
        }
    }
    if (throttled > 0)
        draw_share(canvas, "throttled", throttled);
    canvas_figure(canvas, "engines", PLAIN, "%.1f cores", cpus);
}

static void draw_cpu(struct canvas *canvas, const Wire__Status *window, int core_lines)
{
    const Wire__Node *node = window->node;
    Wire__Cpu all = sum_cpus(node, 0, node->n_cpus);
    canvas_label(canvas, LABEL, "CPU");
    canvas_figure(canvas, "", STRONG, "%s of %zu",
                  brief_share(share_of(all.busy_seconds, all.seconds)).text, node->n_cpus);
    if (node->n_cpus <= CORES_BESIDE_TOTAL)
        draw_bars(canvas, node, 0, node->n_cpus, 1);
    canvas_figure(canvas, "run queue", warn_if(node->runnable > 2 * node->n_cpus), "%u",
                  node->runnable);
    draw_engine_cpu(canvas, window);
    draw_share(canvas, "iowait", share_of(all.iowait_seconds, all.seconds));
    draw_share(canvas, "steal", share_of(all.steal_seconds, all.seconds));
    canvas_end_line(canvas);
    if (node->n_cpus > CORES_BESIDE_TOTAL)
        draw_cores(canvas, node, core_lines);
}

static void draw_pressure(struct canvas *canvas, const Wire__Node *node)
{
    canvas_label(canvas, LABEL, "Pressure");
    draw_share(canvas, "cpu", share_of(node->pressure->cpu_seconds, node->seconds));
    draw_share(canvas, "memory", share_of(node->pressure->memory_seconds, node->seconds));
    draw_share(canvas, "io", share_of(node->pressure->io_seconds, node->seconds));
    canvas_end_line(canvas);
}

static void draw_engine_memory(struct canvas *canvas, const Wire__Status *window)
{
    double resident = 0, pinned = 0;
    for (size_t i = 0; i < window->n_engines; i++) {
        const Wire__EngineStatus *engine = window->engines[i];
        resident += engine->usage ? (double)engine->usage->resident_bytes : 0;
        for (size_t j = 0; j < engine->n_streams; j++)
            pinned += (double)engine->streams[j]->pinned_bytes;
    }
    canvas_figure(canvas, "engines", PLAIN, "%s", brief_bytes(resident).text);
    if (pinned > 0)
        canvas_figure(canvas, "pinned", PLAIN, "%s", brief_bytes(pinned).text);
}

static void draw_memory(struct canvas *canvas, const Wire__Status *window)
{
    const Wire__Node *node = window->node;
    double all = (double)node->memory_bytes, used = MAX(all - (double)node->available_bytes, 0);
    double swapped = (double)node->swapped_in_bytes + (double)node->swapped_out_bytes;
    canvas_label(canvas, LABEL, "Memory");
    canvas_figure(canvas, "", share_of(used, all) >= NEARLY_FULL ? WARNING : STRONG, "%s of %s",
                  brief_bytes(used).text, brief_bytes(all).text);
    canvas_figure(canvas, "swap", PLAIN, "%s", brief_bytes((double)node->swap_used_bytes).text);
    if (swapped > 0)
        canvas_figure(canvas, "swapping", CRITICAL, "%s/s",
                      brief_bytes(share_of(swapped, node->seconds)).text);
    canvas_figure(canvas, "major faults", PLAIN, "%s/s",
                  brief_count(share_of((double)node->major_faults, node->seconds)).text);
    draw_engine_memory(canvas, window);
    canvas_end_line(canvas);
}

static void draw_storage(struct canvas *canvas, const Wire__Node *node)
{
    double bytes = 0, reads = 0, latencies = 0;
    const Wire__Disk *busiest = node->disks[0];
    for (size_t i = 0; i < node->n_disks; i++) {
        const Wire__Disk *disk = node->disks[i];
        bytes += (double)disk->bytes_read;
        reads += (double)disk->reads;
        latencies += disk->read_seconds;
        busiest = disk->busy_seconds > busiest->busy_seconds ? disk : busiest;
    }
    double busy = share_of(busiest->busy_seconds, node->seconds);
    canvas_label(canvas, LABEL, "Storage");
    canvas_figure(canvas, "", STRONG, "%s/s", brief_bytes(share_of(bytes, node->seconds)).text);
    canvas_figure(canvas, "reads", PLAIN, "%s/s", brief_count(share_of(reads, node->seconds)).text);
    canvas_figure(canvas, "latency", PLAIN, "%s",
                  reads > 0 ? brief_time(latencies / reads).text : "-");
    canvas_figure(canvas, "busiest", warn_if(busy >= NEARLY_FULL), "%s %s", busiest->name,
                  brief_share(busy).text);
    canvas_end_line(canvas);
}

static void draw_gpus(struct canvas *canvas, const Wire__Node *node)
{
    canvas_label(canvas, LABEL, "GPU idle");
    for (size_t i = 0; i < node->n_gpus; i++)
        draw_share(canvas, "", node->gpus[i]->idle_share);
    canvas_end_line(canvas);
}

void draw_node(struct canvas *canvas, const Wire__Status *window, int core_lines)
{
    const Wire__Node *node = window->node;
    if (!node)
        return;
    if (node->n_cpus > 0)
        draw_cpu(canvas, window, core_lines);
    if (node->memory_bytes > 0)
        draw_memory(canvas, window);
    if (node->n_disks > 0)
        draw_storage(canvas, node);
    if (node->pressure)
        draw_pressure(canvas, node);
    if (node->n_gpus > 0)
        draw_gpus(canvas, node);
}

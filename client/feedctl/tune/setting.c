#include "client/feedctl/tune/setting.h"

#include "client/feedctl/tune/document.h"
#include "common/cleanup.h"
#include "common/util.h"
#include "host/topology.h"

static const char *const memory_names[] = {"pageable", "pinned", "device", NULL};

enum batch_memory memory_of_spec(const struct spec *spec)
{
    if (spec->options.device_type == FEEDD_DEVICE_CUDA)
        return MEMORY_DEVICE;
    return spec->options.pin_memory ? MEMORY_PINNED : MEMORY_PAGEABLE;
}

unsigned usable_cpu_count(void)
{
    struct cpuset usable = {0};
    cpuset_add_affinity(&usable, 0);
    return MAX(1, cpuset_count(&usable));
}

/* Takes `wanted` CPUs, evenly spaced and ending with the last, since CPU 0 is the busiest. */
static void take_evenly(struct cpuset *taken, const struct cpuset *from, unsigned wanted)
{
    unsigned count = cpuset_count(from), credit = 0;
    for (unsigned cpu = 0; cpu < CPUSET_MAX; cpu++) {
        if (cpuset_has(from, cpu) && (credit += MIN(wanted, count)) >= count) {
            credit -= count;
            cpuset_add(taken, cpu);
        }
    }
}

int setting_cpus(const struct setting *setting, struct cpuset *cpus, struct error *error)
{
    AUTO(topology) struct topology topology = {0};
    if (topology_read_nodes(&topology, topology_root()) < 0)
        return fail_no_memory(error);
    struct cpuset usable = {0}, siblings;
    cpuset_add_affinity(&usable, 0);
    struct cpuset cores = topology_one_per_core(&topology, &usable);
    CPU_XOR_S(sizeof(siblings), siblings.parts, usable.parts, cores.parts);
    *cpus = (struct cpuset){0};
    take_evenly(cpus, &cores, setting->workers);
    take_evenly(cpus, &siblings, setting->workers - cpuset_count(cpus));
    return 0;
}

char *setting_cpu_list(const struct setting *setting)
{
    struct cpuset cpus;
    struct error error;
    bool is_known = setting->pins_workers && setting_cpus(setting, &cpus, &error) == 0;
    return is_known ? cpu_list_format(&cpus) : NULL;
}

char *setting_describe(const struct setting *setting, char text[SETTING_TEXT_SIZE])
{
    static const char *const batches[] = {"", ", pinned batches", ", batches on the GPU"};
    snprintf(text, SETTING_TEXT_SIZE, "%u %sworker%s, prefetch %u%s", setting->workers,
             setting->pins_workers ? "pinned " : "", setting->workers == 1 ? "" : "s",
             setting->prefetch, batches[setting->memory]);
    return text;
}

json_t *setting_json(const struct setting *setting)
{
    AUTO_FREE char *cpus = setting_cpu_list(setting);
    return json_pack("{s:i, s:b, s:s?, s:i, s:s}", "workers", setting->workers, "pin_workers",
                     setting->pins_workers, "cpus", cpus, "prefetch", setting->prefetch,
                     "batch_memory", memory_names[setting->memory]);
}

int setting_parse(const json_t *json, struct setting *setting, struct error *error)
{
    unsigned memory;
    if (document_count(json, "workers", 1, MAX_WORKERS, &setting->workers, error) < 0 ||
        document_count(json, "prefetch", 1, MAX_PREFETCH, &setting->prefetch, error) < 0 ||
        document_choice(json, "batch_memory", memory_names, &memory, error) < 0)
        return error->code;
    const json_t *pins = json_object_get(json, "pin_workers");
    setting->pins_workers = json_is_true(pins);
    setting->memory = memory;
    return json_is_boolean(pins) ? 0 : document_refuse(json, "pin_workers", "true or false", error);
}

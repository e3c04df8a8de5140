/* What tune varies. */
#pragma once

#include "client/feedctl/tune/spec.h"
#include "common/cpuset.h"
#include "proto/channel.h"

#define SETTING_TEXT_SIZE 96

/* Where batches arrive. From the host, a trainer with a GPU copies them itself. */
enum batch_memory {
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE
};

struct setting {
    unsigned workers, prefetch;
    bool pins_workers; /* the daemon has only as many CPUs as workers */
    enum batch_memory memory;
};

enum batch_memory memory_of_spec(const struct spec *spec);

/* The number of CPUs that this process may use. */
unsigned usable_cpu_count(void);

/* The CPUs for pinned workers: whole cores first, and spread over the machine. */
int setting_cpus(const struct setting *setting, struct cpuset *cpus, struct error *error);

/* setting_cpus() as in "0-3,8", for the caller to free. NULL without pinning or memory. */
char *setting_cpu_list(const struct setting *setting);

/* Such as "4 pinned workers, prefetch 3". Returns `text`. */
char *setting_describe(const struct setting *setting, char text[SETTING_TEXT_SIZE]);

json_t *setting_json(const struct setting *setting);
int setting_parse(const json_t *json, struct setting *setting, struct error *error);

/* The settings of feedd.conf. Parsing is pure: it opens no file and looks up no name. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define CONFIG_MAX_SIZE (1 << 20)
#define ADDRESS_SIZE 64

/* What is budgeted. Memory is in bytes, and device memory is for each GPU. */
enum resource {
    RESOURCE_MEMORY,
    RESOURCE_PINNED_MEMORY,
    RESOURCE_DEVICE_MEMORY,
    RESOURCE_STREAMS,
    RESOURCE_CONNECTIONS,
    RESOURCE_ENGINES,
    RESOURCES
};

/* Where a default depends on the machine, it is 0 or empty here. */
struct config {
    char cache_dir[PATH_MAX];
    uint64_t cache_size, memory_cache, workers;
    bool seek_tables, staging;
    char io[16], direct_io[16], simd[16];
    double engine_timeout, engine_idle_exit, client_timeout, alert_window; /* seconds */
    uint64_t memory_reserve;
    char metrics_listen[ADDRESS_SIZE];
    bool metrics_names;

    char admin_group[256];
    bool allow_foreign_root, seccomp;

    uint64_t node[RESOURCES], user[RESOURCES];
    uint64_t engine_memory;
};

extern const struct config config_defaults;

/* Applies the file's text to `config`. Errors begin with "line N: ", and leave it half set. */
int config_parse(struct config *config, const char *bytes, size_t size, struct error *error);

/* Sets the key that a flag such as "--cache-size" stands for. */
int config_set_flag(struct config *config, const char *flag, const char *value,
                    struct error *error);

/* Parses a time as the settings do, for a flag that is no setting. */
int config_parse_seconds(const char *flag, const char *text, double *seconds, struct error *error);

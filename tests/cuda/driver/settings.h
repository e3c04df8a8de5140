/* What the environment asks for. README.md lists the variables. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "tests/cuda/api.h"

#define MAX_DEVICES 16

enum ipc_mode {
    IPC_WORKS,
    IPC_REFUSED,
    IPC_DETACHED,
};

struct gpu {
    int index; /* on the machine, whatever this process calls it */
    int numa_node;
    CUuuid uuid;
    char bus_id[32];
};

struct settings {
    char dir[PATH_MAX];
    struct gpu visible[MAX_DEVICES];
    int visible_count;
    uint64_t memory_bytes, delay_ns, upload_ns;
    bool exclusive, mps;
    enum ipc_mode ipc;
    int driver_version;
    struct {
        char function[64];
        uint64_t nth;
        int code;
    } fault;
    struct {
        char function[64];
        long from;
    } skip;
    const char *malformed; /* the name of a variable that made no sense */
};

/* Constant once cuInit() has succeeded. */
extern struct settings settings;

void settings_read(void);

/* Opens a file in the machine's folder, which processes of several users may share. */
int machine_open(const char *name, int flags);
void machine_unlink(const char *name);
void machine_append(const char *name, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

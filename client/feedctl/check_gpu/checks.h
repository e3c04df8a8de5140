/* Checks that a hand-off path gives the right bytes, and measurements of how fast it does. */
#pragma once

#include "client/feedctl/check_gpu/rig.h"

/* Each check returns 0 if it passed, or a negative errno with the cause in `error`. */

/* The consumer's GPU runs far behind its CPU, so a slot that is reused early shows. */
int check_busy_consumer(const struct rig *rig, enum rig_target path, struct error *error);

/* A held batch must stay intact, the loader must recover, and device memory must be freed. */
int check_engine_killed(const struct rig *rig, enum rig_target path, struct error *error);

/* A client that is forked before CUDA is first used, and waits to be told to load. */
struct victim {
    pid_t pid;
    int socket;
};

int victim_start(struct victim *victim, const struct rig *rig, enum rig_target path,
                 struct error *error);
void victim_cleanup(struct victim *victim);

/* Kills the victim. Its device memory must be freed, and a second client must be unharmed. */
int check_client_killed(const struct rig *rig, enum rig_target path, struct victim *victim,
                        struct error *error);

struct figures {
    double plain_bytes_per_second; /* from memory that CUDA allocated pinned */
    double bytes_per_second;
    double overlap;        /* the share of copy time hidden behind compute */
    int64_t context_bytes; /* device memory taken besides the slots */
};

int measure_path(const struct rig *rig, enum rig_target path, struct figures *figures,
                 struct error *error);

struct gds_figures {
    char mode[32], reason[1024]; /* as in struct feedd_stats */
    double bytes_per_second;     /* 0 if GPUDirect Storage is off */
};

/* Call rig_use_records() first. */
int measure_gds(const struct rig *rig, struct gds_figures *figures, struct error *error);

/* Pinned host memory, which the checks copy to and from. */
struct pinned {
    uint8_t *bytes;
};

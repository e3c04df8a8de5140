/*
 * A worker group is one reading thread and the workers that it feeds. Rows pass between them one at
 * a time, under the group's own lock, so a slow image holds up only one worker.
 */
#pragma once

#include "common/cpuset.h"
#include "engine/workers/scheduler.h"

/* A file from the disk costs the reading thread up to an eighth of what it costs a worker. */
#define GROUP_MAX_WORKERS 8

struct worker_group;

/* The worker group claims nothing until it has a worker. */
int worker_group_new(struct scheduler *scheduler, unsigned pool,
                     const struct reader_backend *backend, struct budget *large_images,
                     struct worker_group **created, struct error *error);

/* Waits for the group's claimed rows to finish. */
void worker_group_free(struct worker_group *group);

int worker_group_add_worker(struct worker_group *group, struct error *error);

/* Parks one worker's thread until it is added again. The last worker finishes the claimed rows. */
void worker_group_remove_worker(struct worker_group *group);

unsigned worker_group_workers(const struct worker_group *group);

/* Sets the affinity of the group's threads, including those that its reader starts. */
void worker_group_confine(struct worker_group *group, const struct cpuset *cpus);

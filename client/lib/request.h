/* The Open message of a loader, which every reconnect sends again, and a check of its replies. */
#pragma once

#include "client/lib/gpu/gpu.h"
#include "common/list.h"
#include "feedd/feedd.h"
#include "proto/channel.h"

#define USUAL_PREFETCH 3

/* `sources` stand in for the options' own. `gpu` may be NULL. */
int request_new(const struct feedd_options *options, const struct strings *sources,
                struct gpu_identity *gpu, Wire__Open **created, struct error *error);

/*
 * Checks that another engine will give the same batches. Fails with -EIO if the data has changed,
 * and with -EPROTO if the daemon has.
 */
int check_sameness(const Wire__Opened *first, const Wire__Opened *again, struct error *error);

/* Names the job, with a name that all its ranks share. */
void describe_job(char *job, size_t size);

/* Lists the CPUs on which this process may run. `cpus` has room for CPUSET_MAX. */
size_t list_own_cpus(uint32_t *cpus);

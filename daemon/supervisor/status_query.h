/* One caller's query: asks the engines that it may see, and joins their answers into a Status. */
#pragma once

#include "supervisor/tenants.h"

/* How long an answer waits for engines, and for the GPUs' figures. */
#define STATUS_QUERY_SECONDS 2.0

struct status_query;

/* Borrows `tenants` and `caller`, which is NULL to see everything. NULL if memory is short. */
struct status_query *status_query_start(struct tenants *tenants, const struct identity *caller,
                                        uint64_t trace_since_ns);
void status_query_free(struct status_query *status_query);

/* As `answered` in struct tenancy. An answer to another status query is ignored. */
void status_query_record(struct status_query *status_query, const struct tenant *tenant,
                         const Wire__Status *status);

bool status_query_is_complete(const struct status_query *status_query);

/* Fills in `status`, except the daemon's own fields. It borrows from `status_query`. */
void status_query_describe(struct status_query *status_query, Wire__Status *status);

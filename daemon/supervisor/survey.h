/* One caller's query: asks the engines that it may see, and joins their answers into a Status. */
#pragma once

#include "supervisor/tenants.h"

/* How long an answer waits for engines, and for the GPUs' figures. */
#define SURVEY_SECONDS 2.0

struct survey;

/* Borrows `tenants` and `caller`, which is NULL to see everything. NULL if memory is short. */
struct survey *survey_start(struct tenants *tenants, const struct identity *caller,
                            uint64_t trace_since_ns);
void survey_free(struct survey *survey);

/* As `answered` in struct tenancy. An answer to another survey is ignored. */
void survey_record(struct survey *survey, const struct tenant *tenant, const Wire__Status *status);

bool survey_is_complete(const struct survey *survey);

/* Fills in `status`, except the daemon's own fields. It borrows from `survey`. */
void survey_describe(struct survey *survey, Wire__Status *status);

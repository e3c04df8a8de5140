/* Turns jobs' reads into requests to storage: neighbours merged, and aligned if need be. */
#pragma once

#include "engine/workers/job.h"
#include "store/buffers.h"

/* Submits the reads of `jobs`, which it reorders. Jobs that lack memory fail and join `ended`. */
void transfers_submit(struct reader *reader, struct buffers *buffers, struct job **jobs,
                      size_t count, struct job_list *ended);

/* Takes a finished request. Its jobs get their bytes or its error, and join `ended`. */
void transfer_finish(struct read_request *read, struct job_list *ended);

#include "engine/job.h"

#include <inttypes.h>
#include <string.h>

#include "common/util.h"
#include "order/order.h"

#define MAX_FAILURES_PER_ROW 100

static uint8_t *id_in_slot(const struct job *job)
{
    return job->batch->slot + job->batch->pipeline->layout.ids_offset + job->row * sizeof(job->id);
}

static void plan_read(struct job *job)
{
    job->error.code = 0;
    pipeline_locate(job->batch->pipeline, job->id, &job->location, &job->read, &job->error);
}

struct job *job_new(struct batch *batch, uint32_t row)
{
    struct job *job = malloc(sizeof(*job));
    if (!job) {
        struct error error;
        fail_no_memory(&error);
        report_fatal(&batch->report, row, NULL, &error);
        batch_settle(batch, 1, &(struct work){0});
        return NULL;
    }
    const struct pipeline *pipeline = batch->pipeline;
    const struct ring_request *request = &batch->request;
    /* The error's text and the path are kilobytes that need no zeroing. */
    memset(job, 0, offsetof(struct job, error));
    job->batch = batch;
    job->row = row;
    job->key = (struct draw_key){pipeline->seed, request->epoch,
                                 request->position + (uint64_t)row * request->stride};
    if (request->flags & RING_REQUEST_HAS_IDS)
        memcpy(&job->id, id_in_slot(job), sizeof(job->id));
    else
        job->id = order_sample(job->key, pipeline->source->samples, pipeline->shuffle);

    job->location.path[0] = '\0';
    if (job->id < pipeline->source->samples)
        plan_read(job);
    else
        fail(&job->error, EINVAL, "index %" PRId64 " is not in the dataset", (int64_t)job->id);
    return job;
}

bool job_begin_read(struct job *job)
{
    if (job->error.code || !job->batch->pipeline->needs_bytes || !batch_is_wanted(job->batch))
        return false;
    job->read.data = malloc(job->read.length + 1);
    if (!job->read.data)
        fail_no_memory(&job->error);
    job->read_began_ns = now_ns();
    return job->read.data != NULL;
}

void job_end_read(struct job *job)
{
    job->work.read_ns += now_ns() - job->read_began_ns;
    job->work.bytes_read += job->read.done;
}

static int fill_row(struct job *job, struct tools *tools)
{
    const struct batch *batch = job->batch;
    /* A client may flip its generation back, after the read was left out as unwanted. */
    if (batch->pipeline->needs_bytes && !job->read.data)
        return fail(&job->error, ECANCELED, "the request was withdrawn");

    tools->decode_ns = tools->transform_ns = 0;
    int result = pipeline_fill(batch->pipeline, tools, job->id, job->read.data, job->key,
                               batch->slot, job->row, &job->error);
    job->work.decode_ns += tools->decode_ns;
    job->work.transform_ns += tools->transform_ns;
    if (result < 0)
        return result;
    memcpy(id_in_slot(job), &job->id, sizeof(job->id));
    batch->slot[batch->pipeline->layout.valid_offset + job->row] =
        job->row < batch->request.real_rows && job->failures == 0;
    job->work.samples = 1;
    return 0;
}

/* True if a substitute is planned. */
static bool handle_failure(struct job *job)
{
    struct batch *batch = job->batch;
    const char *path = job->location.path[0] ? job->location.path : NULL;
    bool skippable = job->error.code == -EBADMSG && batch->pipeline->skip_damaged;
    if (!skippable || job->failures == MAX_FAILURES_PER_ROW) {
        if (skippable)
            error_prefix(&job->error, "damaged, like the %u samples tried before it",
                         job->failures);
        report_fatal(&batch->report, job->row, path, &job->error);
        return false;
    }
    report_skipped(&batch->report, job->row, path, &job->error);
    job->id = order_substitute(job->key, batch->pipeline->source->samples, ++job->failures);
    plan_read(job);
    return true;
}

bool job_process(struct job *job, struct tools *tools)
{
    bool failed = batch_is_wanted(job->batch) && (job->error.code || fill_row(job, tools) < 0);
    free(TAKE(job->read.data));
    if (failed && handle_failure(job))
        return true;
    batch_settle(job->batch, 1, &job->work);
    free(job);
    return false;
}

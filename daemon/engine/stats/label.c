#include "engine/stats/label.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"

void label_set_names(struct loader_label *label, const char *name, const char *job,
                     const char *source)
{
    text_escape(label->name, sizeof(label->name), name);
    text_escape(label->job, sizeof(label->job), job);
    text_escape(label->source, sizeof(label->source), source);
}

void label_describe(struct loader_label *label, Wire__StreamStatus *status)
{
    status->name = label->name;
    status->job = label->job;
    status->source = label->source;
    status->rank = label->rank;
    status->world_size = label->world_size;
    status->job_rank = label->job_rank;
    status->job_size = label->job_size;
    status->batch_size = label->batch_size;
}

const char *label_for_log(const struct loader_label *label, uint64_t id, char *text, size_t size)
{
    snprintf(text, size, "stream %" PRIu64 " (%.256s)", id,
             *label->name ? label->name : label->source);
    return text;
}

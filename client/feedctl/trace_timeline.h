/* Turns the daemon's answers, which overlap and may have gaps, into one timeline. */
#pragma once

#include "client/feedctl/trace_file.h"
#include "proto/channel.h"

struct trace_count {
    uint64_t written, missed;
};

/* Zero it, then open `file`. */
struct timeline {
    struct trace_file file;
    uint64_t began_ns;
    struct trace_count steps, batches;
    uint64_t max_new_events; /* most new steps or batches of a stream in the last answer */

    struct traced_stream *streams;
    size_t stream_count, stream_capacity;
    Wire__Node *node; /* as it was when its counters were last written */
    uint64_t node_ns;
    uint32_t daemon_pid;
};

/*
 * Writes the new events. The first status only sets each stream's starting point, so query it with
 * all the history that the daemon has.
 */
void timeline_add(struct timeline *timeline, const Wire__Status *status);

/* Does not close `file`. */
void timeline_cleanup(struct timeline *timeline);

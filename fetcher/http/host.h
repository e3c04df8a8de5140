/* What has been seen of each server: whether it works, and how fast it is. */
#pragma once

#include "fetcher/http/transfer.h"

struct host {
    char *name; /* with its port */
    bool has_answered;
    uint64_t failing_since_ns; /* the first failure since the last success, or 0 */
    /* Moving averages. 0 until there is one. */
    double first_byte_ns, first_byte_deviation_ns, bytes_per_ns;
};

/* NULL if memory is short. */
struct host *host_of(const char *url);

/* For a transfer that gave a usable answer. */
void host_note_success(struct host *host, const struct transfer_progress *progress);

/* Whether the transfer is far slower than the host's recent ones. */
bool host_finds_slow(const struct host *host, const struct transfer_progress *progress,
                     uint64_t now);

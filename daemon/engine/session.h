/* Clients' connections, each to a stream, a renderer or a monitor. Event loop's thread only. */
#pragma once

#include "base/peer.h"
#include "common/cpuset.h"
#include "common/hash_table.h"
#include "engine/device/handoff.h"
#include "engine/workers/pools.h"

struct session;

/* What the sessions of an engine share. */
struct sessions {
    struct event_base *base;
    struct scheduler *scheduler;
    /* Called when a client has asked for a stream, which is refused if this fails. */
    int (*opening)(struct sessions *sessions, struct error *error);
    void (*ended)(struct sessions *sessions);

    struct peer *supervisor;
    struct pools *pools;
    struct pipeline_settings settings;
    TAILQ_HEAD(, session) list;
    size_t count;

    /* So that opening a stream never walks the list. */
    struct hash_table by_id;
    struct hash_table rank_groups;  /* see rank_groups.h */
    struct cpuset cpus;             /* on which any client may run */
    uint32_t cpu_users[CPUSET_MAX]; /* how many sessions have each of those */
};

/* Takes ownership of `fd`. If memory or descriptors are short, just closes it. */
void sessions_adopt(struct sessions *sessions, const Wire__Adopt *adopt, int fd);

/* The supervisor has granted or refused a stream's share of the budgets. */
void sessions_reserved(struct sessions *sessions, const Wire__Reserved *reply);

/* Also frees the tables. */
void sessions_end_all(struct sessions *sessions);

/* Adds the CPUs on which any client may run. */
void sessions_add_cpus(const struct sessions *sessions, struct cpuset *cpus);

struct session_report {
    Wire__StreamStatus status;
    struct stream_report stream;
};

/* `reports` needs a zeroed entry for each session. Returns how many it filled in. */
size_t sessions_describe(const struct sessions *sessions, uint64_t trace_since_ns,
                         struct session_report *reports);

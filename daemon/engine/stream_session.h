/* The event loop's side of a stream: opening it, its budgets, its ring and its doorbell. */
#pragma once

#include "engine/connection.h"
#include "engine/device/handoff.h"
#include "engine/rank_groups.h"
#include "engine/stats/drift.h"
#include "engine/stats/label.h"
#include "engine/workers/pools.h"

/* The owner zeroes it and sets the first five members. */
struct stream_session {
    struct connection *connection;
    struct scheduler *scheduler;
    struct pools *pools;
    struct hash_table *rank_groups;
    const struct pipeline_settings *settings;

    /* From Open on. */
    bool is_asked_for, on_trial, reopening;
    struct loader_label label;
    struct place place;
    struct fetcher *fetcher; /* NULL unless the client starts one */

    /* In turn, as the stream is opened, waits for its ring, and runs. */
    struct opener *opener;
    struct pipeline *pipeline;
    struct turn turn;
    struct event *next_step; /* the wait for the opener, then for the doorbell */
    struct event *spill_review;
    uint64_t files_reported;
    struct handoff handoff;
    struct drift drift;

    /* From Opened on. */
    bool has_budget;
    struct rank_member rank_member;
};

void stream_session_cleanup(struct stream_session *session);

/* Takes note of an Open, and chooses the stream's workers. */
int stream_session_admit(struct stream_session *session, const Wire__Open *request, bool on_trial,
                         struct error *error);

/* Starts to open the dataset of an admitted stream. Takes `*root_fd` unless it fails early. */
int stream_session_open(struct stream_session *session, Wire__Open *request, int *root_fd,
                        struct error *error);

/* Starts to answer a CacheQuery, which also needs the opener's thread. */
int stream_session_query_caches(struct stream_session *session, const Wire__Message *query,
                                struct error *error);

/* Handles any later message of the client, and refuses one that is out of turn. */
int stream_session_receive(struct stream_session *session, const Wire__Message *message,
                           int *passed_fd, struct error *error);

/* Takes the supervisor's answer about a budget. A failure ends the connection. */
int stream_session_reserved(struct stream_session *session, const Wire__Reserved *reply,
                            struct error *error);

void stream_session_describe(struct stream_session *session, uint64_t trace_since_ns,
                             struct stream_report *report, Wire__StreamStatus *status);

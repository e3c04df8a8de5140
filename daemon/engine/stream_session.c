#include "engine/stream_session.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/text.h"
#include "engine/layout.h"
#include "engine/opener.h"
#include "engine/pipeline_open.h"

#define PROGRESS_INTERVAL_SECONDS 0.25

/* How long a spill file keeps a share of the budget that it does not use. */
#define SPILL_REVIEW_SECONDS 1

/* The slowest rate, in bytes a second, at which a client may allocate its ring before Attach. */
#define SLOWEST_ALLOCATION (256.0 * MIB)

void stream_session_cleanup(struct stream_session *session)
{
    rank_group_leave(session->rank_groups, &session->rank_member);
    pools_dismiss(session->pools, &session->place);
    unwatch(&session->next_step);
    unwatch(&session->spill_review);
    handoff_cleanup(&session->handoff);
    if (session->turn.stream)
        scheduler_remove(session->scheduler, &session->turn);
    stream_close(session->turn.stream);
    pipeline_free(session->pipeline);
    opener_free(session->opener);
    fetcher_close(session->fetcher);
}

static void end(struct stream_session *session, const struct error *error)
{
    session->connection->end(session->connection, error);
}

/* Opening: from Open to Opened. */

static int join_rank_group(struct stream_session *session)
{
    const struct loader_label *label = &session->label;
    uint64_t key = hash_number(label->world_size, session->pipeline->source->names_hash);
    key = hash_text(label->name, hash_text(label->job, key));
    session->rank_member = (struct rank_member){label->rank, .seed = session->pipeline->seed};
    return rank_group_join(session->rank_groups, key, &session->rank_member);
}

static int send_opened(struct stream_session *session, struct error *error)
{
    const struct pipeline *pipeline = session->pipeline;
    AUTO(strings) struct strings warnings = {0};
    int result =
        pipeline->shuffle_block > 0 && session->label.world_size > 1 ? join_rank_group(session) : 0;
    for (size_t i = 0; result == 0 && i < pipeline->source->warnings.count; i++)
        result = strings_add(&warnings, text_escaped(pipeline->source->warnings.items[i]));
    const struct rank_member *own = &session->rank_member, *other = rank_with_other_seed(own);
    if (result == 0 && other)
        result = strings_add(
            &warnings, text_format("rank %u has seed %" PRIu64 " but rank %u has seed %" PRIu64
                                   ", so some samples will repeat and others never come: give "
                                   "every rank the same seed",
                                   own->rank, own->seed, other->rank, other->seed));
    Wire__RingPlacement *ring = pools_place_ring(session->pools, &session->place);
    result = result ?: layout_send(pipeline, ring, &warnings, session->connection->client);
    return result < 0 ? fail(error, -result, "cannot describe the dataset: %s", strerror(-result))
                      : 0;
}

static int ask_for_budget(struct stream_session *session, struct error *error)
{
    const struct slot_layout *layout = &session->pipeline->layout;
    Wire__Reserve reserve = WIRE__RESERVE__INIT;
    reserve.connection = session->connection->id;
    reserve.reopening = session->reopening;
    reserve.ring_bytes = layout_ring_size(layout);
    handoff_size(&session->handoff, session->pipeline, &reserve);
    return connection_send(session->connection->supervisor,
                           WIRE_MESSAGE(RESERVE, reserve, &reserve), -1, error);
}

int stream_session_reserved(struct stream_session *session, const Wire__Reserved *reply,
                            struct error *error)
{
    if (reply->refusal)
        error_from_wire(error, reply->refusal);
    if (session->turn.stream) {
        spill_budget_answer(stream_spill_budget(session->turn.stream),
                            reply->refusal ? error : NULL);
        return 0;
    }
    session->has_budget = !reply->refusal;
    double allocation_seconds =
        (double)layout_ring_size(&session->pipeline->layout) / SLOWEST_ALLOCATION;
    int result = reply->refusal ? error->code : send_opened(session, error);
    return result ?: connection_await(session->connection, "ring", allocation_seconds, error);
}

static void report_progress(struct stream_session *session)
{
    Wire__Progress progress = WIRE__PROGRESS__INIT;
    opener_describe_progress(session->opener, &progress);
    if (progress.files > session->files_reported)
        peer_send(session->connection->client, WIRE_MESSAGE(PROGRESS, progress, &progress), -1);
    session->files_reported = progress.files;
}

static void on_opener(evutil_socket_t fd, short what, void *argument)
{
    struct stream_session *session = argument;
    if (!(what & EV_READ)) {
        report_progress(session);
        return;
    }
    struct error error;
    Wire__Caches *caches;
    int result = opener_finish(session->opener, &session->pipeline, &caches, &error);
    unwatch(&session->next_step);
    opener_free(TAKE(session->opener));
    if (caches) {
        peer_send(session->connection->client, WIRE_MESSAGE(CACHES, caches, caches), -1);
        wire__caches__free_unpacked(caches, NULL);
        result = connection_await(session->connection, "whole request", 0, &error);
    } else if (result == 0) {
        const char *shown_path = session->pipeline->source->shown_path;
        if (shown_path)
            text_escape(session->label.source, sizeof(session->label.source), shown_path);
        result = session->pipeline->field_count ? ask_for_budget(session, &error)
                                                : send_opened(session, &error);
    }
    if (result < 0)
        end(session, &error);
}

/* Sends the activity log before any file is touched, so that a crash can be traced to its file. */
static int send_notes(struct stream_session *session, struct activity_log **activity_log,
                      struct error *error)
{
    int fd = -1;
    if (activity_log_new(activity_log, &fd, error) < 0)
        return error->code;
    Wire__Notes notes = WIRE__NOTES__INIT;
    peer_send(session->connection->client, WIRE_MESSAGE(NOTES, notes, &notes), fd);
    return 0;
}

static int ask_for_fetcher(struct stream_session *session, struct error *error)
{
    int fd = -1;
    if (fetcher_new(&session->fetcher, &fd, error) < 0)
        return error->code;
    Wire__StartFetcher start = WIRE__START_FETCHER__INIT;
    return connection_send(session->connection->client,
                           WIRE_MESSAGE(START_FETCHER, start_fetcher, &start), fd, error);
}

static int start_opener(struct stream_session *session, const Wire__Message *request, int root_fd,
                        struct activity_log *activity_log, struct error *error)
{
    if (opener_start(request, root_fd, activity_log, session->fetcher, session->settings,
                     &session->opener, error) < 0)
        return error->code;
    session->next_step = watch(session->connection->base, opener_fd(session->opener),
                               EV_READ | EV_PERSIST, PROGRESS_INTERVAL_SECONDS, on_opener, session);
    return session->next_step ? 0 : fail_no_memory(error);
}

int stream_session_admit(struct stream_session *session, const Wire__Open *request, bool on_trial,
                         struct error *error)
{
    if (handoff_init(&session->handoff, request, error) < 0)
        return error->code;
    session->is_asked_for = true;
    session->on_trial = on_trial;
    session->reopening = request->reopening;
    session->label = (struct loader_label){.rank = request->rank,
                                           .world_size = request->world_size,
                                           .job_rank = request->job_rank,
                                           .job_size = request->job_size,
                                           .batch_size = request->batch_size};
    AUTO_FREE char *path = request->n_paths ? string_from_wire(request->paths[0]) : NULL;
    label_set_names(&session->label, request->name, request->job, path ?: "");
    pools_admit(session->pools, &session->place, request, &session->connection->cpus,
                &session->turn);
    return 0;
}

int stream_session_open(struct stream_session *session, Wire__Open *request, int *root_fd,
                        struct error *error)
{
    struct activity_log *activity_log = NULL;
    if (send_notes(session, &activity_log, error) < 0)
        return error->code;
    if (request->has_fetcher && ask_for_fetcher(session, error) < 0) {
        activity_log_free(activity_log);
        return error->code;
    }
    return start_opener(session, WIRE_MESSAGE(OPEN, open, request), take_fd(root_fd), activity_log,
                        error);
}

int stream_session_query_caches(struct stream_session *session, const Wire__Message *query,
                                struct error *error)
{
    return start_opener(session, query, -1, NULL, error);
}

/* Running: from Attach on. */

static void look_for_requests(struct stream_session *session, bool rung)
{
    uint64_t again_ns;
    if (stream_poll(session->turn.stream, rung, &again_ns) || rung)
        scheduler_notify(session->scheduler, &session->turn);
    drift_look(&session->drift, &stream_ring(session->turn.stream)->tally, now_ns());
    struct timeval again = {.tv_usec = (long)(again_ns / 1000)};
    if (again_ns)
        event_add(session->next_step, &again);
    else
        event_remove_timer(session->next_step);
}

static void on_doorbell(evutil_socket_t doorbell, short what, void *argument)
{
    struct stream_session *session = argument;
    const char *breakage;
    if (!(what & EV_READ) || doorbell_drain(doorbell)) {
        look_for_requests(session, what & EV_READ);
    } else if ((breakage = stream_breakage(session->turn.stream))) {
        struct error error;
        fail(&error, EPROTO, "the stream was closed because %s", breakage);
        end(session, &error);
    } else {
        end(session, NULL);
    }
}

/* Runs when a worker lacks room for a long row, and on a timer while the spill file has a share. */
static void review_spill(evutil_socket_t wake_fd, short what, void *argument)
{
    struct stream_session *session = argument;
    struct spill_budget *budget = stream_spill_budget(session->turn.stream);
    eventfd_read(budget->wake_fd, &(eventfd_t){0});
    stream_free_taken_spills(session->turn.stream);
    Wire__ReserveSpill request = WIRE__RESERVE_SPILL__INIT;
    request.connection = session->connection->id;
    bool must_ask = spill_budget_plan(budget, what == EV_TIMEOUT, &request.bytes);
    if (request.bytes > 0)
        event_add(session->spill_review, &(struct timeval){.tv_sec = SPILL_REVIEW_SECONDS});
    else
        event_remove_timer(session->spill_review);
    if (must_ask &&
        peer_send(session->connection->supervisor,
                  WIRE_MESSAGE(RESERVE_SPILL, reserve_spill, &request), -1) == -ENOMEM) {
        struct error error;
        fail_no_memory(&error);
        spill_budget_answer(budget, &error);
    }
}

static void begin_watching_drift(struct stream_session *session)
{
    char subject[sizeof(session->drift.subject)];
    label_for_log(&session->label, session->connection->id, subject, sizeof(subject));
    drift_init(&session->drift, subject, &session->pipeline->baseline, session->label.batch_size,
               session->connection->alert_window);
}

static int handle_attach(struct stream_session *session, int ring_fd, struct error *error)
{
    begin_watching_drift(session);
    AUTO_CLOSE int client_doorbell = -1;
    connection_stop_waiting(session->connection);
    session->pipeline->on_trial = session->on_trial;
    if (stream_new(TAKE(session->pipeline), ring_fd, &session->turn.stream, &client_doorbell,
                   error))
        return error->code;
    scheduler_add(session->scheduler, &session->turn);
    session->next_step = watch(session->connection->base, stream_doorbell(session->turn.stream),
                               EV_READ | EV_PERSIST, 0, on_doorbell, session);
    struct spill_budget *spill = stream_spill_budget(session->turn.stream);
    if (spill)
        session->spill_review = watch(session->connection->base, spill->wake_fd,
                                      EV_READ | EV_PERSIST, 0, review_spill, session);
    if (!session->next_step || (spill && !session->spill_review))
        return fail_no_memory(error);
    Wire__Started started = WIRE__STARTED__INIT;
    int result = peer_send(session->connection->client, WIRE_MESSAGE(STARTED, started, &started),
                           take_fd(&client_doorbell));
    return result < 0 ? fail(error, -result, "cannot start the stream: %s", strerror(-result)) : 0;
}

int stream_session_receive(struct stream_session *session, const Wire__Message *message,
                           int *passed_fd, struct error *error)
{
    if (message->body_case == WIRE__MESSAGE__BODY_ATTACH && session->pipeline &&
        session->has_budget)
        return handle_attach(session, *passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_IMPORT && session->turn.stream)
        return handoff_import(&session->handoff, session->connection->base,
                              session->connection->client, session->turn.stream, message->import,
                              passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_HANDOFF && session->turn.stream)
        return handoff_settle(&session->handoff, message->handoff, error);
    return fail(error, EPROTO, "message %d is unknown or out of turn", message->body_case);
}

void stream_session_describe(struct stream_session *session, uint64_t trace_since_ns,
                             struct stream_report *report, Wire__StreamStatus *status)
{
    label_describe(&session->label, status);
    status->opening = !session->turn.stream;
    handoff_describe(&session->handoff, status);
    if (session->fetcher)
        status->remote = fetcher_describe(session->fetcher, &report->remote);
    if (session->turn.stream) {
        stream_describe(session->turn.stream, trace_since_ns, report, status);
        drift_describe(&session->drift, now_ns(), status);
    }
    pools_describe_stream(session->pools, &session->place, status);
}

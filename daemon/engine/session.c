#include "engine/session.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "common/text.h"
#include "engine/layout.h"
#include "engine/opener.h"
#include "engine/pipeline_open.h"
#include "engine/renderer_session.h"
#include "engine/stats/drift.h"
#include "proto/socket.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

#define PROGRESS_INTERVAL_SECONDS 0.25

/* How long a spill file keeps a share of the budget that it does not use. */
#define SPILL_REVIEW_SECONDS 1

/* The slowest rate, in bytes a second, at which a client may allocate its ring before Attach. */
#define SLOWEST_ALLOCATION (256.0 * MIB)

struct session {
    struct sessions *sessions;
    TAILQ_ENTRY(session) link;
    uint64_t id;
    struct peer *peer;
    pid_t pid; /* 0 if the client is outside our PID namespace */
    int pidfd;
    struct event *client_exit;
    double client_timeout, alert_window;

    /* From Open on. */
    bool asked, on_trial, reopening;
    char name[256], job[256], source[1024];
    uint32_t rank, world_size, job_rank, job_size, batch_size;
    struct cpuset cpus;
    struct place place;

    /* In turn, as the stream is opened, waits for its ring, and runs. */
    struct opener *opener;
    struct pipeline *pipeline;
    struct turn turn;
    struct event *next_step; /* the wait for Open, for the opener, for Attach, then the doorbell */
    struct event *spill_review;
    uint64_t files_reported;
    struct handoff handoff;
    struct drift drift;

    /* In place of a stream. Its `client` is set from OpenRenderer on. */
    struct renderer_session rendering;

    /* From Opened on. */
    bool has_budget;
    uint64_t seed;
    uint64_t rank_group; /* its key in `rank_groups`, or 0 */
    struct session *next_in_group;
};

struct session_item {
    uint64_t key;
    struct session *session; /* in `rank_groups`, the newest of the group */
};

static struct session_item *find_item(const struct hash_table *table, uint64_t key)
{
    return hash_table_find(table, sizeof(struct session_item), key);
}

/* `change` is 1 when the session comes, and -1 when it goes. */
static void count_cpus(struct session *session, int change)
{
    struct sessions *sessions = session->sessions;
    for (unsigned cpu = 0, left = cpuset_count(&session->cpus); left > 0; cpu++) {
        if (!cpuset_has(&session->cpus, cpu))
            continue;
        left--;
        if ((sessions->cpu_users[cpu] += change) > 0)
            cpuset_add(&sessions->cpus, cpu);
        else
            CPU_CLR_S(cpu, sizeof(sessions->cpus), sessions->cpus.parts);
    }
}

static void leave_rank_group(struct session *session)
{
    struct hash_table *groups = &session->sessions->rank_groups;
    struct session_item *group = find_item(groups, session->rank_group);
    struct session **link = &group->session;
    while (*link != session)
        link = &(*link)->next_in_group;
    *link = session->next_in_group;
    if (!group->session)
        hash_table_remove(groups, sizeof(*group), group);
}

static void report_end(struct sessions *sessions, uint64_t id)
{
    Wire__Ended ended = WIRE__ENDED__INIT;
    ended.connection = id;
    /* If the supervisor cannot be told, the engine exits: that frees the stream's budgets too. */
    if (peer_send(sessions->supervisor, WIRE_MESSAGE(ENDED, ended, &ended), -1) == -ENOMEM)
        event_base_loopbreak(sessions->base);
    sessions->ended(sessions);
}

static void session_free(struct session *session)
{
    struct sessions *sessions = session->sessions;
    TAILQ_REMOVE(&sessions->list, session, link);
    sessions->count--;
    hash_table_remove(&sessions->by_id, sizeof(struct session_item),
                      find_item(&sessions->by_id, session->id));
    if (session->rank_group)
        leave_rank_group(session);
    count_cpus(session, -1);
    pools_dismiss(sessions->pools, &session->place);
    unwatch(&session->next_step);
    unwatch(&session->spill_review);
    unwatch(&session->client_exit);
    handoff_cleanup(&session->handoff);
    if (session->turn.stream)
        scheduler_remove(sessions->scheduler, &session->turn);
    stream_close(session->turn.stream);
    pipeline_free(session->pipeline);
    opener_free(session->opener);
    renderer_free(session->rendering.renderer);
    peer_free(session->peer);
    close_fd(&session->pidfd);
    uint64_t id = session->id;
    free(session);
    report_end(sessions, id);
}

static void on_closed(void *owner, const struct error *error)
{
    struct session *session = owner;
    if (error->code != -EPIPE && error->code != -ESHUTDOWN)
        log_error(error, "client %d", session->pid);
    session_free(session);
}

static void end_with(struct session *session, const struct error *error)
{
    peer_send_error(session->peer, error);
    on_closed(session, error);
}

/* With ESHUTDOWN, a client that was only suspended opens again. */
static void on_silence(evutil_socket_t fd, short what, void *argument)
{
    struct session *session = argument;
    struct error error;
    fail(&error, ESHUTDOWN, "no %s came within feedd's client_timeout",
         session->asked ? "ring" : "whole request");
    log_fault(BLAME_CLIENT, "client %d: %s", session->pid, error.text);
    end_with(session, &error);
}

static int await_client(struct session *session, double extra_seconds, struct error *error)
{
    session->next_step =
        watch_timeout(session->sessions->base, -1, 0, session->client_timeout + extra_seconds,
                      on_silence, session);
    return session->next_step ? 0 : fail_no_memory(error);
}

static void on_client_exit(evutil_socket_t fd, short what, void *argument)
{
    struct session *session = argument;
    if (session->turn.stream)
        stream_orphan(session->turn.stream);
    session_free(session);
}

static void look_for_requests(struct session *session, bool rung)
{
    uint64_t again_ns;
    if (stream_poll(session->turn.stream, rung, &again_ns) || rung)
        scheduler_notify(session->sessions->scheduler, &session->turn);
    drift_look(&session->drift, &stream_ring(session->turn.stream)->tally, now_ns());
    struct timeval again = {.tv_usec = (long)(again_ns / 1000)};
    if (again_ns)
        event_add(session->next_step, &again);
    else
        event_remove_timer(session->next_step);
}

static void on_doorbell(evutil_socket_t doorbell, short what, void *argument)
{
    struct session *session = argument;
    const char *breakage;
    if (!(what & EV_READ) || doorbell_drain(doorbell)) {
        look_for_requests(session, what & EV_READ);
    } else if ((breakage = stream_breakage(session->turn.stream))) {
        struct error error;
        fail(&error, EPROTO, "the stream was closed because %s", breakage);
        end_with(session, &error);
    } else {
        session_free(session);
    }
}

static int join_rank_group(struct session *session)
{
    uint64_t key = hash_number(session->world_size, session->pipeline->source->names_hash);
    key = hash_text(session->name, hash_text(session->job, key)) ?: 1;
    struct session_item *group =
        hash_table_add(&session->sessions->rank_groups, sizeof(*group), key);
    if (!group)
        return -ENOMEM;
    session->seed = session->pipeline->seed;
    session->rank_group = key;
    session->next_in_group = group->session;
    group->session = session;
    return 0;
}

/* A rank may have several loaders on one dataset, so a match with any of them will do. */
static const struct session *rank_with_other_seed(const struct session *session)
{
    const struct session *differing = NULL;
    for (const struct session *other = session->next_in_group; other;
         other = other->next_in_group) {
        if (other->rank == session->rank)
            continue;
        if (other->seed == session->seed)
            return NULL;
        differing = differing ?: other;
    }
    return differing;
}

static int send_opened(struct session *session, struct error *error)
{
    const struct pipeline *pipeline = session->pipeline;
    AUTO(strings) struct strings warnings = {0};
    int result =
        pipeline->shuffle_block > 0 && session->world_size > 1 ? join_rank_group(session) : 0;
    for (size_t i = 0; result == 0 && i < pipeline->source->warnings.count; i++)
        result = strings_add(&warnings, text_escaped(pipeline->source->warnings.items[i]));
    const struct session *other = rank_with_other_seed(session);
    if (result == 0 && other)
        result = strings_add(
            &warnings, text_format("rank %u has seed %" PRIu64 " but rank %u has seed %" PRIu64
                                   ", so some samples will repeat and others never come: give "
                                   "every rank the same seed",
                                   session->rank, session->seed, other->rank, other->seed));
    Wire__RingPlacement *ring = pools_place_ring(session->sessions->pools, &session->place);
    result = result ?: layout_send(pipeline, ring, &warnings, session->peer);
    return result < 0 ? fail(error, -result, "cannot describe the dataset: %s", strerror(-result))
                      : 0;
}

static int ask_for_budget(struct session *session, struct error *error)
{
    const struct slot_layout *layout = &session->pipeline->layout;
    Wire__Reserve reserve = WIRE__RESERVE__INIT;
    reserve.connection = session->id;
    reserve.reopening = session->reopening;
    reserve.ring_bytes = layout_ring_size(layout);
    handoff_size(&session->handoff, session->pipeline, &reserve);
    int result =
        peer_send(session->sessions->supervisor, WIRE_MESSAGE(RESERVE, reserve, &reserve), -1);
    /* Other failures mean that the supervisor has gone, which the event loop reports. */
    return result == -ENOMEM ? fail_no_memory(error) : 0;
}

/* Runs when a worker lacks room for a long row, and on a timer while the spill file has a share. */
static void review_spill(evutil_socket_t wake_fd, short what, void *argument)
{
    struct session *session = argument;
    struct spill_budget *budget = stream_spill_budget(session->turn.stream);
    eventfd_read(budget->wake_fd, &(eventfd_t){0});
    stream_free_taken_spills(session->turn.stream);
    Wire__ReserveSpill request = WIRE__RESERVE_SPILL__INIT;
    request.connection = session->id;
    bool must_ask = spill_budget_plan(budget, what == EV_TIMEOUT, &request.bytes);
    if (request.bytes > 0)
        event_add(session->spill_review, &(struct timeval){.tv_sec = SPILL_REVIEW_SECONDS});
    else
        event_remove_timer(session->spill_review);
    if (must_ask &&
        peer_send(session->sessions->supervisor,
                  WIRE_MESSAGE(RESERVE_SPILL, reserve_spill, &request), -1) == -ENOMEM) {
        struct error error;
        fail_no_memory(&error);
        spill_budget_answer(budget, &error);
    }
}

void sessions_reserved(struct sessions *sessions, const Wire__Reserved *reply)
{
    const struct session_item *item = find_item(&sessions->by_id, reply->connection);
    if (!item)
        return;
    struct session *session = item->session;
    struct error error;
    if (session->rendering.client) {
        if (renderer_session_reserved(&session->rendering, reply, &error) < 0)
            end_with(session, &error);
        return;
    }
    if (reply->refusal)
        error_from_wire(&error, reply->refusal);
    if (session->turn.stream) {
        spill_budget_answer(stream_spill_budget(session->turn.stream),
                            reply->refusal ? &error : NULL);
        return;
    }
    session->has_budget = !reply->refusal;
    double allocation_seconds =
        (double)layout_ring_size(&session->pipeline->layout) / SLOWEST_ALLOCATION;
    int result = reply->refusal ? error.code : send_opened(session, &error);
    if (result < 0 || await_client(session, allocation_seconds, &error) < 0)
        end_with(session, &error);
}

static void report_progress(struct session *session)
{
    Wire__Progress progress = WIRE__PROGRESS__INIT;
    progress.files = opener_files_seen(session->opener);
    if (progress.files > session->files_reported)
        peer_send(session->peer, WIRE_MESSAGE(PROGRESS, progress, &progress), -1);
    session->files_reported = progress.files;
}

static void on_opener(evutil_socket_t fd, short what, void *argument)
{
    struct session *session = argument;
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
        peer_send(session->peer, WIRE_MESSAGE(CACHES, caches, caches), -1);
        wire__caches__free_unpacked(caches, NULL);
        result = await_client(session, 0, &error);
    } else if (result == 0) {
        const char *shown_path = session->pipeline->source->shown_path;
        if (shown_path)
            text_escape(session->source, sizeof(session->source), shown_path);
        result = session->pipeline->field_count ? ask_for_budget(session, &error)
                                                : send_opened(session, &error);
    }
    if (result < 0)
        end_with(session, &error);
}

/* Sends the activity log before any file is touched, so that a crash can be traced to its file. */
static int send_notes(struct session *session, struct activity_log **activity_log,
                      struct error *error)
{
    int fd = -1;
    if (activity_log_new(activity_log, &fd, error) < 0)
        return error->code;
    Wire__Notes notes = WIRE__NOTES__INIT;
    peer_send(session->peer, WIRE_MESSAGE(NOTES, notes, &notes), fd);
    return 0;
}

static int start_opener(struct session *session, const Wire__Message *request, int root_fd,
                        struct activity_log *activity_log, struct error *error)
{
    struct sessions *sessions = session->sessions;
    unwatch(&session->next_step);
    if (opener_start(request, root_fd, activity_log, &sessions->settings, &session->opener, error) <
        0)
        return error->code;
    session->next_step = watch(sessions->base, opener_fd(session->opener), EV_READ | EV_PERSIST,
                               PROGRESS_INTERVAL_SECONDS, on_opener, session);
    return session->next_step ? 0 : fail_no_memory(error);
}

static void take_cpus(struct session *session, const uint32_t *cpus, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cpuset_add(&session->cpus, cpus[i]);
    count_cpus(session, 1);
}

static int handle_open_renderer(struct session *session, const Wire__OpenRenderer *request,
                                struct error *error)
{
    const struct sessions *sessions = session->sessions;
    unwatch(&session->next_step);
    take_cpus(session, request->cpus, request->n_cpus);
    session->rendering = (struct renderer_session){.connection = session->id,
                                                   .client = session->peer,
                                                   .supervisor = sessions->supervisor,
                                                   .cpus = &session->cpus};
    struct disk_cache *disk_cache =
        sessions->settings.seek_tables ? sessions->settings.disk_cache : NULL;
    return renderer_session_open(&session->rendering, request, disk_cache, error);
}

static int handle_open(struct session *session, Wire__Open *request, int *root_fd,
                       struct error *error)
{
    if (*root_fd < 0)
        return fail(error, EPROTO, "no root directory came with Open");
    if (handoff_init(&session->handoff, request, error) < 0)
        return error->code;
    AUTO_FREE char *path = request->n_paths ? string_from_wire(request->paths[0]) : NULL;
    text_escape(session->source, sizeof(session->source), path ? path : "");
    text_escape(session->name, sizeof(session->name), request->name);
    text_escape(session->job, sizeof(session->job), request->job);
    session->asked = true;
    session->reopening = request->reopening;
    session->rank = request->rank;
    session->job_rank = request->job_rank;
    session->job_size = request->job_size;
    session->world_size = request->world_size;
    session->batch_size = request->batch_size;
    take_cpus(session, request->cpus, request->n_cpus);

    struct sessions *sessions = session->sessions;
    pools_admit(sessions->pools, &session->place, request, &session->cpus, &session->turn);
    struct activity_log *activity_log = NULL;
    if (sessions->opening(sessions, error) < 0 || send_notes(session, &activity_log, error) < 0)
        return error->code;
    return start_opener(session, WIRE_MESSAGE(OPEN, open, request), take_fd(root_fd), activity_log,
                        error);
}

static void begin_watching_drift(struct session *session)
{
    char subject[sizeof(session->drift.subject)];
    snprintf(subject, sizeof(subject), "stream %" PRIu64 " (%.256s)", session->id,
             *session->name ? session->name : session->source);
    drift_init(&session->drift, subject, &session->pipeline->baseline, session->batch_size,
               session->alert_window);
}

static int handle_attach(struct session *session, int ring_fd, struct error *error)
{
    begin_watching_drift(session);
    AUTO_CLOSE int client_doorbell = -1;
    unwatch(&session->next_step);
    session->pipeline->on_trial = session->on_trial;
    if (stream_new(TAKE(session->pipeline), ring_fd, &session->turn.stream, &client_doorbell,
                   error))
        return error->code;
    scheduler_add(session->sessions->scheduler, &session->turn);
    session->next_step = watch(session->sessions->base, stream_doorbell(session->turn.stream),
                               EV_READ | EV_PERSIST, 0, on_doorbell, session);
    struct spill_budget *spill = stream_spill_budget(session->turn.stream);
    if (spill)
        session->spill_review = watch(session->sessions->base, spill->wake_fd, EV_READ | EV_PERSIST,
                                      0, review_spill, session);
    if (!session->next_step || (spill && !session->spill_review))
        return fail_no_memory(error);
    Wire__Started started = WIRE__STARTED__INIT;
    int result = peer_send(session->peer, WIRE_MESSAGE(STARTED, started, &started),
                           take_fd(&client_doorbell));
    return result < 0 ? fail(error, -result, "cannot start the stream: %s", strerror(-result)) : 0;
}

static int on_message(void *owner, const Wire__Message *message, int *passed_fd,
                      struct error *error)
{
    struct session *session = owner;
    session->on_trial |= message->body_case == WIRE__MESSAGE__BODY_OPEN_TRIAL;
    if (channel_check_fd(*passed_fd, "the feedd engine", error) < 0)
        return error->code;
    bool may_ask = !session->asked && !session->opener && !session->rendering.client;
    if (message->body_case == WIRE__MESSAGE__BODY_OPEN && may_ask)
        return handle_open(session, message->open, passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_OPEN_TRIAL && may_ask)
        return handle_open(session, message->open_trial, passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_CACHE_QUERY && may_ask)
        return start_opener(session, message, -1, NULL, error);
    if (message->body_case == WIRE__MESSAGE__BODY_OPEN_RENDERER && may_ask)
        return handle_open_renderer(session, message->open_renderer, error);
    if (message->body_case == WIRE__MESSAGE__BODY_RESERVE_SPILL && session->rendering.client)
        return renderer_session_reserve(&session->rendering, message->reserve_spill->bytes, error);
    if (message->body_case == WIRE__MESSAGE__BODY_ATTACH && session->pipeline &&
        session->has_budget)
        return handle_attach(session, *passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_IMPORT && session->turn.stream)
        return handoff_import(&session->handoff, session->sessions->base, session->peer,
                              session->turn.stream, message->import, passed_fd, error);
    if (message->body_case == WIRE__MESSAGE__BODY_HANDOFF && session->turn.stream)
        return handoff_settle(&session->handoff, message->handoff, error);
    return fail(error, EPROTO, "message %d is unknown or out of turn", message->body_case);
}

/* A forked child keeps a dead client's sockets open, so watch the process where we can. */
static void watch_client(struct session *session, int fd)
{
    struct ucred client;
    session->pid = socket_peer(fd, &client) == 0 ? client.pid : 0;
    socklen_t size = sizeof(session->pidfd);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &session->pidfd, &size) < 0)
        session->pidfd = session->pid ? (int)syscall(SYS_pidfd_open, session->pid, 0) : -1;
    if (session->pidfd >= 0)
        session->client_exit =
            watch(session->sessions->base, session->pidfd, EV_READ, 0, on_client_exit, session);
}

void sessions_adopt(struct sessions *sessions, const Wire__Adopt *adopt, int fd)
{
    static const struct peer_handlers handlers = {on_message, on_closed};
    struct session *session = fd >= 0 ? malloc(sizeof(*session)) : NULL;
    if (!session) {
        log_fault(BLAME_SYSTEM, "dropped a client: out of %s",
                  fd < 0 ? "descriptors (see ulimit -n)" : "memory");
        close_fd(&fd);
        report_end(sessions, adopt->connection);
        return;
    }
    *session = (struct session){.sessions = sessions,
                                .id = adopt->connection,
                                .pidfd = -1,
                                .client_timeout = adopt->client_timeout,
                                .alert_window = adopt->alert_window};
    TAILQ_INSERT_TAIL(&sessions->list, session, link);
    sessions->count++;
    struct session_item *item = hash_table_add(&sessions->by_id, sizeof(*item), session->id);
    if (!item) {
        close_fd(&fd);
        session_free(session);
        return;
    }
    item->session = session;
    watch_client(session, fd);
    if (!(session->peer = peer_new(sessions->base, fd, MAX_REQUEST_SIZE, &handlers, session)) ||
        await_client(session, 0, &(struct error){0}) < 0)
        session_free(session);
}

void sessions_end_all(struct sessions *sessions)
{
    struct error error;
    fail(&error, ESHUTDOWN, "the feedd daemon was stopped");
    while (!TAILQ_EMPTY(&sessions->list))
        end_with(TAILQ_FIRST(&sessions->list), &error);
    hash_table_cleanup(&sessions->by_id);
    hash_table_cleanup(&sessions->rank_groups);
}

void sessions_add_cpus(const struct sessions *sessions, struct cpuset *cpus)
{
    CPU_OR_S(sizeof(*cpus), cpus->parts, cpus->parts, sessions->cpus.parts);
}

size_t sessions_describe(const struct sessions *sessions, uint64_t trace_since_ns,
                         struct session_report *reports)
{
    size_t count = 0;
    struct session *session;
    TAILQ_FOREACH (session, &sessions->list, link) {
        if (!session->asked)
            continue;
        struct session_report *report = &reports[count++];
        Wire__StreamStatus *status = &report->status;
        wire__stream_status__init(status);
        status->id = session->id;
        status->name = session->name;
        status->job = session->job;
        status->source = session->source;
        status->pid = (uint32_t)session->pid;
        status->rank = session->rank;
        status->world_size = session->world_size;
        status->job_rank = session->job_rank;
        status->job_size = session->job_size;
        status->batch_size = session->batch_size;
        status->opening = !session->turn.stream;
        handoff_describe(&session->handoff, status);
        if (session->turn.stream) {
            stream_describe(session->turn.stream, trace_since_ns, &report->stream, status);
            drift_describe(&session->drift, now_ns(), status);
        }
        pools_describe_stream(sessions->pools, &session->place, status);
    }
    return count;
}

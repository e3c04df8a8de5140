#include "engine/monitor_session.h"

#include <string.h>

#include "common/text.h"
#include "engine/mapping.h"
#include "engine/stats/drift.h"
#include "engine/stats/label.h"
#include "engine/stats/rate.h"
#include "proto/monitor.h"
#include "proto/ring.h"

/* A monitor has no doorbell, so its rate and its drift are looked at on a timer. */
#define LOOK_SECONDS 1

struct site_report {
    Wire__CallSite message;
    char call[128], file[512];
};

struct monitor_session {
    struct connection *connection;
    struct loader_label label;
    uint64_t opened_ns, age_ns; /* the loader's age when this session opened */

    /* From Attach on. */
    struct mapping *mapping;
    const struct monitor_page *page;
    struct event *timer;
    struct rate rate;
    struct drift drift;
    double reported_wait_seconds;

    /* What a status borrows. */
    Wire__Recording recording;
    Wire__StreamSetup setup;
    struct trainer_report trainer;
    struct site_report sites[MONITOR_CALL_SITES];
    Wire__CallSite *site_pointers[MONITOR_CALL_SITES];
    Wire__StepTrace steps[TALLY_RECENT_STEPS], *step_pointers[TALLY_RECENT_STEPS];
};

int monitor_session_open(struct connection *connection, const Wire__OpenMonitor *request,
                         struct monitor_session **opened, struct error *error)
{
    struct monitor_session *session = *opened = calloc(1, sizeof(*session));
    if (!session)
        return fail_no_memory(error);
    session->connection = connection;
    session->opened_ns = now_ns();
    session->age_ns = request->age_ns;
    session->label = (struct loader_label){.rank = request->rank,
                                           .world_size = request->world_size,
                                           .job_rank = request->rank,
                                           .job_size = request->world_size,
                                           .batch_size = request->batch_size};
    label_set_names(&session->label, request->name, request->job, request->dataset);
    wire__recording__init(&session->recording);
    session->recording.num_workers = request->num_workers;
    session->recording.prefetch_factor = request->prefetch_factor;
    session->recording.persistent_workers = request->persistent_workers;
    wire__stream_setup__init(&session->setup);
    session->setup.prefetch = request->num_workers * request->prefetch_factor;
    return connection_await(connection, "page", 0, error);
}

void monitor_session_free(struct monitor_session *session)
{
    if (!session)
        return;
    unwatch(&session->timer);
    mapping_free(session->mapping);
    free(session);
}

static void look(evutil_socket_t fd, short what, void *argument)
{
    struct monitor_session *session = argument;
    rate_note(&session->rate, now_ns(), session->page->tally.samples);
    drift_look(&session->drift, &session->page->tally, now_ns());
}

int monitor_session_attach(struct monitor_session *session, int page_fd, struct error *error)
{
    struct connection *connection = session->connection;
    if (session->mapping)
        return fail(error, EPROTO, "a monitor has only one page");
    connection_stop_waiting(connection);
    if (mapping_new(page_fd, sizeof(*session->page), &session->mapping, error) < 0)
        return error->code;
    session->page = mapping_base(session->mapping);
    rate_init(&session->rate, now_ns(), session->page->tally.samples);
    char subject[sizeof(session->drift.subject)];
    label_for_log(&session->label, connection->id, subject, sizeof(subject));
    drift_init(&session->drift, subject, &(struct baseline){0}, session->label.batch_size,
               connection->alert_window);
    session->timer = watch(connection->base, -1, EV_PERSIST,
                           MIN(connection->alert_window, LOOK_SECONDS), look, session);
    if (!session->timer)
        return fail_no_memory(error);
    Wire__Started started = WIRE__STARTED__INIT;
    return connection_send(connection->client, WIRE_MESSAGE(STARTED, started, &started), -1, error);
}

static double to_seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

/* Copies first, since the client may leave the text unterminated, or change it meanwhile. */
static Wire__CallSite *describe_site(const struct monitor_call_site *shared,
                                     struct site_report *report)
{
    Wire__CallSite *site = &report->message;
    wire__call_site__init(site);
    site->images = shared->images;
    site->line = (uint32_t)shared->line;
    char call[sizeof(shared->call) + 1] = "", file[sizeof(shared->file) + 1] = "";
    memcpy(call, shared->call, sizeof(shared->call));
    memcpy(file, shared->file, sizeof(shared->file));
    site->call = text_escape(report->call, sizeof(report->call), call);
    site->file = text_escape(report->file, sizeof(report->file), file);
    return site;
}

static void describe_images(struct monitor_session *session, Wire__StreamStatus *status)
{
    const struct monitor_page *page = session->page;
    status->bytes_read = page->counters[MONITOR_BYTES_READ];
    status->decode_seconds = to_seconds(page->counters[MONITOR_DECODE_NS]);
    status->transform_seconds = to_seconds(page->counters[MONITOR_TRANSFORM_NS]);

    Wire__Recording *recording = &session->recording;
    recording->images = page->counters[MONITOR_IMAGES];
    recording->recorded_images = page->counters[MONITOR_RECORDED_IMAGES];
    recording->real_images = page->counters[MONITOR_REAL_IMAGES];
    recording->samples_without_daemon = page->counters[MONITOR_SAMPLES_WITHOUT_DAEMON];
    size_t count = 0;
    for (; count < MONITOR_CALL_SITES && page->call_sites[count].images > 0; count++)
        session->site_pointers[count] =
            describe_site(&page->call_sites[count], &session->sites[count]);
    recording->call_sites = session->site_pointers;
    recording->n_call_sites = count;
}

/* The trainer counts a wait when it ends, so add the one in progress: it may never end. */
static void describe_trainer(struct monitor_session *session, Wire__StreamStatus *status)
{
    Wire__Trainer *trainer = status->trainer =
        tally_report(&session->page->tally, &session->trainer);
    uint64_t since_ns = session->page->waiting_since_ns, now = now_ns();
    if (since_ns) {
        status->slots_filling = 1;
        status->no_progress_seconds = to_seconds(now - MIN(now, since_ns));
    }
    /* A wait that ends between those two reads is in neither, and a total must not fall. */
    trainer->wait_seconds = session->reported_wait_seconds =
        MAX(trainer->wait_seconds + status->no_progress_seconds, session->reported_wait_seconds);
    status->seconds = to_seconds(session->age_ns) + to_seconds(now - session->opened_ns);
    status->samples = trainer->samples;
    status->samples_per_second = rate_per_second(&session->rate, now, trainer->samples);
}

static void describe_steps(struct monitor_session *session, uint64_t since_ns,
                           Wire__StreamStatus *status)
{
    status->steps = session->step_pointers;
    status->n_steps = tally_trace(&session->page->tally, since_ns, session->steps);
    for (size_t i = 0; i < status->n_steps; i++)
        status->steps[i] = &session->steps[i];
}

void monitor_session_describe(struct monitor_session *session, uint64_t trace_since_ns,
                              Wire__StreamStatus *status)
{
    label_describe(&session->label, status);
    status->recording = &session->recording;
    status->handoff = "host";
    status->gds = (char *)gds_mode_name(GDS_OFF);
    status->opening = !session->page;
    if (status->opening)
        return;
    status->setup = &session->setup;
    describe_trainer(session, status);
    describe_images(session, status);
    drift_describe(&session->drift, now_ns(), status);
    if (trace_since_ns)
        describe_steps(session, trace_since_ns, status);
}

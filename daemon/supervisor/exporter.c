#include "supervisor/exporter.h"

#include <string.h>

#include "log.h"
#include "metrics/metrics.h"
#include "supervisor/http.h"
#include "supervisor/survey.h"

/* The least time between two queries of the engines, however often the page is requested. */
#define LEAST_PAUSE_NS (100 * NS_PER_MS)

/* Pause 9 times as long as rendering took, which caps it at 10% of the supervisor's time. */
#define PAUSE_PER_WORK 9

static const struct tenancy *tenancy_of(const struct exporter *exporter)
{
    return &exporter->admin->tenants->tenancy;
}

static const struct config *config_of(const struct exporter *exporter)
{
    return &tenancy_of(exporter)->access->settings->config;
}

/* NULL if memory is short. */
static char *render(const struct exporter *exporter, size_t *size)
{
    Wire__Status status = WIRE__STATUS__INIT;
    admin_describe(exporter->admin, exporter->survey, &status);
    bool names = config_of(exporter)->metrics_names;
    AUTO_FREE char *text = NULL;
    FILE *out = open_memstream(&text, size);
    if (!out)
        return NULL;
    bool is_whole = metrics_write_text(&status, names, out) == 0 && !ferror(out);
    return fclose(out) == 0 && is_whole ? TAKE(text) : NULL;
}

static void on_survey_over(evutil_socket_t fd, short what, void *argument)
{
    struct exporter *exporter = argument;
    uint64_t began = now_ns();
    size_t size = 0;
    AUTO_FREE char *text = exporter->survey ? render(exporter, &size) : NULL;
    survey_free(TAKE(exporter->survey));
    unwatch(&exporter->timer);
    http_answer(exporter->http, text, size);
    uint64_t now = now_ns();
    exporter->next_survey_ns = now + MAX(PAUSE_PER_WORK * (now - began), LEAST_PAUSE_NS);
}

static void on_survey_due(evutil_socket_t fd, short what, void *argument)
{
    struct exporter *exporter = argument;
    unwatch(&exporter->timer);
    exporter->survey = survey_start(exporter->admin->tenants, NULL, 0);
    if (exporter->survey && !survey_is_complete(exporter->survey))
        exporter->timer = watch_timeout(tenancy_of(exporter)->base, -1, 0, SURVEY_SECONDS,
                                        on_survey_over, exporter);
    if (!exporter->timer)
        on_survey_over(fd, what, exporter);
}

/* If this fails, the connection runs into its deadline. */
static void on_wanted(void *owner)
{
    struct exporter *exporter = owner;
    if (exporter->timer)
        return;
    uint64_t now = now_ns(), pause_ns = MAX(exporter->next_survey_ns, now + NS_PER_MS) - now;
    exporter->timer = watch(tenancy_of(exporter)->base, -1, 0, (double)pause_ns / NS_PER_S,
                            on_survey_due, exporter);
}

void exporter_engine_answered(struct exporter *exporter, const struct tenant *tenant,
                              const Wire__Status *status)
{
    if (!exporter->survey)
        return;
    survey_record(exporter->survey, tenant, status);
    if (survey_is_complete(exporter->survey))
        watch_fire(exporter->timer);
}

static int start(struct exporter *exporter, const char *address, struct error *error)
{
    const struct http_page page = {"/metrics", METRICS_CONTENT_TYPE, on_wanted, exporter,
                                   &config_of(exporter)->client_timeout};
    if (!*address)
        return 0;
    if (http_new(tenancy_of(exporter)->base, address, &page, &exporter->http, error) < 0)
        return error_prefix(error, "metrics_listen");
    snprintf(exporter->address, sizeof(exporter->address), "%s", address);
    log_line("metrics are at http://%s/metrics", address);
    return 0;
}

int exporter_listen(struct exporter *exporter, const char *address, struct error *error)
{
    if (strcmp(address, exporter->address) == 0)
        return 0;
    /* The old socket goes first, as the new one may want its port. */
    const struct exporter old = *exporter;
    exporter_cleanup(exporter);
    if (start(exporter, address, error) == 0)
        return 0;
    struct error again;
    if (start(exporter, old.address, &again) < 0)
        log_fault(BLAME_SYSTEM, "going on without metrics: %s", again.text);
    return error->code;
}

void exporter_cleanup(struct exporter *exporter)
{
    unwatch(&exporter->timer);
    survey_free(TAKE(exporter->survey));
    http_free(TAKE(exporter->http));
    *exporter->address = '\0';
}

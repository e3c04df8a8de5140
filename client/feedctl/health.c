/* feedctl health. */
#include <inttypes.h>
#include <stdio.h>

#include "client/feedctl/feedctl.h"
#include "common/text.h"

#define RECENT_FAILURE_SECONDS 60
#define STALL_SECONDS 30

/* Takes ownership of `problems`. */
static int conclude(json_t *problems, bool as_json)
{
    json_auto_t *owned = problems;
    bool healthy = owned && json_array_size(owned) == 0;
    if (as_json) {
        int printed = print_json(json_pack("{s:b, s:O}", "healthy", healthy, "problems", owned));
        return healthy ? printed : EXIT_FAILURE;
    }
    puts(healthy ? "healthy" : "unhealthy");
    for (size_t i = 0; i < json_array_size(owned); i++)
        printf("  %s\n", json_string_value(json_array_get(owned, i)));
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void check_engine(const Wire__EngineStatus *engine, json_t *problems)
{
    if (!engine->answering)
        json_array_append_new(problems, json_sprintf("engine %u is not answering", engine->pid));
    for (size_t i = 0; i < engine->n_streams; i++) {
        const Wire__StreamStatus *stream = engine->streams[i];
        /* A Dataset may take long over a batch, and its code is not the daemon's. */
        if (stream->no_progress_seconds > STALL_SECONDS && !stream->recording)
            json_array_append_new(
                problems, json_sprintf("stream %" PRIu64 " (%s) has finished no sample for %.0f s",
                                       stream->id, stream->source, stream->no_progress_seconds));
        for (size_t j = 0; j < stream->n_alerts; j++)
            json_array_append_new(
                problems, json_sprintf("%s: stream %" PRIu64 " (%s): %s", stream->alerts[j]->kind,
                                       stream->id, *stream->name ? stream->name : stream->source,
                                       stream->alerts[j]->text));
    }
}

int show_health(const Wire__Status *status, bool as_json)
{
    json_t *problems = json_array();
    if (status->engine_failures && status->last_failure_age_seconds < RECENT_FAILURE_SECONDS)
        json_array_append_new(problems, json_sprintf("%s %.0f s ago", status->last_failure,
                                                     status->last_failure_age_seconds));
    for (size_t i = 0; i < status->n_alerts; i++)
        json_array_append_new(
            problems, json_sprintf("%s: %s", status->alerts[i]->kind, status->alerts[i]->text));
    for (size_t i = 0; i < status->n_engines; i++)
        check_engine(status->engines[i], problems);
    return conclude(problems, as_json);
}

int show_no_health(const struct error *error, bool as_json)
{
    char text[2 * sizeof(error->text)];
    return conclude(json_pack("[s]", text_escape(text, sizeof(text), error->text)), as_json);
}

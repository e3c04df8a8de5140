/* Writes a report as JSON, and reads such a file again. */
#include <string.h>

#include "client/feedctl/doctor/report.h"
#include "common/text.h"
#include "common/util.h"

static json_t *finding_json(const struct finding *finding)
{
    return json_pack("{s:s, s:s, s:s, s:s}", "id", finding->id, "title", finding->title, "evidence",
                     finding->evidence, "remedy", finding->remedy);
}

static json_t *findings_json(const struct finding *findings, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, finding_json(&findings[i]));
    return list;
}

static json_t *calls_json(const struct named_call *calls)
{
    json_t *list = json_array();
    for (const struct named_call *call = calls; call < calls + NAMED_CALLS && *call->call; call++)
        json_array_append_new(list, json_pack("{s:s, s:s, s:o, s:o}", "call", call->call, "file",
                                              call->file, "line", figure_json(call->line), "images",
                                              figure_json(call->images)));
    return list;
}

static json_t *names_json(const struct names *names)
{
    if (!*names->host && !*names->job && !*names->name && !*names->source)
        return json_null();
    json_t *slowest = json_array();
    for (size_t i = 0; i < NAMED_SAMPLES && *names->slowest[i].name; i++)
        json_array_append_new(slowest,
                              json_pack("{s:s, s:o}", "name", names->slowest[i].name, "seconds",
                                        figure_json(names->slowest[i].seconds)));
    return json_pack("{s:s, s:s, s:s, s:s, s:o, s:o}", "host", names->host, "job", names->job,
                     "name", names->name, "source", names->source, "slowest", slowest, "call_sites",
                     calls_json(names->calls));
}

static json_t *is_starved_json(enum input_state state)
{
    return state == TOO_LITTLE_SEEN ? json_null() : json_boolean(state == STARVED);
}

static json_t *number_json(const struct report *report, const struct subject *subject)
{
    return json_integer(subject - report->subjects + 1);
}

static json_t *recorded_share_json(const struct figures *f)
{
    return figures_are_of_recording(f) ? figure_json(figures_recording_share(f, f->recorded_images))
                                       : json_null();
}

static json_t *subject_json(const struct report *report, const struct subject *subject)
{
    return json_pack("{s:o, s:o, s:o, s:f, s:b, s:o, s:o, s:o, s:o}", "number",
                     number_json(report, subject), "names", names_json(&subject->names),
                     "input_bound", is_starved_json(subject->state), "stall_ratio",
                     subject_stall_ratio(subject), "critical", subject_is_critical(subject),
                     "recorded_share", recorded_share_json(&subject->figures), "verdict",
                     finding_json(subject->findings), "also",
                     findings_json(subject->findings + 1, subject->finding_count - 1), "figures",
                     figures_json(&subject->figures));
}

static json_t *job_json(const struct report *report, const struct job *job)
{
    json_t *streams = json_array();
    for (size_t i = 0; i < report->subject_count; i++) {
        if (report->subjects[i].job == job)
            json_array_append_new(streams, number_json(report, &report->subjects[i]));
    }
    return json_pack("{s:o, s:I, s:o, s:o, s:o}", "ranks", figure_json(job->first->figures.ranks),
                     "ranks_seen", (json_int_t)job->ranks_seen, "straggler",
                     job->has_straggler ? figure_json(job->slowest->figures.rank) : json_null(),
                     "verdict", finding_json(&job->verdict), "streams", streams);
}

json_t *report_json(const struct report *report)
{
    json_t *windows = json_array(), *jobs = json_array();
    for (size_t i = 0; i < report->window_count; i++)
        json_array_append_new(windows, json_pack("{s:[]}", "streams"));
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        json_array_append_new(json_object_get(json_array_get(windows, subject->window), "streams"),
                              subject_json(report, subject));
    }
    for (size_t i = 0; i < report->job_count; i++)
        json_array_append_new(jobs, job_json(report, &report->jobs[i]));
    return json_pack("{s:i, s:o, s:I, s:o, s:o, s:o}", REPORT_VERSION_KEY, REPORT_VERSION,
                     "input_bound", is_starved_json(report_state(report)), "silent_engines",
                     (json_int_t)report->silent_engines, "warnings",
                     findings_json(report->warnings, report->warning_count), "jobs", jobs,
                     "windows", windows);
}

/* Reads the figures and names in a file of `doctor --json`. Its verdicts are made anew. */

static void read_name(const json_t *object, const char *key, char *name, size_t size)
{
    text_escape(name, size, json_string_value(json_object_get(object, key)) ?: "");
}

static void read_names(const json_t *json, struct names *names)
{
    read_name(json, "host", names->host, sizeof(names->host));
    read_name(json, "job", names->job, sizeof(names->job));
    read_name(json, "name", names->name, sizeof(names->name));
    read_name(json, "source", names->source, sizeof(names->source));
    for (size_t i = 0; i < NAMED_SAMPLES; i++) {
        const json_t *sample = json_array_get(json_object_get(json, "slowest"), i);
        read_name(sample, "name", names->slowest[i].name, sizeof(names->slowest[i].name));
        names->slowest[i].seconds = json_number_value(json_object_get(sample, "seconds"));
    }
    for (size_t i = 0; i < NAMED_CALLS; i++) {
        const json_t *site = json_array_get(json_object_get(json, "call_sites"), i);
        struct named_call *call = &names->calls[i];
        read_name(site, "call", call->call, sizeof(call->call));
        read_name(site, "file", call->file, sizeof(call->file));
        call->line = json_number_value(json_object_get(site, "line"));
        call->images = json_number_value(json_object_get(site, "images"));
    }
}

static int read_window(struct report *report, const json_t *window, struct error *error)
{
    const json_t *streams = json_object_get(window, "streams");
    if (!json_is_array(streams))
        return fail(error, EINVAL, "it has no list of streams");
    report->window_count++;
    for (size_t i = 0; i < json_array_size(streams); i++) {
        const json_t *stream = json_array_get(streams, i);
        struct subject *subject = report_add_subject(report);
        if (!subject)
            return fail_no_memory(error);
        read_names(json_object_get(stream, "names"), &subject->names);
        if (figures_from_json(json_object_get(stream, "figures"), &subject->figures, error) < 0)
            return error_prefix(error, "stream %zu", i + 1);
    }
    return 0;
}

static int read_windows(struct report *report, const json_t *json, struct error *error)
{
    const json_t *version = json_object_get(json, REPORT_VERSION_KEY);
    const json_t *windows = json_object_get(json, "windows");
    if (json_is_number(version) && json_number_value(version) != REPORT_VERSION)
        return fail(error, EINVAL, "its format is version %g, and this feedctl reads version %d",
                    json_number_value(version), REPORT_VERSION);
    if (!json_is_number(version) || !json_is_array(windows))
        return fail(error, EINVAL, "it is JSON, but not that of feedctl doctor --json");
    report->silent_engines += MAX(json_integer_value(json_object_get(json, "silent_engines")), 0);
    for (size_t i = 0; i < json_array_size(windows); i++) {
        if (read_window(report, json_array_get(windows, i), error) < 0)
            return error_prefix(error, "window %zu", i + 1);
    }
    return 0;
}

/* Skips white space and the bytes of UTF-8's byte order mark. False at the end of the file. */
static bool has_more(FILE *file)
{
    int byte = fgetc(file);
    while (byte > 0 && strchr(" \t\r\n\xef\xbb\xbf", byte))
        byte = fgetc(file);
    return byte != EOF && ungetc(byte, file) != EOF;
}

static int read_one(struct report *report, FILE *file, struct error *error)
{
    json_error_t failure;
    json_auto_t *json = json_loadf(file, JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &failure);
    if (!json)
        return fail(error, EINVAL, "line %d: not the UTF-8 JSON of feedctl doctor --json: %s",
                    failure.line, failure.text);
    return read_windows(report, json, error);
}

/* A file may be a pipe, and hold several nodes' reports in a row. */
static int read_all(struct report *report, FILE *file, struct error *error)
{
    size_t count = 0;
    for (; has_more(file); count++) {
        if (read_one(report, file, error) < 0)
            return count > 0 ? error_prefix(error, "after report %zu", count) : error->code;
    }
    if (ferror(file))
        return fail(error, errno, "%m");
    return count > 0 ? 0 : fail(error, EINVAL, "it is empty");
}

int report_read(struct report *report, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, errno, "%s: %m", path);
    int result = read_all(report, file, error);
    fclose(file);
    return result < 0 ? error_prefix(error, "%s", path) : 0;
}

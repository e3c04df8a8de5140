/* A report for a terminal. */
#include <string.h>

#include "client/feedctl/doctor/explain_recording.h"

#define LABEL_WIDTH 12
#define TEXT_WIDTH 88

/* Breaks lines between words. */
static void print_labelled(const char *label, const char *text)
{
    for (; *text; label = "") {
        size_t length = strcspn(text, " ");
        for (size_t next; text[length]; length = next) {
            next = length + 1 + strcspn(text + length + 1, " ");
            if (next > TEXT_WIDTH)
                break;
        }
        printf("  %-*s%.*s\n", LABEL_WIDTH - 2, label, (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void print_finding(const char *label, const struct finding *finding)
{
    printf("  %-*s%s [%s]\n", LABEL_WIDTH - 2, label, finding->title, finding->id);
    print_labelled("evidence", finding->evidence);
    print_labelled("remedy", finding->remedy);
}

static void print_subject(const struct report *report, const struct subject *subject,
                          const struct finding *verdict)
{
    const struct names *names = &subject->names;
    const struct figures *f = &subject->figures;
    char title[TITLE_SIZE];
    printf("\n%s", subject_title(report, subject, title));
    if (subject->job)
        printf(", rank %.0f", f->rank);
    if (*names->host && report->window_count > 1)
        printf(" on %s", names->host);
    printf("%s%s\n", *names->source ? ": " : "", names->source);
    if (subject->state != TOO_LITTLE_SEEN && !subject->is_stuck)
        printf("  %-*s%.0f%%%s over %.0f steps; waits p50 %.1f ms, p99 %.1f ms, longest %.1f ms\n",
               LABEL_WIDTH - 2, "stall", 100 * subject_stall_ratio(subject),
               subject_is_critical(subject) ? " (critical)" : "", f->steps,
               1e3 * f->wait_p50_seconds, 1e3 * f->wait_p99_seconds, 1e3 * f->longest_wait_seconds);
    if (figures_are_of_recording(f) && f->samples > 0) {
        struct finding images = {0};
        describe_recording(subject, &images);
        print_labelled("images", images.evidence);
    }
    print_finding("verdict", verdict);
    for (size_t i = 1; i < subject->finding_count; i++)
        print_finding("also", &subject->findings[i]);
}

/* Prints a line for each of the worst ranks, then the slowest rank in full. */
static void print_job(const struct report *report, const struct job *job)
{
    const char *name = job->first->names.job;
    printf(*name ? "\njob '%s'" : "\njob%s", name);
    printf(": %zu of %.0f ranks judged\n", job->ranks_seen, job->first->figures.ranks);
    if (job->has_straggler)
        print_finding("verdict", &job->verdict);
    size_t unlisted = job->ranks_seen;
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        if (subject->job != job || !subject->is_listed)
            continue;
        printf("  rank %-4.0f stall %3.0f%%  %s%s%s\n", subject->figures.rank,
               100 * subject_stall_ratio(subject), subject->findings[0].id,
               *subject->names.host ? " on " : "", subject->names.host);
        unlisted--;
    }
    if (unlisted > 0)
        printf("  and %zu that lose no more\n", unlisted);
    print_subject(report, job->slowest,
                  job->has_straggler ? job->slowest->findings : &job->verdict);
}

static void print_lone_subjects(const struct report *report, enum input_state state)
{
    for (size_t i = 0; i < report->subject_count; i++) {
        const struct subject *subject = &report->subjects[i];
        if (!subject->job && subject->state == state)
            print_subject(report, subject, subject->findings);
    }
}

static const char *summary(const struct report *report)
{
    switch (report_state(report)) {
    case STARVED:
        return "Input holds training back.";
    case FED:
        return "Input is not the bottleneck.";
    default:
        return report->subject_count > 0 ? "Too little to judge: no trainer took enough steps."
                                         : "Too little to judge: no stream was seen.";
    }
}

void report_print(const struct report *report)
{
    puts(summary(report));
    if (report->silent_engines > 0)
        printf("Engines that did not answer, and whose streams are missing: %zu. See feedctl "
               "health.\n",
               report->silent_engines);
    for (size_t i = 0; i < report->job_count; i++)
        print_job(report, &report->jobs[i]);
    print_lone_subjects(report, STARVED);
    print_lone_subjects(report, FED);
    print_lone_subjects(report, TOO_LITTLE_SEEN);
    for (size_t i = 0; i < report->warning_count; i++) {
        putchar('\n');
        print_finding("warning", &report->warnings[i]);
    }
}

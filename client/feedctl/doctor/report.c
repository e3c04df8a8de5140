#include "client/feedctl/doctor/report.h"

#include <stdarg.h>
#include <string.h>

#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/tally.h"

void report_cleanup(struct report *report)
{
    free(report->subjects);
    free(report->jobs);
    free(report->warnings);
}

struct subject *report_add_subject(struct report *report)
{
    if (array_reserve(&report->subjects, &report->subject_capacity, report->subject_count + 1,
                      sizeof(struct subject)) < 0)
        return NULL;
    struct subject *subject = &report->subjects[report->subject_count++];
    *subject = (struct subject){.window = report->window_count - 1};
    figures_init(&subject->figures);
    return subject;
}

double subject_stall_ratio(const struct subject *subject)
{
    return subject->is_stuck ? 1 : figures_stall_ratio(&subject->figures);
}

bool subject_is_critical(const struct subject *subject)
{
    return subject->state == STARVED && subject_stall_ratio(subject) > CRITICAL_STALL_RATIO;
}

enum input_state report_state(const struct report *report)
{
    enum input_state worst = TOO_LITTLE_SEEN;
    for (size_t i = 0; i < report->subject_count; i++)
        worst = MAX(worst, report->subjects[i].state);
    return worst;
}

const char *subject_title(const struct report *report, const struct subject *subject,
                          char title[TITLE_SIZE])
{
    const char *name = subject->names.name;
    snprintf(title, TITLE_SIZE, *name ? "stream %td '%s'" : "stream %td%s",
             subject - report->subjects + 1, name);
    return title;
}

__attribute__((format(printf, 3, 0))) static void append(char *text, size_t size,
                                                         const char *format, va_list arguments)
{
    size_t used = strlen(text);
    if (used > 0 && used + 1 < size)
        text[used++] = ' ';
    vsnprintf(text + used, size - used, format, arguments);
    /* Drop a truncated UTF-8 sequence, which JSON would reject. */
    text[text_utf8_prefix((const unsigned char *)text, strlen(text))] = '\0';
}

void add_evidence(struct finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(finding->evidence, sizeof(finding->evidence), format, arguments);
    va_end(arguments);
}

void add_remedy(struct finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(finding->remedy, sizeof(finding->remedy), format, arguments);
    va_end(arguments);
}

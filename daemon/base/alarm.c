#include "base/alarm.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "common/util.h"

void alarm_clear(struct alarm *alarm, const char *subject)
{
    if (alarm->raised_ns)
        log_fault(BLAME_SYSTEM, "alert %s is over for %s", alarm->kind, subject);
    alarm->raised_ns = alarm->dissent = 0;
}

void alarm_judge(struct alarm *alarm, bool is_wrong, const char *subject, const char *format, ...)
{
    if (is_wrong) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(alarm->text, sizeof(alarm->text), format, arguments);
        va_end(arguments);
    }
    alarm->dissent = is_wrong == (alarm->raised_ns != 0) ? 0 : alarm->dissent + 1;
    if (alarm->dissent < ALARM_WINDOWS)
        return;
    alarm_clear(alarm, subject);
    if (is_wrong) {
        alarm->raised_ns = now_ns();
        log_fault(BLAME_SYSTEM, "alert %s for %s: %s", alarm->kind, subject, alarm->text);
    }
}

size_t alarms_describe(struct alarm *alarms, size_t count, Wire__Alert **alerts)
{
    size_t raised = 0;
    for (struct alarm *alarm = alarms; alarm < alarms + count; alarm++) {
        if (!alarm->raised_ns)
            continue;
        Wire__Alert *alert = alerts[raised++] = &alarm->message;
        wire__alert__init(alert);
        alert->kind = (char *)alarm->kind;
        alert->text = alarm->text;
        alert->age_seconds = (double)(now_ns() - alarm->raised_ns) / NS_PER_S;
    }
    return raised;
}

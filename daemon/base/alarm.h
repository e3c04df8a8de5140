/* An alert that is raised or cleared, and logged, once ALARM_WINDOWS checks in a row agree. */
#pragma once

#include <stdbool.h>

#include "proto/channel.h"

#define ALARM_WINDOWS 3

/* Starts zeroed, except for `kind`. */
struct alarm {
    const char *kind;
    uint64_t raised_ns; /* 0 while it is clear */
    unsigned dissent;   /* consecutive checks that contradict the current state */
    char text[256];
    Wire__Alert message;
};

/* Records one check's result. `format` describes the problem, and `subject` names what has it. */
void alarm_judge(struct alarm *alarm, bool is_wrong, const char *subject, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Clears the alert at once, for when there is nothing left to check. */
void alarm_clear(struct alarm *alarm, const char *subject);

/* Puts the raised alerts in `alerts`, which borrows from `alarms`, and returns their count. */
size_t alarms_describe(struct alarm *alarms, size_t count, Wire__Alert **alerts);

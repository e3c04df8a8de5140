/*
 * Each call writes one escaped line to standard error, with a priority if that is the journal. Any
 * thread may log. A line is dropped rather than waiting for a slow reader.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"

enum blame {
    BLAME_CLIENT, /* a bad request or a protocol error */
    BLAME_DATA,
    BLAME_SYSTEM, /* the machine or its set-up */
    BLAME_FEEDD,
};

/* Call before any thread starts. `speaker` then prefixes every line. */
void log_set_speaker(const char *speaker);

/* Call before any thread starts. Makes log_error() skip -EINVAL errors and bad data. */
void log_omit_user_errors(void);

/* Not rate-limited, so use it only for events that an operator causes. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_fatal(const struct error *error);

/*
 * Rate-limited for each kind of blame: a burst of 20 lines, then one a second. The rest are
 * counted.
 */
void log_fault(enum blame blame, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Like log_fault(), for "<format>: <error>". The error's code decides the blame. */
void log_error(const struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

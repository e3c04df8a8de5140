/* One line on standard error for each call. Whatever is logged stays on that line, as text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For what a client can cause at will: true at most once a second for each `last_ns`. */
bool log_is_due(uint64_t *last_ns);

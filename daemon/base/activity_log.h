/*
 * A stream's activity log: shared notes on what the engine is doing (proto/notes.h). Thread-safe.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "proto/notes.h"

struct activity_log;

/* Returns 0 or a negative errno. The caller owns `*client_fd`, through which the client reads. */
int activity_log_new(struct activity_log **created, int *client_fd, struct error *error);
void activity_log_free(struct activity_log *activity_log);

/* Claims a note. NULL if the log is NULL or full; the calls below accept a NULL note. */
struct note *activity_log_take(struct activity_log *activity_log);
void activity_log_put_back(struct activity_log *activity_log, struct note *note);

void note_write(struct note *note, enum note_stage stage, uint64_t sample, const char *label,
                const char *path);
void note_set_stage(struct note *note, enum note_stage stage);

/* Records the paths that this thread opens in the given log, until called again with NULL. */
void activity_log_follow_thread(struct activity_log *activity_log);
struct activity_log *activity_log_of_thread(void);

/* Call just before an operation on `path` that may block or crash. */
void note_opening(const char *path);

/* Call before waiting for other threads, whose own notes are more informative. */
void note_done_opening(void);

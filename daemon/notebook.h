/*
 * A stream's activity log: shared notes on what the engine is doing (proto/notes.h). Thread-safe.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "proto/notes.h"

struct notebook;

/* Returns 0 or a negative errno. The caller owns `*client_fd`, through which the client reads. */
int notebook_new(struct notebook **created, int *client_fd, struct error *error);
void notebook_free(struct notebook *notebook);

/* Claims a note. NULL if the log is NULL or full; the calls below accept a NULL note. */
struct note *notebook_take(struct notebook *notebook);
void notebook_put_back(struct notebook *notebook, struct note *note);

void note_write(struct note *note, enum note_stage stage, uint64_t sample, const char *label,
                const char *path);
void note_set_stage(struct note *note, enum note_stage stage);

/* Records the paths that this thread opens in the given log, until called again with NULL. */
void notebook_follow_thread(struct notebook *notebook);
struct notebook *notebook_of_thread(void);

/* Call just before an operation on `path` that may block or crash. */
void note_opening(const char *path);

/* Call before waiting for other threads, whose own notes are more informative. */
void note_done_opening(void);

/*
 * A crew is one reading thread and the workers that it feeds. Rows pass from one to the others
 * singly, under a lock that only the crew shares, so a slow image holds up one worker alone.
 */
#pragma once

#include "engine/scheduler.h"

#define CREW_MAX_WORKERS 16

struct crew;

/* The crew claims nothing until it has a worker. */
int crew_new(struct scheduler *scheduler, const struct reader_backend *backend,
             struct budget *large_images, struct crew **created, struct error *error);

/* Waits for the rows that it has claimed. */
void crew_free(struct crew *crew);

int crew_add_worker(struct crew *crew, struct error *error);
unsigned crew_workers(const struct crew *crew);

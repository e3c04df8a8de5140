/* A thread that copies one stream's finished slots into its client's device slots. */
#pragma once

#include "engine/batch.h"

struct copier_request {
    struct import_request import;
    struct copy handshake; /* made first; its `done` is not called */
    struct gds_route *gds; /* may be NULL; opened after the handshake, and closed at the end */
    /* Called when the thread is done. The host memory and the copier may then be freed. */
    void (*finished)(void *owner);
    void *owner;
};

struct copier;

/* Takes `lease`, even on failure, and closes it once the client's memory is no longer open. */
int copier_start(const struct copier_request *request, int lease, struct copier **started,
                 struct error *error);

/* Call only after `finished`. */
void copier_free(struct copier *copier);

/* Becomes readable when copier_result() can tell whether the import and the handshake worked. */
int copier_fd(const struct copier *copier);
int copier_result(struct copier *copier, struct error *error);

/* Any thread. False if the copier has stopped. */
bool copier_submit(struct copier *copier, struct copy *copy);

/* Fails the copies that have not begun, and ends the thread. Does not wait. */
void copier_stop(struct copier *copier);

/* Waits until every copier has ended, so that none is inside CUDA when the process exits. */
void copiers_wait(void);

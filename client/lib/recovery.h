/*
 * Brings a link up, at first and whenever it is lost, and keeps that from becoming a crash loop.
 *
 * An engine may crash twice on the batches that are in flight. They are then made by a trial
 * engine, which takes no other stream down with it and decodes one sample at a time. A sample on
 * which that dies twice is guilty.
 */
#pragma once

#include "client/lib/link.h"

/* Starts zeroed, but for the link. */
struct recovery {
    struct link *link;

    unsigned losses;   /* since a batch last came */
    unsigned crashes;  /* since those that were in flight have all come */
    unsigned suspects; /* how many of those have yet to */
    bool has_accused;  /* a trial engine has died on this sample */
    uint64_t accused;

    uint64_t lost_ns;    /* 0 unless the link is down for a loss */
    uint64_t refused_ns; /* 0 unless the daemon has had no room since then */
    uint64_t retry_ns;
    struct error awaited; /* until then */
    uint64_t recoveries, spent_ns;
};

/* Blocks until the prepared link is up. Takes the timeout and the callbacks from `options`. */
int recovery_connect(struct recovery *recovery, const struct feedd_options *options,
                     struct error *error);

/* Prepares the link, and waits until it is up. */
int recovery_open(struct recovery *recovery, const struct feedd_options *options,
                  struct error *error);

/* As link_advance(), but sees losses through. After a failure, the next call starts afresh. */
int recovery_advance(struct recovery *recovery, void *stream, struct error *error);

/* After -EAGAIN: how long until it is worth another call. */
uint64_t recovery_pause_ns(const struct recovery *recovery);

/* Whether a stream that has ended with this error can go on with another engine. */
bool recovery_can_mend(int code);

/*
 * Takes such an error, and drops the link. Returns 0 to go on, 1 to go on without the sample that
 * `last` names, or fails because there have been too many.
 */
int recovery_note_loss(struct recovery *recovery, void *stream, struct diagnosis *last,
                       struct error *error);

/* A batch has come, or has failed for its data. */
void recovery_note_batch(struct recovery *recovery);

/* How many batches may be in flight: on trial one, and none once the trial is over. */
unsigned recovery_depth(const struct recovery *recovery);

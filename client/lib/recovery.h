/*
 * Connects a link, reconnects it after each loss, and prevents crash loops.
 *
 * After two engine crashes, the batches in flight go to a trial engine, which serves no other
 * stream and decodes one sample at a time. A sample that crashes it twice fails its batch.
 */
#pragma once

#include "client/lib/link.h"

/* Zero it, then set `link`. */
struct recovery {
    struct link *link;

    unsigned losses;   /* connections lost since the last batch */
    unsigned crashes;  /* engine crashes since `suspects` was last 0 */
    unsigned suspects; /* batches in flight at the crash, and not yet delivered */
    bool has_accused;  /* a trial engine died on the sample `accused` */
    uint64_t accused;

    uint64_t lost_ns;    /* when the link was lost; 0 if it is up */
    uint64_t refused_ns; /* when the daemon first refused for lack of room, or 0 */
    uint64_t retry_ns;
    struct error awaited; /* what is reported until retry_ns */
    uint64_t recoveries, spent_ns;
};

/* Blocks until the prepared link is up. Takes the timeout and the callbacks from `options`. */
int recovery_connect(struct recovery *recovery, const struct feedd_options *options,
                     struct error *error);

/* Prepares the link, and waits until it is up. */
int recovery_open(struct recovery *recovery, const struct feedd_options *options,
                  struct error *error);

/* Like link_advance(), but retries lost connections. After a failure, the next call restarts. */
int recovery_advance(struct recovery *recovery, void *stream, struct error *error);

/* After -EAGAIN: how long until it is worth another call. */
uint64_t recovery_pause_ns(const struct recovery *recovery);

/*
 * Whether a stream that has met this error can go on once it is opened again: in another engine,
 * after -EUCLEAN with new copies of its shards, or after -ENOLINK with a new fetcher.
 */
bool recovery_can_mend(int code);

/*
 * Records a recoverable `error` and drops the link. Returns 0 to reconnect, 1 if the sample in
 * `last` is to blame, or a negative errno after too many losses in a row.
 */
int recovery_note_loss(struct recovery *recovery, void *stream, struct diagnosis *last,
                       struct error *error);

/* A batch has come, or has failed for its data. */
void recovery_note_batch(struct recovery *recovery);

/* How many batches may be in flight. A trial engine gets 1, and 0 once the trial is over. */
unsigned recovery_depth(const struct recovery *recovery);

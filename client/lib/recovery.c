#include "client/lib/recovery.h"

#include <poll.h>

#include "common/awake.h"

#define CRASHES_BEFORE_TRIAL 2
#define MAX_LOSSES 10

/* Losses retried at once. After each further loss, the pause doubles. */
#define QUICK_LOSSES 2
#define FIRST_PAUSE_NS (10 * NS_PER_MS)

#define BUSY_PAUSE_NS (100 * NS_PER_MS)
#define MIN_POLL_NS NS_PER_MS
#define MAX_POLL_NS (50 * NS_PER_MS)

/* Whether the engine is well, and only the stream must be opened again. */
static bool needs_reopening(int code)
{
    return code == -EUCLEAN || code == -ENOLINK;
}

bool recovery_can_mend(int code)
{
    return code == -EPIPE || code == -ESHUTDOWN || code == -ENOTRECOVERABLE ||
           needs_reopening(code);
}

/* True on the second crash in a row on one sample. One could be an unrelated kill. */
static bool crashed_twice_on(struct recovery *recovery, const struct note *note)
{
    bool accuses = note->stage == NOTE_DECODING;
    bool again = accuses && recovery->has_accused && recovery->accused == note->sample;
    recovery->has_accused = accuses && !again;
    recovery->accused = note->sample;
    return again;
}

static bool was_using_gpu(const struct link *link, const struct note *note, int code)
{
    return link->state == LINK_IMPORTING || note->stage == NOTE_COPYING ||
           code == -ENOTRECOVERABLE || (link->gds_mode != GDS_OFF && note->stage == NOTE_READING);
}

static int give_up(struct recovery *recovery, const struct diagnosis *last, struct error *error)
{
    recovery->losses = 0;
    if (error->code == -EUCLEAN)
        return error_prefix(error, "gave up after unpacking shards again %d times", MAX_LOSSES);
    if (error->code == -ENOLINK) {
        error_prefix(error, "gave up after losing feedd-fetch %d times in a row", MAX_LOSSES);
        return fetcher_append_output(&recovery->link->fetcher, error);
    }
    error_prefix(error, "gave up after losing the daemon %d times in a row (see feedctl status)",
                 MAX_LOSSES);
    return diagnosis_append(last, ", while it was", error);
}

int recovery_note_loss(struct recovery *recovery, void *stream, struct diagnosis *last,
                       struct error *error)
{
    struct link *link = recovery->link;
    if (error->code == -ENOLINK && !link->request->has_fetcher) {
        /* Nothing was lost: a local file lists URLs. */
        link->request->has_fetcher = true;
        link_drop(link, stream);
        return 0;
    }
    /* An engine sends its activity log first, so without one no engine had our request. */
    bool crashed = error->code != -ESHUTDOWN && !needs_reopening(error->code) && link->notes >= 0;
    diagnose(link->notes, NOTE_DECODING, last);
    if (crashed && link->on_trial && was_using_gpu(link, &last->note, error->code))
        link_retreat_from_gpu(link);
    link_drop(link, stream);
    recovery->lost_ns = recovery->lost_ns ?: now_ns();
    if (crashed) {
        recovery->crashes++;
        recovery->suspects = link->request->prefetch;
    }
    if (crashed && link->on_trial && crashed_twice_on(recovery, &last->note))
        return 1;
    if (++recovery->losses == MAX_LOSSES)
        return give_up(recovery, last, error);
    fail(&recovery->awaited, EAGAIN, "a %s that stays alive",
         error->code == -ENOLINK ? "feedd-fetch" : "feedd engine");
    if (recovery->losses > QUICK_LOSSES)
        recovery->retry_ns = now_ns() + (FIRST_PAUSE_NS << (recovery->losses - QUICK_LOSSES - 1));
    return 0;
}

void recovery_note_batch(struct recovery *recovery)
{
    recovery->losses = 0;
    recovery->suspects -= recovery->suspects > 0;
    if (recovery->suspects == 0) {
        recovery->crashes = 0;
        recovery->has_accused = false;
    }
}

unsigned recovery_depth(const struct recovery *recovery)
{
    return recovery->link->on_trial ? recovery->suspects > 0 : recovery->link->request->prefetch;
}

/* A running loader waits for memory that newer loaders took while it was disconnected. */
static void await_room(struct recovery *recovery, void *stream, const struct error *refusal)
{
    link_drop(recovery->link, stream);
    recovery->retry_ns = now_ns() + BUSY_PAUSE_NS;
    /* Refused retries are not progress, and must not extend the timeout. */
    recovery->refused_ns = recovery->refused_ns ?: awake_ns();
    recovery->link->progress_ns = recovery->refused_ns;
    fail(&recovery->awaited, EAGAIN, "the daemon to have room (%s)", refusal->text);
}

static int advance(struct recovery *recovery, void *stream, struct error *error)
{
    while (now_ns() >= recovery->retry_ns) {
        int result = link_advance(recovery->link, recovery->crashes >= CRASHES_BEFORE_TRIAL, error);
        if (result == -EBUSY && recovery->link->opened) {
            await_room(recovery, stream, error);
            break;
        }
        if (result == -EAGAIN && recovery->refused_ns)
            break; /* a retry is under way, so keep reporting the refusal */
        if (!recovery_can_mend(result))
            return result;
        struct diagnosis last;
        if (recovery_note_loss(recovery, stream, &last, error) < 0)
            return error->code;
    }
    *error = recovery->awaited;
    return -EAGAIN;
}

int recovery_advance(struct recovery *recovery, void *stream, struct error *error)
{
    int result = advance(recovery, stream, error);
    if (result != -EAGAIN)
        recovery->refused_ns = 0;
    if (result == 0 && recovery->lost_ns) {
        recovery->recoveries++;
        recovery->spent_ns += now_ns() - recovery->lost_ns;
        recovery->lost_ns = 0;
    } else if (result < 0 && result != -EAGAIN) {
        link_drop(recovery->link, stream);
    }
    return result;
}

/* 1/16 of the outage so far: a quick restart is seen at once, and a long one costs little. */
uint64_t recovery_pause_ns(const struct recovery *recovery)
{
    uint64_t waited_ns = recovery->lost_ns ? now_ns() - recovery->lost_ns : 0;
    return MIN(MAX(waited_ns / 16, MIN_POLL_NS), MAX_POLL_NS);
}

static int await_step(struct link *link, struct wait_limit *wait_limit, struct error *error)
{
    const struct error awaited = *error;
    wait_limit->since_ns = MAX(wait_limit->since_ns, link->progress_ns);
    int fd = link->channel ? channel_fd(link->channel) : -1;
    short events = POLLIN | (link->channel && channel_has_queued(link->channel) ? POLLOUT : 0);
    int result = wait_limit_wait(wait_limit, fd, events, awaited.text, error);
    if (result != -ETIMEDOUT)
        return result;
    struct diagnosis stuck;
    diagnose(link->notes, NOTE_OPENING, &stuck);
    return diagnosis_append(&stuck, ": the engine is stuck", error);
}

int recovery_connect(struct recovery *recovery, const struct feedd_options *options,
                     struct error *error)
{
    struct link *link = recovery->link;
    struct wait_limit wait_limit = {options->timeout_seconds, options->interrupted,
                                    options->context, awake_ns()};
    for (uint64_t reported = 0;; reported = link->progress.count) {
        int result = recovery_advance(recovery, NULL, error);
        if (link->progress.count != reported)
            open_progress_report(&link->progress, options);
        if (result != -EAGAIN || (result = await_step(link, &wait_limit, error)) < 0)
            return result;
    }
}

int recovery_open(struct recovery *recovery, const struct feedd_options *options,
                  struct error *error)
{
    if (link_prepare(recovery->link, options, error) < 0)
        return error->code;
    return recovery_connect(recovery, options, error);
}

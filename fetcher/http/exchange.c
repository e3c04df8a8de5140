#include "fetcher/http/exchange.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/cleanup.h"

#define TICK_NS (100 * NS_PER_MS)
#define MAX_BODY (64 * MIB)
#define MAX_ERROR_BODY (64 * KIB)

/*
 * On a thin link every transfer is slow, and a race only adds to the load. So races are few at a
 * time, the loser is dropped as soon as it is known, and a race that does not help costs a credit.
 */
#define MAX_RACES 4
#define MAX_CREDITS 8.0
#define CREDITS_PER_SUCCESS 0.02
#define CREDITS_PER_TICK 0.01
#define WINNING_LEAD (128 * KIB)

static struct {
    LIST_HEAD(, exchange) running;
    struct event *ticker;
    uint64_t stall_ns;
    uint64_t ticked_ns, awake_since_ns;
    double credits;
} watch = {.credits = MAX_CREDITS};

bool is_transient(const struct response *response)
{
    int status = response->status;
    return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

static void add_credits(double credits)
{
    watch.credits = MIN(watch.credits + credits, MAX_CREDITS);
}

/* While this process was stopped, or blocked on its output, the servers were not to blame. */
static void notice_pause(uint64_t now)
{
    if (now - watch.ticked_ns > 10 * TICK_NS)
        watch.awake_since_ns = now;
}

static uint64_t silent_since(const struct runner *runner)
{
    return MAX(transfer_progress(runner->transfer)->active_ns, watch.awake_since_ns);
}

static struct runner *rival_of(struct runner *runner)
{
    struct exchange *exchange = runner->exchange;
    return runner == &exchange->first ? &exchange->second : &exchange->first;
}

static void drop_rival(struct runner *winner)
{
    struct runner *loser = rival_of(winner);
    if (!loser->transfer)
        return;
    transfer_cancel(TAKE(loser->transfer));
    free(TAKE(loser->failure));
    if (winner == &winner->exchange->second)
        add_credits(1);
}

/* Returns false, for a callback to pass on. Without memory, the transfer counts as cut. */
static bool stop(struct runner *runner, const struct error *error)
{
    if ((runner->failure = malloc(sizeof(*error))))
        *runner->failure = *error;
    return false;
}

static bool on_head(void *owner, struct response *response)
{
    struct runner *runner = owner;
    struct exchange *exchange = runner->exchange;
    struct error error;
    exchange->host->has_answered = true;
    runner->is_downloading = exchange->download && response_is_success(response);
    if (runner->is_downloading &&
        download_begin(exchange->download, &runner->part, response, &error) < 0)
        return stop(runner, &error);
    return true;
}

static bool has_won(struct runner *runner, bool gave_new_bytes)
{
    const struct exchange *exchange = runner->exchange;
    if (runner == &exchange->second)
        return gave_new_bytes;
    return transfer_progress(runner->transfer)->bytes - exchange->bytes_before_race >= WINNING_LEAD;
}

static bool on_body(void *owner, struct response *response, const void *bytes, size_t size)
{
    struct runner *runner = owner;
    struct download *download = runner->exchange->download;
    struct error error;
    if (!runner->is_downloading) {
        size_t limit = response_is_success(response) ? MAX_BODY : MAX_ERROR_BODY;
        return response->body_size + size <= limit && response_add_body(response, bytes, size) == 0;
    }
    uint64_t filled = download->filled;
    if (download_write(download, &runner->part, bytes, size, &error) < 0)
        return stop(runner, &error);
    if (has_won(runner, download->filled > filled))
        drop_rival(runner);
    /* A server may send far more than was asked for. A little more is cheaper than a connection. */
    return !download_is_complete(download) || runner->part.end - runner->part.position <= MIB;
}

/* Ends the exchange, unless the runner's rival may yet do better. */
static void finish(struct runner *runner, const struct outcome *outcome)
{
    struct exchange *exchange = runner->exchange;
    const struct transfer_progress *progress = transfer_progress(TAKE(runner->transfer));
    bool is_usable = outcome->response && !is_transient(outcome->response);
    if (!is_usable && rival_of(runner)->transfer)
        return;
    if (is_usable) {
        host_note_success(exchange->host, progress);
        add_credits(CREDITS_PER_SUCCESS);
    }
    drop_rival(runner);
    LIST_REMOVE(exchange, link);
    exchange->on_end(exchange, outcome);
}

static void on_end(void *owner, struct response *response, enum transfer_end end,
                   const struct error *error)
{
    static const struct error cut = {-ECOMM, "the server sent only a part of the range"};
    static const struct error too_long = {-EIO, "the server's answer is too long"};
    struct runner *runner = owner;
    struct download *download = runner->exchange->download;
    AUTO_FREE struct error *failure = TAKE(runner->failure);
    notice_pause(now_ns()); /* since a socket's event may come before the tick */
    struct outcome outcome = {end, NULL, error, silent_since(runner)};

    if (failure) {
        outcome.end = failure->code == -ESTALE ? TRANSFER_BROKEN : TRANSFER_FAILED;
        outcome.error = failure;
    } else if (runner->is_downloading) {
        if (end == TRANSFER_WHOLE)
            download_end(download, &runner->part);
        if (download_is_complete(download) && runner->part.generation == download->generation) {
            outcome.end = TRANSFER_WHOLE;
        } else if (end == TRANSFER_WHOLE || end == TRANSFER_STOPPED) {
            outcome.end = TRANSFER_BROKEN;
            outcome.error = &cut;
        }
    } else if (end == TRANSFER_STOPPED) {
        /* The start of an error page is enough. */
        outcome.end = response_is_success(response) ? TRANSFER_FAILED : TRANSFER_WHOLE;
        outcome.error = &too_long;
    }
    if (outcome.end == TRANSFER_WHOLE)
        outcome.response = response;
    finish(runner, &outcome);
}

static int start_runner(struct exchange *exchange, struct runner *runner)
{
    static const struct transfer_handler handler = {on_head, on_body, on_end};
    const struct download *download = exchange->download;
    struct transfer_options options = exchange->options;
    char range[48];
    *runner = (struct runner){.exchange = exchange};
    if (download) {
        uint64_t last = download->offset + download->length - 1;
        runner->part.asked = MIN(download_position(download), last);
        snprintf(range, sizeof(range), "%" PRIu64 "-%" PRIu64, runner->part.asked, last);
        options.range = range;
    }
    options.needs_new_connection |= runner == &exchange->second;
    runner->transfer = transfer_start(&options, &handler, runner);
    return runner->transfer ? 0 : -ENOMEM;
}

static void schedule_tick(void)
{
    struct timeval delay = timeval_of(TICK_NS);
    watch.ticked_ns = now_ns();
    event_add(watch.ticker, &delay);
}

int exchange_start(struct exchange *exchange)
{
    exchange->was_raced = false;
    if (start_runner(exchange, &exchange->first) < 0)
        return -ENOMEM;
    LIST_INSERT_HEAD(&watch.running, exchange, link);
    if (!evtimer_pending(watch.ticker, NULL))
        schedule_tick();
    return 0;
}

static bool has_stalled(const struct runner *runner, uint64_t now)
{
    if (!runner->transfer)
        return false;
    uint64_t active_ns = silent_since(runner);
    return now > active_ns && now - active_ns >= watch.stall_ns;
}

static void end_stalled(struct runner *runner)
{
    struct error error;
    error_format(&error, -ECOMM, "the server sent nothing for %" PRIu64 " s",
                 watch.stall_ns / NS_PER_S);
    uint64_t active_ns = silent_since(runner);
    transfer_cancel(runner->transfer);
    free(TAKE(runner->failure));
    finish(runner, &(struct outcome){TRANSFER_BROKEN, NULL, &error, active_ns});
}

static void end_stalls(uint64_t now)
{
    for (struct exchange *exchange = LIST_FIRST(&watch.running), *next; exchange; exchange = next) {
        next = LIST_NEXT(exchange, link);
        if (has_stalled(&exchange->first, now))
            end_stalled(&exchange->first);
        else if (has_stalled(&exchange->second, now))
            end_stalled(&exchange->second);
    }
}

static void start_races(uint64_t now)
{
    struct exchange *exchange;
    unsigned races = 0;
    LIST_FOREACH (exchange, &watch.running, link)
        races += exchange->first.transfer && exchange->second.transfer;
    LIST_FOREACH (exchange, &watch.running, link) {
        if (races >= MAX_RACES || watch.credits < 1)
            return;
        if (exchange->was_raced)
            continue;
        const struct transfer_progress *progress = transfer_progress(exchange->first.transfer);
        if (!host_finds_slow(exchange->host, progress, now) ||
            start_runner(exchange, &exchange->second) < 0)
            continue;
        exchange->was_raced = true;
        exchange->bytes_before_race = progress->bytes;
        watch.credits--;
        races++;
        traffic.races++;
    }
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    uint64_t now = now_ns();
    notice_pause(now);
    add_credits(CREDITS_PER_TICK);
    if (now - watch.awake_since_ns >= NS_PER_S)
        start_races(now);
    end_stalls(now);
    if (!LIST_EMPTY(&watch.running))
        schedule_tick();
}

int exchanges_init(struct event_base *base, uint64_t stall_ns, struct error *error)
{
    watch.stall_ns = stall_ns;
    watch.ticker = evtimer_new(base, on_tick, NULL);
    return watch.ticker ? transfers_init(base, error) : fail_no_memory(error);
}

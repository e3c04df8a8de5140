/* Passes: which batch comes next, and what taking it does to the cursor. */
#include <inttypes.h>
#include <stdio.h>

#include "client/lib/boundary.h"
#include "client/lib/loader.h"
#include "client/lib/look_ahead.h"

void loader_move(struct feedd_loader *loader, struct place place)
{
    struct cursor *cursor = &loader->cursor;
    /* Keep indices that were supplied for a peek at this same place. */
    if (loader->plan.own_indices && (cursor->in_pass || !same_place(place, cursor->place))) {
        plan_restart(&loader->plan, place.position);
        prefetch_restart(&loader->prefetch, place);
    }
    cursor->place = place;
    cursor->in_pass = cursor->has_next_epoch = cursor->next_epoch_is_news = false;
    cursor->has_failed = false;
    cursor->skipped_in_pass = 0;
    loader->last = NULL;
    stopwatch_end_pass(&loader->prefetch.stopwatch);
    prefetch_aim(&loader->prefetch, place);
    prefetch_top_up(&loader->prefetch);
}

static struct place next_pass(const struct cursor *cursor)
{
    return (struct place){cursor->has_next_epoch ? cursor->next_epoch : cursor->place.epoch + 1, 0};
}

static void bind_pass(struct cursor *cursor)
{
    cursor->in_pass = true;
    cursor->has_loaded = cursor->next_epoch_is_news = cursor->has_failed = false;
}

/* An endless loader ignores epochs, so an epoch loop neither skips nor repeats rows. */
static bool is_endless(const struct feedd_loader *loader)
{
    return loader->plan.epoch_size == FEEDD_ENDLESS;
}

int feedd_loader_new_pass(struct feedd_loader *loader)
{
    int result = loader_check_process(loader);
    if (result == 0 && loader->cursor.in_pass)
        loader_move(loader, is_endless(loader) ? loader->cursor.place : next_pass(&loader->cursor));
    return result;
}

int feedd_loader_set_epoch(struct feedd_loader *loader, uint64_t epoch)
{
    int result = loader_check_process(loader);
    if (result < 0 || is_endless(loader))
        return result;
    struct cursor *cursor = &loader->cursor;
    loader->last = NULL;
    if (cursor->in_pass) {
        cursor->next_epoch = epoch;
        cursor->has_next_epoch = true;
        cursor->next_epoch_is_news = epoch != cursor->place.epoch;
    } else if (cursor->has_loaded && epoch == cursor->loaded.epoch) {
        loader_move(loader, cursor->loaded);
    } else {
        loader_move(loader, (struct place){epoch, 0});
    }
    return 0;
}

int feedd_loader_set_mixing(struct feedd_loader *loader, bool enabled)
{
    int result = loader_check_process(loader);
    if (result < 0 || loader->prefetch.unmixed == !enabled)
        return result;
    loader->last = NULL;
    loader->prefetch.unmixed = !enabled;
    prefetch_restart(&loader->prefetch, loader->cursor.place);
    prefetch_top_up(&loader->prefetch);
    return 0;
}

/* Storage may recover and a shortage end, so the next call requests this batch and later ones. */
static int refuse_if_retryable(struct feedd_loader *loader)
{
    const Wire__Report *report = loader->prefetch.front->report;
    if (!report || !report->error ||
        (report->error->code != ECOMM && !batch_met_shortage(loader->prefetch.front)))
        return 0;
    if (report->error->code == EBUSY) /* as when a budget refuses a new loader */
        report->error->code = EINVAL;
    int result = publish_wire(report->error, "");
    prefetch_restart(&loader->prefetch, loader->prefetch.front->step.place);
    return result;
}

/* Waits for the batch at `place`. Returns 1, 0 if the pass is over, or a negative errno. */
static int bring_to_front(struct feedd_loader *loader, struct place place, int wait_ms)
{
    struct error error;
    struct step step;
    enum plan_answer answer = plan_step(&loader->plan, place, &step);
    if (answer == PLAN_PASS_OVER)
        return 0;
    if (answer == PLAN_NEEDS_INDICES) {
        fail(&error, EINVAL,
             "supply the indices that feedd_loader_indices_wanted() asks for first");
        return publish(&error);
    }
    prefetch_aim(&loader->prefetch, place);
    if (prefetch_await_front(&loader->prefetch, wait_ms, &error) < 0)
        return publish(&error);
    return refuse_if_retryable(loader) ?: 1;
}

static int check_report(const struct feedd_loader *loader, const Wire__Report *report)
{
    if (!report)
        return 0;
    if (report->error)
        return publish_wire(report->error, "");
    if (loader->cursor.skipped_in_pass + report->skipped_count <= loader->max_errors)
        return 0;

    char preface[128];
    snprintf(preface, sizeof(preface), "more than max_errors=%u samples of this pass are damaged%s",
             loader->max_errors, report->n_skipped ? ", such as " : "");
    Wire__Error unnamed = WIRE__ERROR__INIT;
    unnamed.code = EBADMSG;
    return publish_wire(report->n_skipped ? report->skipped[0] : &unnamed, preface);
}

static int take_front(struct feedd_loader *loader, struct feedd_batch **taken)
{
    struct cursor *cursor = &loader->cursor;
    struct feedd_batch *batch = TAKE(loader->prefetch.front);
    int result = check_report(loader, batch->report);
    uint32_t skipped = batch->report ? batch->report->skipped_count : 0;
    loader->before_last = *cursor;
    bind_pass(cursor);
    cursor->place.position = batch->step.next_position;
    cursor->skipped_in_pass += skipped;
    if (result < 0) {
        cursor->has_failed = true;
        cursor->failed_position = batch->step.place.position;
        feedd_batch_release(batch);
        return result;
    }
    cursor->batches++;
    cursor->samples += batch->step.request.rows;
    cursor->skipped += skipped;
    batch->given = true;
    loader->last = *taken = batch;
    return 1;
}

int feedd_loader_next(struct feedd_loader *loader, int wait_ms, struct feedd_batch **batch)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    loader->last = NULL;
    struct stopwatch *watch = &loader->prefetch.stopwatch;
    stopwatch_ask(watch, prefetch_count_ready(&loader->prefetch));
    result = bring_to_front(loader, loader->cursor.place, wait_ms);
    if (result == 0) {
        bind_pass(&loader->cursor);
        loader_move(loader, next_pass(&loader->cursor));
    } else if (result > 0 && (result = take_front(loader, batch)) > 0) {
        stopwatch_deliver(watch, (*batch)->step.place.epoch, (*batch)->step.request.rows);
    } else if (result != -EAGAIN) {
        stopwatch_give_up(watch);
    }
    return result;
}

void feedd_loader_show_epoch(struct feedd_loader *loader, uint64_t epoch)
{
    loader->prefetch.stopwatch.has_shown_epoch = true;
    loader->prefetch.stopwatch.shown_epoch = epoch;
}

void feedd_loader_begin_step(struct feedd_loader *loader)
{
    if (loader->link.process == process_generation())
        stopwatch_begin_step(&loader->prefetch.stopwatch);
}

void feedd_loader_end_step(struct feedd_loader *loader)
{
    if (loader->link.process == process_generation())
        stopwatch_ask(&loader->prefetch.stopwatch, prefetch_count_ready(&loader->prefetch));
}

int feedd_loader_peek(struct feedd_loader *loader, int wait_ms, struct feedd_batch **batch)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    loader->last = NULL;
    result = bring_to_front(loader, loader->cursor.place, wait_ms);
    if (result == 0 && !loader->plan.own_indices)
        result = bring_to_front(loader, next_pass(&loader->cursor), wait_ms);
    if (result <= 0 || (result = check_report(loader, loader->prefetch.front->report)) < 0)
        return result;
    struct error error;
    return batch_copy(loader->prefetch.front, batch, &error) < 0 ? publish(&error) : 1;
}

int loader_await_next(struct feedd_loader *loader, int wait_ms)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    loader->last = NULL;
    result = bring_to_front(loader, loader->cursor.place, wait_ms);
    if (result < 0 && result != -EAGAIN)
        stopwatch_give_up(&loader->prefetch.stopwatch);
    return result;
}

int loader_look_ahead(struct feedd_loader *loader, uint64_t position, struct feedd_batch **view)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    loader->last = NULL;
    struct error error;
    struct place from = {loader->cursor.place.epoch, position};
    result = prefetch_view(&loader->prefetch, from, view, &error);
    return result < 0 ? publish(&error) : result;
}

int feedd_loader_unget(struct feedd_loader *loader, struct feedd_batch *batch)
{
    if (!batch || batch != loader->last) {
        struct error error;
        fail(&error, EINVAL, "only the batch that the last call gave can be taken back");
        return publish(&error);
    }
    loader->last = NULL;
    loader->cursor = loader->before_last;
    loader->prefetch.front = batch;
    return 0;
}

size_t feedd_loader_indices_wanted(const struct feedd_loader *loader, uint64_t *supplied)
{
    if (supplied)
        *supplied = loader->plan.supplied;
    return plan_indices_wanted(&loader->plan, loader->cursor.place.position,
                               loader->prefetch.depth + 1);
}

int feedd_loader_supply_indices(struct feedd_loader *loader, const int64_t *indices, size_t count,
                                bool last)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    loader->last = NULL;
    struct error error;
    if (plan_supply(&loader->plan, loader->cursor.place.position, indices, count, last, &error) < 0)
        return publish(&error);
    prefetch_top_up(&loader->prefetch);
    return 0;
}

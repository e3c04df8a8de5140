#include "client/feedctl/top/pace.h"

#include <string.h>

#include "client/feedctl/window.h"
#include "common/util.h"
#include "proto/tally.h"

/* A stream counts as stopped after this many usual step times without a step. */
#define OVERDUE_STEPS 2

bool trainer_is_active(const Wire__Trainer *trainer)
{
    return trainer && (trainer->steps > 0 || trainer->wait_seconds > 0);
}

double trainer_seconds(const Wire__Trainer *trainer)
{
    return trainer->wait_seconds + trainer->client_seconds + trainer->step_seconds;
}

static void drop_marks(struct pace *pace, size_t kept)
{
    for (size_t i = kept; i <= PACE_STEPS; i++)
        window_free_stream(TAKE(pace->marks[i]));
}

static bool add_mark(struct pace *pace, const Wire__StreamStatus *stream)
{
    Wire__StreamStatus *copy = wire_copy(&stream->base);
    if (!copy)
        return false;
    drop_marks(pace, PACE_STEPS);
    for (size_t i = PACE_STEPS; i > 0; i--)
        pace->marks[i] = pace->marks[i - 1];
    pace->marks[0] = copy;
    return true;
}

/* The newest mark at least PACE_STEPS steps back, else the oldest. NULL if there is none. */
static const Wire__StreamStatus *start_of_window(const struct pace *pace)
{
    const Wire__StreamStatus *start = NULL;
    for (size_t i = 1; i <= PACE_STEPS && pace->marks[i]; i++) {
        start = pace->marks[i];
        if (pace->marks[0]->trainer->steps - start->trainer->steps >= PACE_STEPS)
            break;
    }
    return start;
}

static bool is_overdue(const Wire__Trainer *lately, double silent_seconds)
{
    return lately->steps == 0 ||
           silent_seconds * (double)lately->steps > OVERDUE_STEPS * trainer_seconds(lately);
}

static void add_to_trend(struct pace *pace, const Wire__Trainer *trainer)
{
    memmove(pace->trend, pace->trend + 1, sizeof(pace->trend) - sizeof(*pace->trend));
    pace->trend[PACE_TREND - 1] =
        trainer_is_active(trainer) ? trainer_stall_ratio(trainer) : PACE_IDLE;
    pace->trend_length = MIN(pace->trend_length + 1, PACE_TREND);
}

Wire__StreamStatus *pace_advance(struct pace *pace, const Wire__StreamStatus *stream)
{
    bool has_stepped = !pace->marks[0] || pace->marks[0]->trainer->steps != stream->trainer->steps;
    if (has_stepped && !add_mark(pace, stream))
        return NULL;
    const Wire__StreamStatus *last = pace->marks[0];
    Wire__StreamStatus *window = window_of_stream(start_of_window(pace), last);
    if (window && !has_stepped &&
        (pace->has_stopped || is_overdue(window->trainer, stream->seconds - last->seconds))) {
        window_free_stream(window);
        window = window_of_stream(last, stream);
    }
    if (!window)
        return NULL;
    add_to_trend(pace, window->trainer);
    pace->has_stopped = !has_stepped && (pace->has_stopped || window->trainer->steps == 0);
    /* When the stream resumes, its window must not include the pause. */
    if (pace->has_stopped && !trainer_is_active(window->trainer) && add_mark(pace, stream))
        drop_marks(pace, 1);
    return window;
}

void pace_cleanup(struct pace *pace)
{
    drop_marks(pace, 0);
}

#include "client/feedctl/tune/choice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"

/* Caps the allowance for noise, so that one outlier cannot make every comparison pass. */
#define MAX_CREDITED_SPREAD 0.2

unsigned limits_broken(const struct limits *limits, const struct outcome *outcome)
{
    if (outcome->was_refused)
        return BREAKS_BUDGET;
    bool waits_too_long = limits->step_seconds > 0 &&
                          outcome->wait_p99_seconds > limits->wait_budget * limits->step_seconds;
    return (waits_too_long ? BREAKS_WAIT : 0) |
           (outcome->headroom < limits->headroom ? BREAKS_HEADROOM : 0) |
           (outcome->swapped_bytes > limits->max_swap_bytes ? BREAKS_SWAP : 0);
}

__attribute__((format(printf, 3, 4))) static void add_clause(char *text, size_t size,
                                                             const char *format, ...)
{
    size_t used = strlen(text);
    if (used)
        snprintf(text + used, size - used, "; ");
    used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

char *limits_explain(const struct limits *limits, const struct outcome *outcome, char *text,
                     size_t size)
{
    unsigned broken = limits_broken(limits, outcome);
    *text = '\0';
    if (broken & BREAKS_BUDGET)
        add_clause(text, size, "the daemon refused it");
    if (broken & BREAKS_WAIT)
        add_clause(text, size, "its p99 wait is %.2f ms, and the budget is %.2f ms",
                   1e3 * outcome->wait_p99_seconds,
                   1e3 * limits->wait_budget * limits->step_seconds);
    if (broken & BREAKS_HEADROOM)
        add_clause(text, size, "it leaves %.1f%% of memory available, and %g%% must be",
                   100 * outcome->headroom, 100 * limits->headroom);
    if (broken & BREAKS_SWAP)
        add_clause(text, size, "%.1f MiB were swapped out, and the limit is %g",
                   outcome->swapped_bytes / MIB, limits->max_swap_bytes / MIB);
    return text;
}

/* Chooses among outcomes that break only `forgiven` limits. False if there is none. */
static bool choose_among(const struct limits *limits, unsigned forgiven,
                         const struct outcome *outcomes, size_t count, struct choice *choice)
{
    const struct outcome *last = NULL;
    for (const struct outcome *next = outcomes; next < outcomes + count; next++) {
        if (limits_broken(limits, next) & ~forgiven)
            continue;
        if (last && limits->min_gain > 0 && next->rate < last->rate * (1 + limits->min_gain))
            break;
        choice->best_rate = MAX(choice->best_rate, next->rate);
        last = next;
    }
    for (size_t i = 0; i < count; i++) {
        if (!(limits_broken(limits, &outcomes[i]) & ~forgiven) &&
            outcomes[i].rate >= choice->best_rate * (1 - limits->tolerance)) {
            choice->index = i;
            return true;
        }
    }
    return false;
}

struct choice choose(const struct limits *limits, const struct outcome *outcomes, size_t count,
                     double rate_to_match)
{
    struct choice choice = {.best_rate = rate_to_match};
    choice.fits = choose_among(limits, 0, outcomes, count, &choice);
    /*
     * A later stage may still cure long waits, so choose as if they were allowed. No stage cures a
     * lack of memory: then index 0, the smallest setting, stays.
     */
    if (!choice.fits)
        choose_among(limits, BREAKS_WAIT, outcomes, count, &choice);
    return choice;
}

double lowest_equal_rate(const struct limits *limits, const struct outcome *accepted)
{
    return accepted->rate *
           MAX(0, 1 - limits->tolerance - MIN(accepted->spread, MAX_CREDITED_SPREAD));
}

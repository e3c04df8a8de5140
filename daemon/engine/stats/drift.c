#include "engine/stats/drift.h"

#include <math.h>
#include <stdio.h>

#include "common/util.h"

#define FEWEST_STEPS 20

/* A p99 wait must exceed the baseline's by all three margins, since the baseline's is often 0. */
#define WAIT_FACTOR 1.5
#define WAIT_SHARE_OF_STEP 0.1
#define WAIT_SECONDS 0.001

#define STEADY_COMPUTE 0.1
#define FALLEN_THROUGHPUT 0.85

void drift_init(struct drift *drift, const char *subject, const struct baseline *baseline,
                uint32_t batch_size, double window_seconds)
{
    *drift = (struct drift){
        .baseline = *baseline,
        .shortest_ns = (uint64_t)(window_seconds * NS_PER_S),
        .began_ns = now_ns(),
        .alarms = {{.kind = "slow_waits"}, {.kind = "falling_throughput"}},
    };
    snprintf(drift->subject, sizeof(drift->subject), "%s", subject);
    if (baseline->is_set && baseline->samples_per_second > 0 && baseline->step_seconds > 0)
        drift->accepted =
            (struct pace){1 / baseline->samples_per_second, baseline->step_seconds / batch_size};
}

static void judge_waits(struct drift *drift, const Wire__Trainer *window)
{
    double p99 = trainer_wait_quantile(window, 0.99), usual = drift->baseline.wait_p99_seconds;
    double margin =
        MAX(WAIT_SHARE_OF_STEP * window->step_seconds / (double)window->steps, WAIT_SECONDS);
    alarm_judge(&drift->alarms[DRIFT_SLOW_WAITS], p99 > MAX(WAIT_FACTOR * usual, usual + margin),
                drift->subject, "its p99 wait is %.1f ms, and its baseline's %.1f ms", 1e3 * p99,
                1e3 * usual);
}

static bool computes_alike(struct pace a, struct pace b)
{
    return fabs(a.compute_seconds - b.compute_seconds) < STEADY_COMPUTE * b.compute_seconds;
}

/* Only a pace held for ALARM_WINDOWS counts. A change in the model's speed resets `best`. */
static void revise_best(struct drift *drift, struct pace latest)
{
    struct pace slowest = latest;
    for (const struct pace *pace = drift->recent; pace < drift->recent + ALARM_WINDOWS; pace++) {
        if (!computes_alike(*pace, latest))
            return;
        slowest = pace->seconds > slowest.seconds ? *pace : slowest;
    }
    if (!computes_alike(latest, drift->best) || slowest.seconds < drift->best.seconds)
        drift->best = slowest;
}

static bool has_fallen_from(struct pace pace, struct pace former)
{
    return computes_alike(pace, former) && FALLEN_THROUGHPUT * pace.seconds > former.seconds;
}

static void judge_pace(struct drift *drift, const Wire__Trainer *window)
{
    double samples = (double)MAX(window->samples, 1);
    struct pace pace = {(window->wait_seconds + window->client_seconds + window->step_seconds) /
                            samples,
                        (window->step_seconds + window->gpu_busy_wait_seconds) / samples};
    struct pace former = has_fallen_from(pace, drift->accepted) ? drift->accepted : drift->best;
    bool has_fallen = has_fallen_from(pace, former);
    alarm_judge(
        &drift->alarms[DRIFT_FALLING_THROUGHPUT], has_fallen, drift->subject,
        "it takes %.0f samples a second, down from %.0f, and its steps are as fast as before",
        has_fallen ? 1 / pace.seconds : 0, has_fallen ? 1 / former.seconds : 0);
    drift->recent[drift->windows++ % ALARM_WINDOWS] = pace;
    revise_best(drift, pace);
}

void drift_look(struct drift *drift, const struct tally *tally, uint64_t now)
{
    if (now - drift->began_ns < drift->shortest_ns ||
        tally->steps - drift->at_start.message.steps < FEWEST_STEPS)
        return;
    struct trainer_report report;
    Wire__Trainer *window = tally_report(tally, &report);
    trainer_subtract(window, &drift->at_start.message);
    tally_report(tally, &drift->at_start);
    drift->last_length_ns = now - drift->began_ns;
    drift->began_ns = now;
    if (window->steps == 0) /* the client wrote nonsense to the tally */
        return;
    if (drift->baseline.is_set)
        judge_waits(drift, window);
    judge_pace(drift, window);
}

void drift_describe(struct drift *drift, uint64_t now, Wire__StreamStatus *status)
{
    /* Clear the alerts of an idle stream: its trainer is paused, or is using another loader. */
    bool is_idle = status->slots_filling == 0 &&
                   now - drift->began_ns > 2 * ALARM_WINDOWS * drift->last_length_ns;
    for (size_t i = 0; is_idle && i < DRIFT_ALARMS; i++)
        alarm_clear(&drift->alarms[i], drift->subject);
    status->alerts = drift->alerts;
    status->n_alerts = alarms_describe(drift->alarms, DRIFT_ALARMS, drift->alerts);
}

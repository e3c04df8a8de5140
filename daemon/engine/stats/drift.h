/* Raises alerts when a stream's waits grow or its throughput falls. Event loop's thread only. */
#pragma once

#include "base/alarm.h"
#include "engine/stats/baseline.h"
#include "proto/tally.h"

enum {
    DRIFT_SLOW_WAITS,
    DRIFT_FALLING_THROUGHPUT,
    DRIFT_ALARMS
};

/* Seconds for each sample, over one window. */
struct pace {
    double seconds, compute_seconds;
};

struct drift {
    char subject[320];
    struct baseline baseline;
    uint64_t shortest_ns;

    uint64_t began_ns, last_length_ns; /* of this window, and of the one before */
    struct trainer_report at_start;

    struct pace recent[ALARM_WINDOWS];
    unsigned windows;
    /* The baseline's pace, and the best one sustained at this compute time. Zeroes if unknown. */
    struct pace accepted, best;

    struct alarm alarms[DRIFT_ALARMS];
    Wire__Alert *alerts[DRIFT_ALARMS];
};

void drift_init(struct drift *drift, const char *subject, const struct baseline *baseline,
                uint32_t batch_size, double window_seconds);

/* Call at any time. Ends and judges the window once it is long enough and has 20 steps. */
void drift_look(struct drift *drift, const struct tally *tally, uint64_t now);

void drift_describe(struct drift *drift, uint64_t now, Wire__StreamStatus *status);

/* How fast a total has grown over the last 5 to 10 seconds. */
#pragma once

#include <stdint.h>

struct rate {
    struct rate_mark {
        uint64_t time_ns, total;
    } older, newer;
};

void rate_init(struct rate *rate, uint64_t now, uint64_t total);

/* Call at least every few seconds while the total grows. */
void rate_note(struct rate *rate, uint64_t now, uint64_t total);

double rate_per_second(struct rate *rate, uint64_t now, uint64_t total);

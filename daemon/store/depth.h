/*
 * How many reads to keep in flight. Storage is kept busy by its rate times the latency that it has
 * without a queue. A few times that leaves room to grow, and more would only lengthen the queue. So
 * the limit rises until latency climbs, and falls when it climbs further.
 */
#pragma once

#include <stdint.h>

#define DEPTH_LEAST 4
#define DEPTH_MOST 128

/* It is revised after each round of reads. */
struct depth {
    unsigned limit;
    unsigned rounds;
    double best_rate; /* lately, in reads a nanosecond */
    double bare_latency_ns;

    /* Of this round. */
    uint64_t began_ns, latency_ns;
    unsigned finished, timed; /* the latter began in it too */
};

void depth_init(struct depth *depth, uint64_t now);

/* A read has finished. */
void depth_note(struct depth *depth, uint64_t began_ns, uint64_t now);

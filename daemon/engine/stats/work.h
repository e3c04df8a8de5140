/* The time and I/O that a set of rows cost. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/util.h"
#include "store/reader.h"

#define WORK_COUNTS 15

struct work {
    union {
        struct {
            uint64_t samples, cache_hits;
            uint64_t reads, bytes_read, bytes_read_staged;
            uint64_t storage_reads, storage_bytes, storage_ns; /* by reading threads */
            uint64_t read_ns;                                  /* that rows waited for any read */
            uint64_t cached_read_ns, decode_ns, transform_ns, collate_ns; /* a worker's time */
            uint64_t slow_samples, slow_ns;
        };
        uint64_t counts[WORK_COUNTS];
    };
};

_Static_assert(sizeof(struct work) == WORK_COUNTS * sizeof(uint64_t), "each member is counted");

static inline void work_count_read(struct work *work, const struct read_request *read)
{
    work->reads += read->done > 0;
    work->bytes_read += read->done;
    work->bytes_read_staged += read->lent_fd ? read->done : 0;
}

static inline uint64_t work_worker_ns(const struct work *work)
{
    return work->cached_read_ns + work->decode_ns + work->transform_ns + work->collate_ns;
}

/* What a row cost: a worker's time, and its wait for storage. */
static inline uint64_t work_cost_ns(const struct work *work)
{
    return work->read_ns + work->decode_ns + work->transform_ns;
}

/* A sum that many threads add to with relaxed atomics. Callers order them with the reader. */
struct shared_work {
    _Atomic uint64_t counts[WORK_COUNTS];
};

static inline void work_share(struct shared_work *sum, const struct work *work)
{
    for (unsigned i = 0; i < WORK_COUNTS; i++) {
        if (work->counts[i])
            atomic_fetch_add_explicit(&sum->counts[i], work->counts[i], memory_order_relaxed);
    }
}

/* Empties the sum, and gives what it held. */
static inline struct work work_collect(struct shared_work *sum)
{
    struct work work;
    for (unsigned i = 0; i < WORK_COUNTS; i++)
        work.counts[i] = atomic_exchange_explicit(&sum->counts[i], 0, memory_order_relaxed);
    return work;
}

/* Measures a thread's CPU time without a system call for each sample. */

#define CPU_MARK_INTERVAL_NS NS_PER_MS

/* One for each thread. Starts zeroed. */
struct cpu_mark {
    uint64_t time_ns, cpu_ns;
};

static inline uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return nanoseconds_of(used);
}

static inline void cpu_mark_renew(struct cpu_mark *mark, uint64_t now)
{
    if (now - mark->time_ns > CPU_MARK_INTERVAL_NS)
        *mark = (struct cpu_mark){now, thread_cpu_ns()};
}

/* CPU time since the last cpu_mark_renew(), plus up to CPU_MARK_INTERVAL_NS from before it. */
static inline uint64_t cpu_mark_used_ns(const struct cpu_mark *mark)
{
    return thread_cpu_ns() - mark->cpu_ns;
}

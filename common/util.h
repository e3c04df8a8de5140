/* Arithmetic and time helpers. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */
#include <sys/time.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t div_round_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return div_round_up(value, alignment) * alignment;
}

/* The index of the last of `count` ascending numbers that is <= `value`. numbers[0] must be. */
static inline size_t last_at_most(const uint64_t *numbers, size_t count, uint64_t value)
{
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(numbers[middle] <= value ? &low : &high) = middle;
    }
    return low;
}

static inline uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return nanoseconds_of(now);
}

static inline struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / NS_PER_S), (long)(nanoseconds % NS_PER_S)};
}

static inline struct timeval timeval_of(uint64_t nanoseconds)
{
    return (struct timeval){(time_t)(nanoseconds / NS_PER_S),
                            (long)(nanoseconds % NS_PER_S / 1000)};
}

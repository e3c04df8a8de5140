/* What every call goes through: the driver's one lock, the log, injected faults, common checks. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "tests/cuda/api.h"

enum needs {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT,
    NEEDS_NO_CAPTURE, /* also a context: what the headers call "potentially unsafe" */
};

struct call {
    CUresult result;
    bool locked, skipped;
};

/* Guards all of the driver's state. */
extern pthread_mutex_t driver_lock;

#define TRY(action)                  \
    do {                             \
        CUresult result_ = (action); \
        if (result_)                 \
            return result_;          \
    } while (0)

/* Opens an API function, and holds the lock until it returns. */
#define ENTER(needs) ENTER_COPY(needs, NOT_A_COPY)
#define ENTER_COPY(needs, bytes)                                                               \
    __attribute__((cleanup(call_end))) struct call call_ = call_begin(__func__, needs, bytes); \
    if (call_.result || call_.skipped)                                                         \
    return call_.result

/* `return violation(CUDA_ERROR_..., "...")`. A macro, so that analysers see the result. */
#define violation(code, ...) (report_violation(__VA_ARGS__), (code))

struct call call_begin(const char *function, enum needs needs, size_t bytes);
void call_end(struct call *call);
void report_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The sticky error that has ended this process's use of CUDA, if any. */
CUresult sticky_error(void);

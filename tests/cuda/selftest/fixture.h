/* Each test has a process and a simulated machine of its own. */
#pragma once

#include <stdbool.h>

#include "common/util.h"
#include "tests/cuda/api.h"
#include "tests/unit/unit.h"

#define SLOT_BYTES (2 * MIB)
#define CONTEXT_BYTES (16 * MIB)
#define A_WHILE_NS (300 * NS_PER_MS)
#define FOREVER_NS (3600 * NS_PER_S)

#define RETURNS(code, call) ck_assert_int_eq((int)(call), (int)(code))
#define OK(call) RETURNS(0, call)

/* A violation that no test expects fails that test at its end. */
#define REFUSED(code, call, reason)                                            \
    do {                                                                       \
        RETURNS(code, call);                                                   \
        ck_assert_msg(take_violation(reason), "no one violation: %s", reason); \
    } while (0)

/* What start_gpu() makes, on device 0. */
extern struct fixture {
    CUcontext context;
    CUstream stream; /* non-blocking */
    CUevent event;
    CUdeviceptr slot;
    unsigned char *pinned; /* as large as the slot */
} gpu;

void start_gpu(void);
CUcontext enter_device(CUdevice device);
CUstream new_stream(unsigned flags);
void spin(CUstream stream, uint64_t nanoseconds);
unsigned char first_byte(CUdeviceptr address);
size_t free_bytes(void);
void *map_pages(size_t size, int protection);

/* A file of the machine, or "". Valid until the next call. */
const char *record(const char *name);
bool take_violation(const char *reason);

void add_capture_tests(TCase *tests);
void add_ipc_tests(TCase *tests);
void add_memory_tests(TCase *tests);
void add_process_tests(TCase *tests);
void add_stream_tests(TCase *tests);

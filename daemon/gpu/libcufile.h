/* NVIDIA's libcufile, loaded when a client first asks for GPUDirect Storage. */
#pragma once

#include <cufile.h>

#include "common/dynamic.h"
#include "common/error.h"
#include "common/gds_mode.h"

#define CUFILE_FUNCTIONS(X)      \
    X(cuFileBufDeregister)       \
    X(cuFileBufRegister)         \
    X(cuFileDriverClose)         \
    X(cuFileDriverGetProperties) \
    X(cuFileDriverOpen)          \
    X(cuFileHandleDeregister)    \
    X(cuFileHandleRegister)      \
    X(cuFileRead)

/* Valid once cufile_enter() has succeeded. */
extern struct cufile {
    CUFILE_FUNCTIONS(DYNAMIC_MEMBER)
} cufile;

/*
 * Add and remove a user of cuFile's driver, which is open while it has users. `ordinal` must be
 * this thread's current GPU.
 */
int cufile_enter(int ordinal, enum gds_mode *mode, struct error *error);
void cufile_leave(int ordinal);

/* 0, or -ENODEV with a text such as "cuFile cannot <action>: ...". */
int cufile_check(CUfileOpError result, const char *action, struct error *error);

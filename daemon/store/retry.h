/* Tries again after the errors that a network or FUSE mount gives in passing. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

#include "common/error.h"

#define MAX_RETRIES 3
#define FIRST_RETRY_PAUSE_US 10000

/* The code to fail with: ECOMM if a later try may succeed, and EIO if not. */
static inline int storage_errno(int errnum)
{
    switch (errnum) {
    case ESTALE:
    case EIO:
    case ETIMEDOUT:
    case ENOTCONN:
    case ECONNABORTED:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH:
    case EREMOTEIO:
    case ECOMM:
    case ESHUTDOWN: /* Lustre has evicted this client */
        return ECOMM;
    default:
        return EIO;
    }
}

/* Pauses for 10, 40 and then 160 ms, and returns true, if `result` is -ECOMM. `*retries` starts at
 * 0. */
static inline bool should_retry(int result, unsigned *retries)
{
    if (result != -ECOMM || *retries == MAX_RETRIES)
        return false;
    usleep(FIRST_RETRY_PAUSE_US << (2 * (*retries)++));
    return true;
}

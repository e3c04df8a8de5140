/* Support for the public API: the last error, size-versioned structures, and fork detection. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "proto/channel.h"

/* These set the error that feedd_error_message() shows, and return its code. */
int publish(const struct error *error);
int publish_wire(const Wire__Error *wire, const char *preface);

/* Copy between a caller's sized structure and ours, which may be of different releases. */
int sized_read(void *ours, size_t our_size, const void *theirs, struct error *error);
int sized_write(void *theirs, const void *ours, size_t our_size, struct error *error);

/* A number that changes in a forked child. Unlike getpid(), it needs no system call. */
unsigned process_generation(void);

/* The rules at the library's edge: the last error, structures that grow, and fork. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "proto/channel.h"

/* Makes an error the one that feedd_error_message() shows. Each returns its code. */
int publish(const struct error *error);
int publish_wire(const Wire__Error *wire, const char *preface);

/* Copy between a caller's sized structure and ours, which may be of different releases. */
int sized_read(void *ours, size_t our_size, const void *theirs, struct error *error);
int sized_write(void *theirs, const void *ours, size_t our_size, struct error *error);

/* Differs between a process and any that it forks, without a system call. */
unsigned process_generation(void);

/* The system calls that an engine may make. Any other fails with ENOSYS. */
#pragma once

#include "common/error.h"

/* Irreversible. Applies to the calling thread, and to the threads that it starts afterwards. */
int syscall_filter_install(struct error *error);

/* The supervisor: owns the sockets and the engine. It never opens a dataset or maps a ring. */
#pragma once

#include "options.h"

/* Serves until SIGTERM or SIGINT, or until it has been idle for as long as the options say. */
int supervisor_run(const struct options *options, struct error *error);

/* The engine: the process that reads, decodes and transforms for the clients passed to it. */
#pragma once

#include "options.h"

/* Lets the supervisor refuse at once what would stop every engine. */
int engine_check_options(const struct options *options, struct error *error);

/* Serves until the supervisor closes ENGINE_CONTROL_FD. */
int engine_run(const struct options *options, struct error *error);

/* feedctl never writes into a dataset. */
#pragma once

#include "common/error.h"

/* Fails if the folder of `path` is missing or inside `sources`. The error suggests `flag`. */
int output_check_place(const char *path, const char *const *sources, const char *flag,
                       struct error *error);

/* Several datasets as one. Samples are numbered one dataset after another, and drawn by weight. */
#pragma once

#include "source/source.h"

/* As source_open(), for options that have a "mix". */
int mixture_open(struct source_request request, const struct strings *patterns,
                 struct source **opened, struct error *error);

/* A dataset whose labels are numbered by a list of names that the user gives. */
#pragma once

#include "source/source.h"

/* As source_open(), for options that have "classes". */
int classes_open(struct source_request request, const struct strings *patterns,
                 struct source **opened, struct error *error);

/* Finds labels that are faulty, or that could as well be something else. */
#pragma once

#include "source/manifest/labels.h"

/* Fails with a message that names the line, the value and what to pass. */
int labels_check(const struct labels *labels, struct error *error);

/* Detects labels that are faulty or ambiguous. */
#pragma once

#include "source/manifest/labels.h"

/* Fails with a message that names the line, the value and what to pass. */
int labels_check(const struct labels *labels, struct error *error);

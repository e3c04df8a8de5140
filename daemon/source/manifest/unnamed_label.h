/* Checks that the second column of a manifest without a header can be taken as labels. */
#pragma once

#include "source/manifest/labels.h"

/* Fails, saying what to pass, if the values could be ids, sizes, splits, captions or paths. */
int unnamed_label_check(const struct labels *labels, struct error *error);

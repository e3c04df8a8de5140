/* The threads back end as the helper of another, which does the waiting. */
#pragma once

#include "store/reader.h"

/* Wakes `owner` whenever a request is finished. */
int threads_create_helper(struct reader *owner, struct reader **reader, struct error *error);

/* As wait(), but never sleeps. */
void threads_collect(struct reader *reader, struct read_list *finished);

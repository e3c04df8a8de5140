/* Several datasets as one, numbered one after another. The engine draws from them by weight. */
#pragma once

#include "order/blend.h"
#include "source/source.h"

struct mixture {
    struct blend blend;
    struct source **parts;
    bool restarts; /* each epoch has the same rows; otherwise it goes on where the last ended */
};

/* As source_open(), for options that have a "mix". */
int mixture_open(struct source_request request, const struct strings *patterns,
                 struct source **opened, struct error *error);

/* NULL for any other source. */
const struct mixture *mixture_of(const struct source *source);

/* An index of the token at which each document starts. */
#pragma once

#include "source/source.h"

/* What the indexes of one corpus share. */
struct indexing {
    const struct source_request *request;
    struct source *owner; /* whose place and version name the data, and who gets the warnings */
};

/* `recipe.kind` and `variant` must tell apart all indexes of the same data. */
int indexing_open(struct indexing indexing, struct index_recipe recipe, uint64_t variant,
                  struct index **opened, struct error *error);

struct bounds;

/*
 * A recipe's build() calls bounds_put() with the end of each document in its stretch of tokens,
 * counted from the start of that stretch, and then once more with its length. The stretches follow
 * each other from `origin` on.
 */
int bounds_put(struct index_part *part, uint64_t offset, struct error *error);
int bounds_open(struct indexing indexing, struct index_recipe recipe, uint64_t variant,
                uint64_t origin, struct bounds **opened, struct error *error);
void bounds_free(struct bounds *bounds);
DEFINE_AUTO(bounds)

uint64_t bounds_count(const struct bounds *bounds);

/* The document's first token. For `document` equal to the count, the end of the last document. */
uint64_t bounds_start(const struct bounds *bounds, uint64_t document);

/* The document that holds a token: the last that starts at or before it, skipping empty ones. */
uint64_t bounds_find(const struct bounds *bounds, uint64_t token);

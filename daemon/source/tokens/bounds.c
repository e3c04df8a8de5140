/* Each part has one record: the ends, and then the length of its stretch, as uint64. */
#include "source/tokens/bounds.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"

struct bounds {
    struct index *index;
    size_t parts;
    uint64_t *first_documents, *first_tokens; /* of each part, and of the end */
};

int indexing_open(struct indexing indexing, struct index_recipe recipe, uint64_t variant,
                  struct index **opened, struct error *error)
{
    char kind[96];
    snprintf(kind, sizeof(kind), "%s %" PRIx64 " %" PRIx64, recipe.kind, indexing.owner->place_hash,
             variant);
    recipe.kind = kind;
    recipe.version = indexing.owner->version;
    return index_open(indexing.request, &recipe, &indexing.owner->warnings, opened, error);
}

int bounds_put(struct index_part *part, uint64_t offset, struct error *error)
{
    return index_put(part, &offset, sizeof(offset), error);
}

static int build_part(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct index_recipe *recipe = context;
    return recipe->build(recipe->context, number, part, error) ?: index_end_record(part, error);
}

static uint64_t word_of(struct index_record record, uint64_t number)
{
    uint64_t word;
    memcpy(&word, record.bytes + number * sizeof(word), sizeof(word));
    return word;
}

int bounds_open(struct indexing indexing, struct index_recipe recipe, uint64_t variant,
                uint64_t origin, struct bounds **opened, struct error *error)
{
    AUTO(bounds) struct bounds *bounds = calloc(1, sizeof(*bounds));
    if (!bounds || !(bounds->first_documents = calloc(recipe.parts + 1, sizeof(uint64_t))) ||
        !(bounds->first_tokens = calloc(recipe.parts + 1, sizeof(uint64_t))))
        return fail_no_memory(error);
    struct index_recipe whole = {recipe.kind, .parts = recipe.parts, .build = build_part,
                                 .context = &recipe};
    if (indexing_open(indexing, whole, variant, &bounds->index, error) < 0)
        return error->code;
    bounds->parts = recipe.parts;
    bounds->first_tokens[0] = origin;
    for (size_t i = 0; i < bounds->parts; i++) {
        struct index_record record = index_record(bounds->index, i);
        uint64_t ends = record.size / sizeof(uint64_t) - 1;
        bounds->first_documents[i + 1] = bounds->first_documents[i] + ends;
        bounds->first_tokens[i + 1] = bounds->first_tokens[i] + word_of(record, ends);
    }
    *opened = TAKE(bounds);
    return 0;
}

void bounds_free(struct bounds *bounds)
{
    if (!bounds)
        return;
    index_free(bounds->index);
    free(bounds->first_documents);
    free(bounds->first_tokens);
    free(bounds);
}

uint64_t bounds_count(const struct bounds *bounds)
{
    return bounds->first_documents[bounds->parts];
}

uint64_t bounds_start(const struct bounds *bounds, uint64_t document)
{
    if (document == 0)
        return bounds->first_tokens[0];
    uint64_t before = document - 1;
    size_t part = last_at_most(bounds->first_documents, bounds->parts, before);
    return bounds->first_tokens[part] +
           word_of(index_record(bounds->index, part), before - bounds->first_documents[part]);
}

uint64_t bounds_find(const struct bounds *bounds, uint64_t token)
{
    size_t part = last_at_most(bounds->first_tokens, bounds->parts, token);
    struct index_record record = index_record(bounds->index, part);
    uint64_t offset = token - bounds->first_tokens[part], ended = 0;
    for (uint64_t high = record.size / sizeof(uint64_t) - 1; ended < high;) {
        uint64_t middle = ended + (high - ended) / 2;
        if (word_of(record, middle) <= offset)
            ended = middle + 1;
        else
            high = middle;
    }
    return bounds->first_documents[part] + ended;
}

/* Several datasets as one. Samples are numbered one dataset after another, and drawn by weight. */
#include <inttypes.h>
#include <math.h>

#include "common/util.h"
#include "order/blend.h"
#include "source/formats.h"
#include "source/parts.h"

#define MAX_PARTS 4096
#define MAX_SAMPLES (UINT64_C(1) << 62)

struct mixed {
    struct source source;
    struct blend blend;
    struct source **parts;
    bool restarts; /* each epoch has the same rows; otherwise it goes on where the last ended */
    struct column *columns;
    size_t columns_capacity;
};

struct part_spec {
    double weight;
    json_int_t paths;
    json_t *options;
};

static const struct source_format mixture_format;

static int parse_parts(json_t *list, size_t paths, struct part_spec *specs, double *total,
                       struct error *error)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct part_spec *spec = &specs[i];
        json_error_t problem;
        if (json_unpack_ex(json_array_get(list, i), &problem, JSON_STRICT, "{s:F, s:I, s?o}",
                           "weight", &spec->weight, "paths", &spec->paths, "options",
                           &spec->options) < 0)
            return fail(error, EINVAL, "each part of a mix takes weight, paths and options: %s",
                        problem.text);
        if (!(spec->weight > 0 && isfinite(*total += spec->weight)))
            return fail(error, EINVAL, "a mix's weights must be above 0, unlike %g", spec->weight);
        if (spec->options && !json_is_object(spec->options) && !json_is_null(spec->options))
            return fail(error, EINVAL, "the options of a mix's part must be an object");
        if (json_object_get(spec->options, "mix"))
            return fail(error, EINVAL, "a mix cannot hold a mix: list its parts");
        if ((uint64_t)spec->paths > paths)
            return fail(error, EINVAL, "the mix's parts take more paths than there are");
        paths -= (size_t)spec->paths;
    }
    return paths ? fail(error, EINVAL, "the mix's parts leave %zu paths over", paths) : 0;
}

static int add_column(struct mixed *mixed, const struct column *column, struct error *error)
{
    size_t *count = &mixed->source.column_count;
    for (size_t i = 0; i < *count; i++) {
        struct column *known = &mixed->columns[i];
        if (strcmp(known->name, column->name) != 0)
            continue;
        if (known->length && column->length &&
            (known->length != column->length || known->dtype != column->dtype))
            return fail(error, EINVAL,
                        "its '%s' are rows of %" PRIu32 " %s, and an earlier source's of %" PRIu32
                        " %s: give all the same seq_len and output_dtype",
                        column->name, column->length, dtype_text(column->dtype), known->length,
                        dtype_text(known->dtype));
        known->refusal = known->refusal ?: column->refusal;
        known->has_classes |= column->has_classes;
        return 0;
    }
    if (array_reserve(&mixed->columns, &mixed->columns_capacity, *count + 1, sizeof(*column)) < 0)
        return fail_no_memory(error);
    mixed->columns[(*count)++] = *column;
    mixed->source.columns = mixed->columns;
    return 0;
}

/* Whether the shorter list is the start of the longer. */
static bool classes_agree(const struct strings *left, const struct strings *right)
{
    bool alike = true;
    for (size_t i = 0; alike && i < MIN(left->count, right->count); i++)
        alike = strcmp(left->items[i], right->items[i]) == 0;
    return alike;
}

static void refuse_labels(struct mixed *mixed)
{
    for (size_t i = 0; i < mixed->source.column_count; i++) {
        if (mixed->columns[i].has_classes)
            mixed->columns[i].refusal =
                "the mix's sources number their classes differently. Give the loader classes=, "
                "or the Mix separate_classes=True if each source keeps labels of its own";
    }
}

/* Parts that list no classes, such as tar shards, are assumed to share the other parts' classes. */
static int merge_classes(struct mixed *mixed, bool may_differ, struct error *error)
{
    const struct strings *longest = &mixed->parts[0]->classes;
    for (size_t i = 1; i < mixed->blend.count; i++) {
        const struct strings *own = &mixed->parts[i]->classes;
        if (!classes_agree(longest, own)) {
            if (!may_differ)
                refuse_labels(mixed);
            return 0;
        }
        longest = own->count > longest->count ? own : longest;
    }
    return strings_extend(&mixed->source.classes, longest) < 0 ? fail_no_memory(error) : 0;
}

/* An option that all the parts share keeps its value. */
static void add_options(uint32_t *options, const uint32_t *more, bool is_first, uint64_t weight)
{
    options[OPTION_WEIGHTS] = hash_option(weight, options[OPTION_WEIGHTS]);
    for (unsigned i = OPTION_SPLIT; i < ORDER_OPTIONS; i++)
        options[i] = is_first || options[i] == more[i] ? more[i] : hash_option(more[i], options[i]);
}

static int add_part(struct mixed *mixed, struct source *part, double share, struct error *error)
{
    struct source *source = &mixed->source;
    struct blend *blend = &mixed->blend;
    size_t number = blend->count++;
    mixed->parts[number] = part;
    const struct source *first = mixed->parts[0];
    if (!first->order_options[OPTION_SEQ_LEN] != !part->order_options[OPTION_SEQ_LEN])
        return fail(error, EINVAL, "only one of it and the first is Tokens");
    if (first->order_options[OPTION_SHIFT] != part->order_options[OPTION_SHIFT])
        return fail(error, EINVAL, "it and the first differ in shift");
    if (part->samples > MAX_SAMPLES - source->samples)
        return fail(error, EINVAL, "the sources have over 2^62 samples together");
    for (size_t i = 0; i < part->column_count; i++) {
        if (add_column(mixed, &part->columns[i], error) < 0)
            return error->code;
    }
    uint64_t weight = MAX((uint64_t)round(share * BLEND_WHOLE), 1);
    blend->weight_before[number + 1] = blend->weight_before[number] + weight;
    blend->first_id[number + 1] = source->samples += part->samples;
    source->has_unlisted_columns |= part->has_unlisted_columns;
    add_options(source->order_options, part->order_options, number == 0, weight);
    source->padding_share += share * part->padding_share;
    source->truncated_share += share * part->truncated_share;
    return source_absorb(source, part, error);
}

/* If the mix was given classes=, each part gets them too. */
static int open_part(struct source_request request, json_t *options, const struct strings *patterns,
                     struct source **part, struct error *error)
{
    json_t *classes = json_object_get(request.options, "classes");
    json_auto_t *own = json_is_object(options) ? json_copy(options) : json_object();
    if (!own || (classes && json_object_set(own, "classes", classes) < 0))
        return fail_no_memory(error);
    request.options = own;
    return request.open_inner(request, patterns, part, error);
}

static int open_parts(struct mixed *mixed, struct source_request request, json_t *list,
                      const struct strings *patterns, struct error *error)
{
    size_t count = json_array_size(list);
    AUTO_FREE struct part_spec *specs = calloc(count, sizeof(*specs));
    mixed->parts = calloc(count, sizeof(struct source *));
    mixed->blend.first_id = calloc(count + 1, sizeof(uint64_t));
    mixed->blend.weight_before = calloc(count + 1, sizeof(uint64_t));
    if (!specs || !mixed->parts || !mixed->blend.first_id || !mixed->blend.weight_before)
        return fail_no_memory(error);
    double total = 0;
    if (parse_parts(list, patterns->count, specs, &total, error) < 0)
        return error->code;

    struct strings own = {patterns->items, .count = 0};
    for (size_t i = 0; i < count; i++, own.items += own.count) {
        struct source *part = NULL;
        own.count = (size_t)specs[i].paths;
        if (open_part(request, specs[i].options, &own, &part, error) < 0)
            return error_prefix(error, "source %zu of the mix", i);
        if (add_part(mixed, part, specs[i].weight / total, error) < 0)
            return error_prefix(error, "source %zu of the mix, %s", i, own.items[0]);
    }
    return 0;
}

int mixture_open(struct source_request request, const struct strings *patterns,
                 struct source **opened, struct error *error)
{
    json_t *list, *classes;
    int restart = !request.shuffle && request.order_version != FIRST_ORDER_VERSION;
    int separate_classes = false;
    if (json_unpack(request.options, "{s:o, s?o, s?b, s?b !}", "mix", &list, "classes", &classes,
                    "restart", &restart, "separate_classes", &separate_classes) < 0)
        return fail(error, EINVAL,
                    "a mix takes no other options than classes, restart and separate_classes: "
                    "give them to its parts");
    if (json_array_size(list) < 1 || json_array_size(list) > MAX_PARTS)
        return fail(error, EINVAL, "a mix must list 1 to %d sources", MAX_PARTS);
    struct mixed *mixed = calloc(1, sizeof(*mixed));
    if (!mixed)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &mixed->source;
    source->format = &mixture_format;
    if (open_parts(mixed, request, list, patterns, error) < 0 ||
        merge_classes(mixed, separate_classes, error) < 0)
        return error->code;
    mixed->restarts = restart;
    if (restart) {
        source->order_options[OPTION_EPOCH_SIZE] = hash_option(0, 0);
        source->order_version = ORDER_VERSION;
    }
    *opened = TAKE(source);
    return 0;
}

static void free_mixture(struct source *source)
{
    struct mixed *mixed = CONTAINER_OF(source, struct mixed, source);
    for (size_t i = 0; i < mixed->blend.count; i++)
        source_free(mixed->parts[i]);
    free(mixed->parts);
    free(mixed->blend.first_id);
    free(mixed->blend.weight_before);
    free(mixed->columns);
    free(mixed);
}

static const struct mixed *mixed_of(const struct source *source)
{
    return CONTAINER_OF(source, struct mixed, source);
}

static const struct source *locate(const struct source *source, uint64_t *id)
{
    const struct mixed *mixed = mixed_of(source);
    size_t number = blend_part_of(&mixed->blend, *id);
    *id -= mixed->blend.first_id[number];
    return mixed->parts[number];
}

static struct source_parts list_parts(const struct source *source)
{
    const struct mixed *mixed = mixed_of(source);
    return (struct source_parts){mixed->blend.count, mixed->parts, mixed->blend.first_id};
}

static uint64_t sample_at(const struct source *source, struct draw_key key,
                          struct epoch_order order)
{
    const struct mixed *mixed = mixed_of(source);
    if (!mixed->restarts)
        key.position += key.epoch * (order.size ?: source->samples);
    uint64_t position = order_unrepeated(key.position, order.repeats);
    return blend_sample(&mixed->blend, key.seed, position, order.shuffle_block);
}

static void invalidate(const struct source *source)
{
    const struct mixed *mixed = mixed_of(source);
    for (size_t i = 0; i < mixed->blend.count; i++)
        source_invalidate(mixed->parts[i]);
}

static const struct source_format mixture_format = {
    .name = "mix",
    .free = free_mixture,
    .get = forward_get,
    .describe = forward_describe,
    .invalidate = invalidate,
    .locate = locate,
    .forwards_values = true,
    .list_parts = list_parts,
    .sample_at = sample_at,
};

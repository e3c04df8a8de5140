#include "source/derived/split.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/util.h"
#include "source/formats.h"
#include "source/parts.h"

#define SAMPLES_PER_STEP 65536

#define WORDS_PER_BLOCK UINT64_C(8)
#define IDS_PER_BLOCK (64 * WORDS_PER_BLOCK)

/* A bitmap of ids that finds its Nth member quickly, in little over a bit per id. Starts zeroed. */
struct members {
    uint64_t count;
    uint64_t *bits;
    uint64_t *before; /* the count of members before each block of bits */
    uint64_t blocks;  /* blocks started so far */
};

/* Allocates for the ids below `limit`. Returns 0 or -ENOMEM. */
static int members_init(struct members *members, uint64_t limit)
{
    uint64_t blocks = div_round_up(limit, IDS_PER_BLOCK);
    members->bits = calloc(blocks * WORDS_PER_BLOCK, sizeof(*members->bits));
    members->before = calloc(blocks, sizeof(*members->before));
    return members->bits && members->before ? 0 : -ENOMEM;
}

static void members_cleanup(struct members *members)
{
    free(members->bits);
    free(members->before);
}

/* Ids must be added in rising order. */
static void members_add(struct members *members, uint64_t id)
{
    while (members->blocks <= id / IDS_PER_BLOCK)
        members->before[members->blocks++] = members->count;
    members->bits[id / 64] |= UINT64_C(1) << id % 64;
    members->count++;
}

static uint64_t members_nth(const struct members *members, uint64_t number)
{
    size_t block = last_at_most(members->before, members->blocks, number);
    uint64_t left = number - members->before[block], word = block * WORDS_PER_BLOCK;
    while (left >= (uint64_t)__builtin_popcountll(members->bits[word]))
        left -= (uint64_t)__builtin_popcountll(members->bits[word++]);
    uint64_t bits = members->bits[word];
    for (; left > 0; left--)
        bits &= bits - 1;
    return word * 64 + (uint64_t)__builtin_ctzll(bits);
}

struct samples_split {
    struct source source;
    struct source *whole;
    struct split bounds;
    uint64_t start;
    struct members members; /* replaces `start` for a stable split */
};

static int parse_fraction(json_t *options, uint32_t order_version, struct split *split,
                          struct error *error)
{
    double *ends = split->fraction;
    const char *by = order_version == FIRST_ORDER_VERSION ? "position" : "hash";
    if (json_unpack(options, "{s:[FF!], s?s !}", "fraction", &ends[0], &ends[1], "by", &by) < 0)
        return fail(error, EINVAL, "a split by fraction takes a start and a stop, and by");
    if (strcmp(by, "hash") != 0 && strcmp(by, "position") != 0)
        return fail(error, EINVAL, "a split is by \"hash\" or by \"position\", not by '%s'", by);
    split->kind = strcmp(by, "hash") == 0 ? SPLIT_STABLE : SPLIT_BY_POSITION;
    if (0 <= ends[0] && ends[0] < ends[1] && ends[1] <= 1)
        return 0;
    return fail(error, EINVAL, "a split's fraction must rise within 0 to 1, unlike (%g, %g)",
                ends[0], ends[1]);
}

int split_parse(json_t *options, uint32_t order_version, struct split *split, struct error *error)
{
    *split = (struct split){0};
    if (!options)
        return 0;
    if (json_object_get(options, "fraction"))
        return parse_fraction(options, order_version, split, error);
    json_int_t start;
    json_t *stop;
    if (json_unpack(options, "{s:[Io!]!}", "range", &start, &stop) < 0 || start < 0)
        return fail(error, EINVAL, "a split takes a fraction or a range, as a start and a stop");
    if (!json_is_null(stop) && json_integer_value(stop) <= start)
        return fail(error, EINVAL, "a split's range must stop after its start");
    uint64_t end = json_is_null(stop) ? UINT64_MAX : (uint64_t)json_integer_value(stop);
    *split = (struct split){SPLIT_RANGE, .range = {(uint64_t)start, end}};
    return 0;
}

int split_select(const struct split *split, uint64_t count, const char *things,
                 struct slice *selected, struct error *error)
{
    struct slice ours = {0, count};
    if (split->kind == SPLIT_BY_POSITION)
        ours = (struct slice){(uint64_t)round(split->fraction[0] * (double)count),
                              MIN((uint64_t)round(split->fraction[1] * (double)count), count)};
    else if (split->kind == SPLIT_RANGE)
        ours = (struct slice){split->range[0],
                              split->range[1] == UINT64_MAX ? count : split->range[1]};
    if (ours.end > count)
        return fail(error, EINVAL, "the split stops at %" PRIu64 ", but there are %" PRIu64 " %s",
                    ours.end, count, things);
    if (ours.start >= ours.end)
        return fail(error, EINVAL, "the split has none of the %" PRIu64 " %s", count, things);
    *selected = ours;
    return 0;
}

static double point_of_bits(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

/* Multiples of the golden ratio, modulo 1. */
double split_point(uint64_t number)
{
    return point_of_bits((number + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

int split_fail_empty(uint64_t count, const char *things, struct error *error)
{
    return fail(error, EINVAL,
                "the split has none of the %" PRIu64 " %s: make it larger, or pass by=\"position\" "
                "for a part of exact size",
                count, things);
}

void split_record(const struct split *split, struct source *source)
{
    uint32_t hash = split->kind;
    for (unsigned i = 0; split->kind && i < 2; i++)
        hash = hash_option(split->range[i] + (uint64_t)ldexp(split->fraction[i], 53), hash);
    source->order_options[OPTION_SPLIT] = hash;
    if (split->kind)
        source->place_hash = hash_number(hash, source->place_hash);
    if (split->kind == SPLIT_STABLE)
        source->order_version = ORDER_VERSION;
}

static const struct samples_split *split_of(const struct source *source)
{
    return CONTAINER_OF(source, struct samples_split, source);
}

/* A fraction is taken from a fixed shuffle, since folders and many shards are sorted by class. */
static uint64_t id_in_whole(const struct samples_split *split, uint64_t id)
{
    struct draw_key key = {.seed = ORDER_SPLIT_SEED, .position = split->start + id};
    if (split->bounds.kind == SPLIT_STABLE)
        return members_nth(&split->members, order_sample(key, split->members.count, true));
    return order_sample(key, split->whole->samples, split->bounds.kind == SPLIT_BY_POSITION);
}

static const struct source *locate(const struct source *source, uint64_t *id)
{
    *id = id_in_whole(split_of(source), *id);
    return split_of(source)->whole;
}

static void invalidate(const struct source *source)
{
    source_invalidate(split_of(source)->whole);
}

static void free_split(struct source *source)
{
    struct samples_split *split = CONTAINER_OF(source, struct samples_split, source);
    source_free(split->whole);
    members_cleanup(&split->members);
    free(split);
}

static const struct source_format split_format = {
    .name = "split",
    .free = free_split,
    .get = forward_get,
    .describe = forward_describe,
    .invalidate = invalidate,
    .locate = locate,
    .forwards_values = true,
};

/* NULL if samples have no names. */
static const char *find_name_column(const struct source *source)
{
    for (size_t i = 0; i < source->column_count; i++) {
        if (source->columns[i].names_sample)
            return source->columns[i].name;
    }
    return NULL;
}

static int hash_name(const struct source *source, uint64_t id, const char *column, double *point,
                     struct error *error)
{
    AUTO(value) struct value name = {0};
    if (source->format->get(source, id, column, NULL, &name, error) < 0)
        return fail(error, EBADMSG, "sample %" PRIu64 " has no name to split by", id);
    /* Tools differ in whether they write "./" before a relative name. */
    size_t skipped = name.size > 2 && memcmp(name.bytes, "./", 2) == 0 ? 2 : 0;
    *point = point_of_bits(XXH64(name.bytes + skipped, name.size - skipped, ORDER_SPLIT_SEED));
    return 0;
}

static int select_members(struct samples_split *split, const struct source_request *request,
                          struct error *error)
{
    const struct source *whole = split->whole;
    const char *column = find_name_column(whole);
    const double *fraction = split->bounds.fraction;
    if (members_init(&split->members, whole->samples) < 0)
        return fail_no_memory(error);
    for (uint64_t id = 0; id < whole->samples; id++) {
        double point = split_point(id);
        if ((column && hash_name(whole, id, column, &point, error) < 0) ||
            (id % SAMPLES_PER_STEP == 0 && source_advance(request, 1, error) < 0))
            return error->code;
        if (fraction[0] <= point && point < fraction[1])
            members_add(&split->members, id);
    }
    split->source.samples = split->members.count;
    return split->members.count ? 0 : split_fail_empty(whole->samples, "samples", error);
}

static int select_samples(struct samples_split *split, const struct source_request *request,
                          struct error *error)
{
    if (split->bounds.kind == SPLIT_STABLE)
        return select_members(split, request, error);
    struct slice selected = {0};
    if (split_select(&split->bounds, split->whole->samples, "samples", &selected, error) < 0)
        return error->code;
    split->start = selected.start;
    split->source.samples = selected.end - selected.start;
    return 0;
}

int split_open(struct source_request request, const struct strings *patterns,
               struct source **opened, struct error *error)
{
    struct samples_split *split = calloc(1, sizeof(*split));
    if (!split)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &split->source;
    source->format = &split_format;
    json_t *options = json_object_get(request.options, "split");
    if (split_parse(options, request.order_version, &split->bounds, error) < 0)
        return error->code;

    json_object_del(request.options, "split");
    request.is_random |= split->bounds.kind != SPLIT_RANGE;
    if (request.open_inner(request, patterns, &split->whole, error) < 0 ||
        source_inherit(source, split->whole, error) < 0 ||
        select_samples(split, &request, error) < 0)
        return error->code;
    if (strings_extend(&source->classes, &split->whole->classes) < 0)
        return fail_no_memory(error);
    source->bytes = source->bytes / split->whole->samples * source->samples;
    split_record(&split->bounds, source);
    *opened = TAKE(source);
    return 0;
}

/* A corpus whose documents are the samples of an MDS, Arrow or Parquet dataset. */
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "source/tokens/bounds.h"
#include "source/tokens/corpus.h"

#define SAMPLES_PER_PART 65536
#define SAMPLES_PER_REPORT 1024

#define NUMBERS_PER_READ 4096
#define MAX_TOKENS_COMPARED (UINT64_C(1) << 24)

/* Columns that may change the targets. All but the first are masks. */
static const char *const target_names[] = {"labels", "loss_mask", "completion_mask",
                                           "assistant_masks", "attention_mask"};

struct track_column {
    const char *name;
    enum dtype dtype; /* of the first sample. In MDS, others may differ. */
};

struct columns {
    struct corpus corpus;
    struct source *dataset;
    struct track_column tracks[TRACKS];
    struct bounds *samples;
    const struct source_request *request; /* while opening */
};

static const struct columns *columns_of(const struct corpus *corpus)
{
    return CONTAINER_OF(corpus, struct columns, corpus);
}

/*
 * Gets a sample's numbers, giving plain bytes a dtype. `*count` is the length of the whole value.
 */
static int get_numbers(const struct columns *columns, enum track track, uint64_t sample,
                       struct fetch *fetch, struct value *value, uint64_t *count,
                       struct error *error)
{
    const struct source *dataset = columns->dataset;
    const struct track_column *column = &columns->tracks[track];
    int result = dataset->format->get(dataset, sample, column->name, fetch, value, error);
    if (result < 0)
        return result == -ENOENT ? fail(error, EBADMSG, "it has no '%s'", column->name) : result;
    if (value->dtype && (value->ndim != 1 || dtype_is_float(value->dtype)))
        return fail(error, EBADMSG, "'%s' is %s in %u dimensions, not a list of integers",
                    column->name, dtype_text(value->dtype), value->ndim);
    if (!(value->dtype = value->dtype ?: column->dtype))
        return fail(error, EINVAL,
                    "'%s' is plain bytes, which do not say how the numbers are stored: give %s",
                    column->name, dtype_option_of(track));
    size_t size = value->size + value->omitted, width = dtype_size(value->dtype);
    if (size % width)
        return fail(error, EBADMSG, "the %zu bytes of '%s' are not a whole number of %s", size,
                    column->name, dtype_text(value->dtype));
    *count = size / width;
    return 0;
}

static int read_numbers(const struct corpus *corpus, enum track track, uint64_t first,
                        uint64_t count, struct fetch *fetch, struct stretch *stretch,
                        struct error *error)
{
    const struct columns *columns = columns_of(corpus);
    uint64_t sample = bounds_find(columns->samples, first);
    uint64_t start = bounds_start(columns->samples, sample), skipped = first - start;
    uint64_t length = bounds_start(columns->samples, sample + 1) - start, found = 0;
    size_t width = dtype_size(columns->tracks[track].dtype);
    stretch->count = MIN(count, length - skipped);
    fetch->excerpt = (struct excerpt){length * width, skipped * width, stretch->count * width};
    struct value *value = &stretch->value;
    int result = get_numbers(columns, track, sample, fetch, value, &found, error);
    if (result == -EAGAIN) /* the samples that follow are most likely next in the file too */
        fetch_read_ahead(fetch, (count - stretch->count) * width);
    if (result < 0)
        return result;
    if (found != length || (value->omitted && dtype_size(value->dtype) != width))
        return fail(error, EBADMSG, "'%s' has %" PRIu64 " numbers, for %" PRIu64 " tokens",
                    columns->tracks[track].name, found, length);
    value->bytes += skipped * dtype_size(value->dtype) - value->excerpt_offset;
    return 0;
}

static void locate(const struct corpus *corpus, enum track track, uint64_t token,
                   struct sample_name *name)
{
    const struct columns *columns = columns_of(corpus);
    uint64_t sample = bounds_find(columns->samples, token);
    columns->dataset->format->describe(columns->dataset, sample, name);
    size_t used = strlen(name->label);
    snprintf(name->label + used, sizeof(name->label) - used, ", token %" PRIu64,
             token - bounds_start(columns->samples, sample));
}

static int list_starts(const struct corpus *corpus, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error)
{
    for (uint64_t i = 0; i < count; i++)
        starts[i] = bounds_start(columns_of(corpus)->samples, first + i);
    return 0;
}

static void free_columns(struct corpus *corpus)
{
    struct columns *columns = CONTAINER_OF(corpus, struct columns, corpus);
    bounds_free(columns->samples);
    source_free(columns->dataset);
    free(columns);
}

static const struct corpus_kind columns_kind = {read_numbers, locate, list_starts,
                                                .free = free_columns};

static int blame_sample(const struct source *dataset, uint64_t sample, struct error *error)
{
    struct sample_name name = {0};
    dataset->format->describe(dataset, sample, &name);
    return error_prefix(error, "%s: %s", name.path, name.label);
}

/* Finds a sample's length. Blocks, and reads the numbers only if the format requires it. */
static int measure(const struct columns *columns, enum track track, uint64_t sample,
                   struct fetch *fetch, enum dtype *dtype, uint64_t *count, struct error *error)
{
    fetch->excerpt = (struct excerpt){.whole_size = EXCERPT_OF_ANY};
    for (;;) {
        AUTO(value) struct value value = {0};
        int result = get_numbers(columns, track, sample, fetch, &value, count, error);
        if (result == 0) {
            *dtype = value.dtype;
            fetch_move_on(fetch);
            return 0;
        }
        if (result != -EAGAIN)
            return blame_sample(columns->dataset, sample, error);
        if (fetch_serve(fetch, error) < 0)
            return error->code;
    }
}

static int index_lengths(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct columns *columns = context;
    uint64_t first = number * SAMPLES_PER_PART, total = 0;
    uint64_t end = MIN(first + SAMPLES_PER_PART, columns->dataset->samples);
    AUTO(fetch) struct fetch fetch = {0};
    for (uint64_t sample = first, count = 0; sample < end; sample++) {
        enum dtype dtype;
        if (measure(columns, TRACK_TOKENS, sample, &fetch, &dtype, &count, error) < 0 ||
            bounds_put(part, total += count, error) < 0 ||
            ((sample + 1) % SAMPLES_PER_REPORT == 0 &&
             source_advance(columns->request, SAMPLES_PER_REPORT, error) < 0))
            return error->code;
    }
    return bounds_put(part, total, error);
}

static int choose_column(const struct source *dataset, const char *name, const char **chosen,
                         struct error *error)
{
    if (!name && dataset->column_count == 1)
        name = dataset->columns->name;
    const struct column *column = source_find_column(dataset, name ?: "input_ids");
    if (!column && !name)
        column = source_find_column(dataset, "tokens");
    if (!column) {
        char list[600] = "";
        for (size_t i = 0; i < dataset->column_count; i++)
            text_add_to_list(list, sizeof(list), "'%s'", dataset->columns[i].name);
        return fail(error, EINVAL, "it has no column '%s': name one of %s", name ?: "input_ids",
                    list);
    }
    if (column->refusal)
        return fail(error, EINVAL, "'%s' cannot be read: %s", column->name, column->refusal);
    if (column->kind != COLUMN_ARRAY && column->kind != COLUMN_BYTES)
        return fail(error, EINVAL, "'%s' is not a list of integers%s", column->name,
                    column->kind == COLUMN_TEXT ? " but text: use feedd.Text" : "");
    *chosen = column->name;
    return 0;
}

static int open_track(struct columns *columns, const struct token_options *options,
                      enum track track, struct error *error)
{
    struct track_column *column = &columns->tracks[track];
    const char *path = columns->dataset->paths.items[0];
    column->dtype = options->tracks[track].dtype;
    if (choose_column(columns->dataset, options->tracks[track].column, &column->name, error) < 0)
        return error_prefix(error, "%s", path);
    AUTO(fetch) struct fetch fetch = {0};
    uint64_t count;
    if (measure(columns, track, 0, &fetch, &column->dtype, &count, error) < 0)
        return error->code;
    if (corpus_check_dtype(options, track, column->dtype, error) < 0)
        return error_prefix(error, "%s: '%s'", path, column->name);
    return 0;
}

/* Detects whether labels or a mask that the user did not select would change the targets. */

/* Returns as parallel_track_changes_targets() does. */
static int compare_stretch(const struct corpus *corpus, bool is_mask, uint64_t first,
                           uint64_t count, struct fetch *fetch, struct error *error)
{
    int64_t tokens[NUMBERS_PER_READ], parallel[NUMBERS_PER_READ];
    int result =
        is_mask ? 0
                : corpus_read_blocking(corpus, TRACK_TOKENS, first, count, tokens, fetch, error);
    if (result < 0)
        return result == -EBADMSG ? 0 : result; /* damage is reported by the batch that reads it */
    result = corpus_read_blocking(corpus, TRACK_PARALLEL, first, count, parallel, fetch, error);
    if (result < 0)
        return result == -EBADMSG ? !is_mask : result; /* labels may be of another length */
    for (uint64_t i = 0; i < count; i++) {
        if (is_mask ? parallel[i] == 0 : parallel[i] != tokens[i])
            return 1;
    }
    return 0;
}

/*
 * Blocks. Checks a sample of the stored documents. Returns 1 if the parallel track is a mask with a
 * 0, or is labels that differ from the tokens. Otherwise returns 0 or a negative errno.
 */
static int parallel_track_changes_targets(const struct corpus *corpus, bool is_mask,
                                          struct error *error)
{
    AUTO(fetch) struct fetch fetch = {0};
    uint64_t compared = 0;
    int result = 0;
    for (uint64_t i = 0; result == 0 && i < MIN(corpus->documents, SAMPLED_DOCUMENTS); i++) {
        uint64_t ends[2] = {0};
        result = corpus->kind->list_starts(corpus, sampled_document(i, corpus->documents), 2, ends,
                                           error);
        for (uint64_t at = ends[0];
             result == 0 && at < ends[1] && compared < MAX_TOKENS_COMPARED;) {
            uint64_t count = MIN(ends[1] - at, NUMBERS_PER_READ);
            result = compare_stretch(corpus, is_mask, at, count, &fetch, error);
            at += count;
            compared += count;
        }
    }
    return result;
}

/* 1 if the dataset has that column, and using it would change the targets. */
static int changes_targets(const struct columns *columns, const char *name, bool is_mask,
                           struct error *error)
{
    const struct track_column *tokens = &columns->tracks[TRACK_TOKENS];
    const struct column *column = source_find_column(columns->dataset, name);
    if (!column || column->refusal || column->name == tokens->name ||
        (column->kind != COLUMN_ARRAY && column->kind != COLUMN_BYTES))
        return 0;
    struct columns trial = *columns;
    struct track_column *parallel = &trial.tracks[TRACK_PARALLEL];
    /* For plain bytes, the usual types. With another, the lengths will not match. */
    *parallel = (struct track_column){column->name, is_mask ? DTYPE_UINT8 : tokens->dtype};
    AUTO(fetch) struct fetch fetch = {0};
    uint64_t count;
    int result = measure(&trial, TRACK_PARALLEL, 0, &fetch, &parallel->dtype, &count, error);
    if (result < 0)
        return result == -EBADMSG ? 0 : result; /* it is no list of integers */
    return parallel_track_changes_targets(&trial.corpus, is_mask, error);
}

/*
 * Refuses to ignore labels or a mask: training on prompts or padding would silently harm a model.
 */
static int refuse_unused_targets(const struct columns *columns, struct error *error)
{
    const char *tokens = columns->tracks[TRACK_TOKENS].name;
    for (size_t i = 0; i < ARRAY_SIZE(target_names); i++) {
        bool is_mask = i > 0;
        int changes = changes_targets(columns, target_names[i], is_mask, error);
        if (changes < 0)
            return changes;
        if (changes)
            return fail(error, EINVAL,
                        "%s: its column '%s' asks for other targets than the tokens. Give "
                        "column=\"%s\", %s=\"%s\"; or, to make every token a target, "
                        "column=\"%s\", labels=\"%s\"",
                        columns->dataset->paths.items[0], target_names[i], tokens,
                        is_mask ? "mask" : "labels", target_names[i], tokens, tokens);
    }
    return 0;
}

/* Names the columns that may be read, since Parquet decodes only those. */
static int open_dataset(const struct corpus_request *request, struct source **opened,
                        struct error *error)
{
    const struct track_options *tracks = request->options->tracks;
    json_auto_t *names =
        json_pack("[s, s, s*]", tracks[TRACK_TOKENS].column ?: "input_ids",
                  tracks[TRACK_TOKENS].column ?: "tokens", tracks[TRACK_PARALLEL].column);
    for (size_t i = 0; i < ARRAY_SIZE(target_names); i++) {
        if (json_array_append_new(names, json_string(target_names[i])) < 0)
            return fail_no_memory(error);
    }
    struct source_request of_columns = request->source;
    of_columns.fields = names;
    return of_columns.open_inner(of_columns, &request->patterns[TRACK_TOKENS], opened, error);
}

int corpus_open_columns(const struct corpus_request *request, struct corpus **opened,
                        struct error *error)
{
    const struct token_options *options = request->options;
    if (options->tracks[TRACK_PARALLEL].paths)
        return fail(error, EINVAL, "in a table, labels or mask names a column: give column= too");
    struct columns *columns = calloc(1, sizeof(*columns));
    if (!columns)
        return fail_no_memory(error);
    *opened = &columns->corpus;
    columns->corpus.kind = &columns_kind;
    if (open_dataset(request, &columns->dataset, error) < 0 ||
        source_absorb(request->owner, columns->dataset, error) < 0)
        return error->code;
    for (enum track track = 0; track < options->track_count; track++) {
        if (open_track(columns, options, track, error) < 0)
            return error->code;
    }
    const char *name = columns->tracks[TRACK_TOKENS].name;
    request->owner->place_hash = hash_text(name, request->owner->place_hash);
    request->owner->order_options[OPTION_COLUMN] = hash_option(hash_text(name, 0), 0);

    columns->corpus.documents = columns->dataset->samples;
    columns->request = &request->source;
    struct index_recipe recipe = {
        "token-lengths-1", .parts = div_round_up(columns->corpus.documents, SAMPLES_PER_PART),
        .build = index_lengths, .context = columns};
    int result = bounds_open((struct indexing){&request->source, request->owner}, recipe, 0, 0,
                             &columns->samples, error);
    columns->request = NULL;
    if (result < 0)
        return result;
    columns->corpus.tokens = bounds_start(columns->samples, columns->corpus.documents);
    return options->targets_are_chosen ? 0 : refuse_unused_targets(columns, error);
}

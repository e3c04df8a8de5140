/* A corpus of tokens as a source. Its samples are rows, and its columns are a model's inputs. */
#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "source/formats.h"
#include "source/tokens/detect.h"
#include "source/tokens/row.h"
#include "source/tokens/stripes.h"
#include "source/tokens/windows.h"

#define NUMBERS_PER_READ 4096

struct tokens {
    struct source source;
    struct rows rows;
    struct column columns[OUTPUTS];
};

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct rows *rows = &CONTAINER_OF(source, struct tokens, source)->rows;
    const struct column *found = source_find_column(source, column);
    if (!found)
        return -ENOENT;
    const struct row *row = NULL;
    int result = row_gather(rows, id, fetch, &row, error);
    return result < 0 ? result
                      : row_output(rows, row, rows->options.outputs[found - source->columns], value,
                                   error);
}

static bool find_records(const struct source *source, uint64_t id, const char *column,
                         struct records *records)
{
    const struct rows *rows = &CONTAINER_OF(source, struct tokens, source)->rows;
    const struct column *found = source_find_column(source, column);
    return found &&
           windows_find_records(rows, id, rows->options.outputs[found - source->columns], records);
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct rows *rows = &CONTAINER_OF(source, struct tokens, source)->rows;
    struct piece piece;
    layout_pieces(&rows->layout, id, &piece, 1);
    rows->corpus->kind->locate(rows->corpus, TRACK_TOKENS,
                               MIN(piece.first, rows->corpus->tokens - 1), name);
    snprintf(name->label, sizeof(name->label), "in the loader's row %" PRIu64, id);
}

static void free_tokens(struct source *source)
{
    struct tokens *tokens = CONTAINER_OF(source, struct tokens, source);
    layout_cleanup(&tokens->rows.layout);
    if (tokens->rows.corpus)
        tokens->rows.corpus->kind->free(tokens->rows.corpus);
    free(tokens);
}

static const struct source_format tokens_format = {
    .name = "tokens",
    .free = free_tokens,
    .get = get,
    .describe = describe,
    .find_records = find_records,
};

/* Returns 1 for MDS, Arrow or Parquet. A missing path returns 0, as it may be a Megatron prefix. */
static int has_columns(struct store *store, const char *pattern, struct error *error)
{
    AUTO(strings) struct strings paths = {0};
    int result = pattern_expand(store, pattern, &paths, error);
    if (result < 0)
        return result == -EINVAL ? 0 : result;
    const char *path = paths.items[0];
    if ((result = path_exists(store, path, strlen(path), error)) <= 0)
        return result;
    struct source_file file;
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    if (source_file_find(store, path, &file, error) < 0)
        return error->code;
    if (!file.is_folder && source_file_read_head(&file, head, error) < 0)
        return error_prefix(error, "%s", file.name);
    return token_file_has_columns(&file, head, error);
}

static int open_corpus(struct tokens *tokens, struct source_request source,
                       const struct strings *patterns, struct error *error)
{
    const struct token_options *options = &tokens->rows.options;
    size_t count = options->tracks[TRACK_TOKENS].paths;
    struct corpus_request request = {
        source,
        options,
        {{patterns->items, count, 0}, {patterns->items + count, patterns->count - count, 0}},
        &tokens->source};
    tokens->source.place_hash = options->tracks[TRACK_TOKENS].dtype;
    int in_columns = has_columns(source.store, patterns->items[0], error);
    if (in_columns < 0 || (in_columns ? corpus_open_columns : corpus_open_files)(
                              &request, &tokens->rows.corpus, error) < 0)
        return error->code;
    if (tokens->rows.corpus->tokens == 0)
        return fail(error, EINVAL, "%s has no tokens", patterns->items[0]);
    return 0;
}

/* Records the options that decide which tokens a row has. The corpus has recorded its column. */
static void record_options(const struct token_options *options, const struct corpus *corpus,
                           const struct split *split, uint32_t *recorded)
{
    bool marks_matter = options->layout != TOKENS_IN_WINDOWS || (split->kind && !corpus->documents);
    if (marks_matter && options->mark.kind)
        recorded[OPTION_MARK] = hash_option((uint64_t)options->mark.token, options->mark.kind);
    recorded[OPTION_SEQ_LEN] = options->seq_len;
    recorded[OPTION_LAYOUT] = hash_option(options->layout, 0);
    recorded[OPTION_SHIFT] = hash_option(options->shift, 0);
    /* Hash the token count, so that passing the dtype that the data already has changes nothing. */
    recorded[OPTION_DTYPE] = hash_option(corpus->tokens, 0);
}

static void list_columns(struct tokens *tokens)
{
    const struct token_options *options = &tokens->rows.options;
    for (unsigned i = 0; i < options->output_count; i++) {
        enum token_output output = options->outputs[i];
        tokens->columns[i] = (struct column){
            token_output_names[output], output == OUTPUT_CU_SEQLENS ? COLUMN_OFFSETS : COLUMN_ARRAY,
            .dtype = row_output_dtype(options, output), .length = options->seq_len};
    }
    tokens->source.columns = tokens->columns;
    tokens->source.column_count = options->output_count;
}

static const char *explain_no_rows(const struct layout *layout)
{
    if (layout->kind != TOKENS_IN_WINDOWS)
        return "no document has two tokens";
    return layout->runs > 1 ? "lower seq_len, or split by=\"position\"" : "lower seq_len";
}

/* Stops the padded layout from truncating too many of the targets. */

struct tally {
    const struct rows *rows;
    const struct source_request *request;
    struct fetch *fetch;
    uint64_t kept, cut;
};

/* Adds the places that the labels or the mask make targets of. */
static int count_targets(const struct tally *tally, struct slice places, uint64_t *targets,
                         struct error *error)
{
    int64_t numbers[NUMBERS_PER_READ], ignored = tally->rows->options.has_mask ? 0 : IGNORED_TARGET;
    for (uint64_t at = places.start; at < places.end; at += NUMBERS_PER_READ) {
        uint64_t count = MIN(places.end - at, NUMBERS_PER_READ);
        if (source_advance(tally->request, 1, error) < 0 ||
            corpus_read_blocking(tally->rows->corpus, TRACK_PARALLEL, at, count, numbers,
                                 tally->fetch, error) < 0)
            return error->code;
        for (uint64_t i = 0; i < count; i++)
            *targets += numbers[i] != ignored;
    }
    return 0;
}

static int count_document(struct tally *tally, uint64_t document, struct error *error)
{
    const struct layout *layout = &tally->rows->layout;
    uint64_t start = bounds_start(layout->documents, document) + layout->shift;
    uint64_t end = bounds_start(layout->documents, document + 1);
    uint64_t cut = MIN(start + layout->seq_len, end);
    return count_targets(tally, (struct slice){start, cut}, &tally->kept, error)
               ?: count_targets(tally, (struct slice){cut, end}, &tally->cut, error);
}

/* Answers follow their prompts, so a cut of a few tokens can take most of the targets. */
static int sample_share(const struct rows *rows, const struct source_request *request,
                        double *share, struct error *error)
{
    AUTO(fetch) struct fetch fetch = {0};
    struct tally tally = {rows, request, .fetch = &fetch};
    uint64_t documents = bounds_count(rows->layout.documents);
    for (uint64_t i = 0; i < MIN(documents, SAMPLED_DOCUMENTS); i++) {
        int result = count_document(&tally, sampled_document(i, documents), error);
        if (result < 0 && result != -EBADMSG) /* damage is reported by the batch that reads it */
            return result;
    }
    *share = tally.cut ? (double)tally.cut / (double)(tally.kept + tally.cut) : 0;
    return 0;
}

static uint64_t longest_row(const struct layout *layout)
{
    uint64_t longest = 0;
    for (uint64_t i = 0; i < bounds_count(layout->documents); i++)
        longest = MAX(longest,
                      bounds_start(layout->documents, i + 1) - bounds_start(layout->documents, i));
    return longest - layout->shift;
}

/* Blocks. Fails with -EINVAL if the rows lose more than max_truncated_share of the targets. */
static int truncation_check(const struct rows *rows, const struct source_request *request,
                            struct error *error)
{
    double share = rows->layout.truncated_share, limit = rows->options.max_truncated_share;
    if (share == 0 || limit == 1)
        return 0;
    if (rows->options.track_count > 1 && sample_share(rows, request, &share, error) < 0)
        return error->code;
    if (share <= limit)
        return 0;
    return fail(error, EINVAL,
                "layout=\"padded\" with seq_len=%" PRIu32
                " would cut off %.1f%% of the targets. Raise seq_len (the longest document needs "
                "%" PRIu64 "), use layout=\"packed\", or allow the cut with max_truncated_share=1",
                rows->layout.seq_len, 100 * share, longest_row(&rows->layout));
}

static int load(struct tokens *tokens, struct source_request request,
                const struct strings *patterns, struct error *error)
{
    struct source *source = &tokens->source;
    struct rows *rows = &tokens->rows;
    json_t *own, *bounds = NULL;
    struct split split;
    if (json_unpack(TAKE(request.options), "{s:o, s?o !}", "tokens", &own, "split", &bounds) < 0)
        return fail(error, EINVAL, "beside tokens, a source's options may have only a split");
    if (token_options_parse(own, patterns->count, &rows->options, error) < 0 ||
        split_parse(bounds, request.order_version, &split, error) < 0 ||
        open_corpus(tokens, request, patterns, error) < 0)
        return error->code;

    split_record(&split, source);
    struct selection selection = {{&request, source}, rows->corpus, .mark = rows->options.mark};
    if (((split.kind || token_options_use_documents(&rows->options)) &&
         selection_check_mark(&selection, error) < 0) ||
        (split.kind == SPLIT_STABLE ? stripes_select(&selection, &split, &rows->corpus, error)
                                    : selection_split(&selection, &split, error)) < 0 ||
        layout_build(&selection, &rows->options, &rows->layout, error) < 0)
        return error->code;
    if (rows->layout.rows == 0)
        return fail(error, EINVAL, "the %" PRIu64 " tokens of %s%s make no row: %s",
                    selection.tokens.end - selection.tokens.start,
                    split.kind ? "this split of " : "", patterns->items[0],
                    explain_no_rows(&rows->layout));
    if (truncation_check(rows, &request, error) < 0)
        return error_prefix(error, "%s", patterns->items[0]);
    list_columns(tokens);
    source->samples = rows->layout.rows;
    if (split.kind) /* a stored token has at most 8 bytes */
        source->bytes = MIN(source->bytes, 8 * (selection.tokens.end - selection.tokens.start));
    source->padding_share = rows->layout.padding_share;
    source->truncated_share = rows->layout.truncated_share;
    record_options(&rows->options, rows->corpus, &split, source->order_options);
    return 0;
}

int tokens_open(struct source_request request, const struct strings *patterns,
                struct source **opened, struct error *error)
{
    struct tokens *tokens = calloc(1, sizeof(*tokens));
    if (!tokens)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &tokens->source;
    source->format = &tokens_format;
    if (load(tokens, request, patterns, error) < 0)
        return error->code;
    *opened = TAKE(source);
    return 0;
}

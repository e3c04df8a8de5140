#include "source/tokens/options.h"

#include <inttypes.h>

#include "common/util.h"

#define MAX_SEQ_LEN (1 << 24)
#define NOT_GIVEN INT64_MIN

const char *const token_output_names[OUTPUTS] = {"inputs",     "targets",   "positions",
                                                 "cu_seqlens", "loss_mask", "attention_mask"};

static const char *const layout_names[] = {"windows", "packed", "padded"};

/* As they stand in the JSON. */
struct given {
    json_int_t seq_len, eos_id, bos_id, pad_id, vocab_size;
    const char *dtype, *labels_dtype, *output_dtype, *layout;
    json_t *labels, *mask, *extras;
    int shift, allow_zero_tail;
    double max_truncated_share;
};

/* `count` if it is none of them. */
static unsigned find_name(const char *name, const char *const *names, unsigned count)
{
    unsigned i = 0;
    while (i < count && strcmp(names[i], name) != 0)
        i++;
    return i;
}

static int parse_dtype(const char *name, enum track track, enum dtype *dtype, struct error *error)
{
    if (!name)
        return 0;
    *dtype = dtype_named(name);
    if (!*dtype || dtype_is_float(*dtype) || (*dtype == DTYPE_BOOL && track == TRACK_TOKENS))
        return fail(error, EINVAL, "%s must be an integer type, such as uint16, not '%s'",
                    dtype_option_of(track), name);
    return 0;
}

bool token_options_want(const struct token_options *options, enum token_output output)
{
    for (unsigned i = 0; i < options->output_count; i++) {
        if (options->outputs[i] == output)
            return true;
    }
    return false;
}

bool token_options_use_documents(const struct token_options *options)
{
    return options->layout != TOKENS_IN_WINDOWS || token_options_want(options, OUTPUT_POSITIONS) ||
           token_options_want(options, OUTPUT_CU_SEQLENS) ||
           token_options_want(options, OUTPUT_LOSS_MASK);
}

static int parse_outputs(const json_t *extras, struct token_options *options, struct error *error)
{
    options->outputs[options->output_count++] = OUTPUT_INPUTS;
    options->outputs[options->output_count++] = OUTPUT_TARGETS;
    if (!extras && options->layout == TOKENS_PADDED)
        options->outputs[options->output_count++] = OUTPUT_ATTENTION_MASK;
    if (extras && !json_is_array(extras))
        return fail(error, EINVAL, "extras must be a list of names");
    for (size_t i = 0; i < json_array_size(extras); i++) {
        const char *name = json_string_value(json_array_get(extras, i)) ?: "";
        enum token_output output = find_name(name, token_output_names, OUTPUTS);
        if (output == OUTPUTS || token_options_want(options, output))
            return fail(error, EINVAL,
                        "extras takes positions, cu_seqlens, loss_mask and attention_mask, each "
                        "once, so not '%s'",
                        name);
        options->outputs[options->output_count++] = output;
    }
    return 0;
}

static int parse_parallel(const struct given *given, struct token_options *options,
                          struct error *error)
{
    const json_t *place = given->labels ?: given->mask;
    if (given->labels && given->mask)
        return fail(error, EINVAL, "give labels or mask, not both: labels may hold -100");
    if (!place)
        return given->labels_dtype ? fail(error, EINVAL, "labels_dtype needs labels or mask") : 0;
    struct track_options *tokens = &options->tracks[TRACK_TOKENS];
    options->targets_are_chosen = true;
    /* Labels that are the tokens themselves need no second read. */
    if (json_is_string(given->labels) && tokens->column &&
        strcmp(json_string_value(given->labels), tokens->column) == 0)
        return 0;
    struct track_options *parallel = &options->tracks[options->track_count++];
    options->has_labels = given->labels != NULL;
    options->has_mask = given->mask != NULL;
    parallel->column = json_string_value(place);
    options->mask_marks_padding =
        options->has_mask && parallel->column &&
        strcmp(parallel->column, token_output_names[OUTPUT_ATTENTION_MASK]) == 0;
    parallel->paths = (size_t)json_integer_value(place);
    if (!parallel->column && (parallel->paths == 0 || parallel->paths >= tokens->paths))
        return fail(error, EINVAL, "the source and its labels or mask each need a path");
    tokens->paths -= parallel->paths;
    return parse_dtype(given->labels_dtype, TRACK_PARALLEL, &parallel->dtype, error);
}

static int parse_ids(const struct given *given, struct token_options *options, struct error *error)
{
    if (given->vocab_size != NOT_GIVEN && given->vocab_size < 1)
        return fail(error, EINVAL, "vocab_size must be at least 1");
    options->vocab_size = MAX(given->vocab_size, 0);
    if (given->eos_id != NOT_GIVEN && given->bos_id != NOT_GIVEN)
        return fail(error, EINVAL, "give eos_id or bos_id, not both: one marks the documents");
    if (given->eos_id != NOT_GIVEN)
        options->mark = (struct mark){MARK_ENDS, given->eos_id};
    if (given->bos_id != NOT_GIVEN)
        options->mark = (struct mark){MARK_STARTS, given->bos_id};
    int64_t mark = options->mark.token, pad = options->pad_id = given->pad_id;
    if (mark < 0 || (options->vocab_size && mark >= options->vocab_size))
        return fail(error, EINVAL, "eos_id or bos_id, %" PRId64 ", is outside the vocabulary",
                    mark);
    if (pad < 0 || (options->output_dtype == DTYPE_INT32 && pad > INT32_MAX))
        return fail(error, EINVAL, "pad_id, %" PRId64 ", is negative or too large", pad);
    return 0;
}

static int parse_rows(const struct given *given, struct token_options *options, struct error *error)
{
    if (given->seq_len < 1 || given->seq_len > MAX_SEQ_LEN)
        return fail(error, EINVAL, "seq_len must be from 1 to %d, not %lld", MAX_SEQ_LEN,
                    (long long)given->seq_len);
    options->seq_len = (uint32_t)given->seq_len;
    options->shift = given->shift != 0;
    unsigned layout = find_name(given->layout, layout_names, ARRAY_SIZE(layout_names));
    if (layout == ARRAY_SIZE(layout_names))
        return fail(error, EINVAL, "layout must be windows, packed or padded, not '%s'",
                    given->layout);
    options->layout = layout;
    if (given->max_truncated_share < 0 || given->max_truncated_share > 1)
        return fail(error, EINVAL, "max_truncated_share must be from 0 to 1, not %g",
                    given->max_truncated_share);
    options->max_truncated_share = given->max_truncated_share;
    options->output_dtype = dtype_named(given->output_dtype);
    if (options->output_dtype != DTYPE_INT64 && options->output_dtype != DTYPE_INT32)
        return fail(error, EINVAL, "output_dtype must be int64 or int32, not '%s'",
                    given->output_dtype);
    return parse_outputs(given->extras, options, error);
}

int token_options_parse(json_t *json, size_t paths, struct token_options *options,
                        struct error *error)
{
    *options = (struct token_options){.tracks[TRACK_TOKENS].paths = paths, .track_count = 1};
    struct track_options *tokens = &options->tracks[TRACK_TOKENS];
    struct given given = {.eos_id = NOT_GIVEN,
                          .bos_id = NOT_GIVEN,
                          .vocab_size = NOT_GIVEN,
                          .output_dtype = "int64",
                          .layout = "windows",
                          .shift = true,
                          .max_truncated_share = 0.5};
    json_error_t problem;
    /* clang-format off */
    if (json_unpack_ex(json, &problem, JSON_STRICT,
                       "{s:I, s?I, s?I, s?I, s?I, s?s, s?s, s?s, s?s, s?s, s?o, s?o, s?o, s?b, s?F, s?b}",
                       "seq_len", &given.seq_len,
                       "eos_id", &given.eos_id,
                       "bos_id", &given.bos_id,
                       "pad_id", &given.pad_id,
                       "vocab_size", &given.vocab_size,
                       "dtype", &given.dtype,
                       "labels_dtype", &given.labels_dtype,
                       "output_dtype", &given.output_dtype,
                       "layout", &given.layout,
                       "column", &tokens->column,
                       "labels", &given.labels,
                       "mask", &given.mask,
                       "extras", &given.extras,
                       "shift", &given.shift,
                       "max_truncated_share", &given.max_truncated_share,
                       "allow_zero_tail", &given.allow_zero_tail) < 0)
        return fail(error, EINVAL, "the options of Tokens: %s", problem.text);
    /* clang-format on */
    options->allow_zero_tail = given.allow_zero_tail != 0;
    return parse_rows(&given, options, error)
               ?: parse_ids(&given, options, error)
               ?: parse_dtype(given.dtype, TRACK_TOKENS, &tokens->dtype, error)
               ?: parse_parallel(&given, options, error);
}

#include "field/stored_rate.h"

#include <math.h>
#include <strings.h>

#include "base/npy.h"
#include "base/numbers.h"
#include "common/util.h"
#include "decode/audio/audio.h"
#include "field/value.h"

static const char *const rate_names[] = {
    "sampling_rate", "sample_rate", "samplingrate", "samplerate", "sr", "fs", "rate"};

/* What a column's name says of it. Only the columns of the highest rank are read. */
enum rank {
    RANK_NONE,
    RANK_METADATA, /* "json" */
    RANK_DOUBTFUL, /* "orig_sr" */
    RANK_GENERAL,  /* "sr" */
    RANK_OWN,      /* "speech_sr", for the audio in "speech" */
};

/* Without the extensions that say how a tar member is encoded. */
static size_t stem_length(const char *name)
{
    static const char *const extensions[] = {".gz", ".npy", ".txt", ".text", ".cls", ".json"};
    size_t length = strlen(name);
    for (size_t i = 0; i < ARRAY_SIZE(extensions); i++) {
        size_t size = strlen(extensions[i]);
        if (length > size && strncasecmp(name + length - size, extensions[i], size) == 0)
            length -= size;
    }
    return length;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

/* Flattening the struct "audio" gives the columns "audio.array" and "audio.sampling_rate". */
static bool names_audio(const char *prefix, size_t length, const struct strings *audio_columns)
{
    for (size_t i = 0; i < audio_columns->count; i++) {
        const char *name = audio_columns->items[i];
        size_t stem = stem_length(name);
        if (stem >= length && strncasecmp(name, prefix, length) == 0 &&
            (stem == length || is_word(name + length + 1, stem - length - 1, "array")))
            return true;
    }
    return false;
}

static enum rank rank_of_stem(const char *name, size_t length, const struct strings *audio_columns)
{
    for (size_t i = 0; i < ARRAY_SIZE(rate_names); i++) {
        size_t size = strlen(rate_names[i]), start = length - size;
        if (size > length || !is_word(name + start, size, rate_names[i]))
            continue;
        if (start == 0)
            return RANK_GENERAL;
        if (!strchr("._- ", name[start - 1]))
            continue;
        if (names_audio(name, start - 1, audio_columns))
            return RANK_OWN;
        /* "error_rate" and "speaking_rate" are not sample rates. */
        if (strcmp(rate_names[i], "rate") != 0)
            return RANK_DOUBTFUL;
    }
    return RANK_NONE;
}

static enum rank rank_of(const struct column *column, const struct strings *audio_columns)
{
    const char *name = column->name, *dot = strrchr(name, '.');
    size_t length = stem_length(name);
    enum rank rank = rank_of_stem(name, length, audio_columns);
    /* A rate in a tar member that cannot be parsed, such as "sr.pyd", must not be overlooked. */
    if (!rank && column->untyped && dot)
        rank = rank_of_stem(name, (size_t)(dot - name), audio_columns);
    if (rank)
        return rank;
    bool is_metadata = is_word(name, length, "json") || is_word(name, length, "meta") ||
                       is_word(name, length, "metadata") || has_extension(name, ".json");
    return is_metadata && column->kind == COLUMN_TEXT && !column->refusal ? RANK_METADATA
                                                                          : RANK_NONE;
}

static void choose_columns(struct stored_rate *rate, const struct source *source,
                           const struct strings *audio_columns)
{
    enum rank best = RANK_NONE;
    for (size_t i = 0; i < source->column_count; i++) {
        enum rank rank = rank_of(&source->columns[i], audio_columns);
        if (rank > best) {
            best = rank;
            rate->column_count = 0;
        }
        if (rank && rank == best && rate->column_count < MAX_RATE_COLUMNS)
            rate->columns[rate->column_count++] = source->columns[i].name;
    }
    rate->is_metadata = best == RANK_METADATA;
    if (best == RANK_DOUBTFUL)
        *rate = (struct stored_rate){.doubtful_column = rate->columns[0]};
}

static bool is_rate(double hertz)
{
    return hertz >= AUDIO_MIN_RATE && hertz <= AUDIO_MAX_RATE && hertz == floor(hertz);
}

int stored_rate_init(struct stored_rate *rate, const json_t *option, const struct source *source,
                     const struct strings *audio_columns, struct error *error)
{
    if (!option) {
        choose_columns(rate, source, audio_columns);
        return 0;
    }
    if (is_rate(json_number_value(option))) {
        rate->given = (uint32_t)json_number_value(option);
        return 0;
    }
    for (size_t i = 0; json_is_string(option) && i < source->column_count; i++) {
        if (strcmp(source->columns[i].name, json_string_value(option)) == 0) {
            rate->columns[rate->column_count++] = source->columns[i].name;
            rate->column_was_given = true;
            return 0;
        }
    }
    return fail(error, EINVAL, "stored_rate must be from %d to %d, or the name of a column",
                AUDIO_MIN_RATE, AUDIO_MAX_RATE);
}

static bool mentions_rate(const struct value *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(rate_names); i++) {
        char key[32];
        int size = snprintf(key, sizeof(key), "\"%s\"", rate_names[i]);
        if (memmem(text->bytes, text->size, key, (size_t)size))
            return true;
    }
    return false;
}

/* Text is a number, or a JSON object with the rate among its keys. */
static int parse_text(const struct value *text, double *hertz, struct error *error)
{
    json_error_t problem;
    json_auto_t *root =
        json_loadb((const char *)text->bytes, text->size,
                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if (!root && json_error_code(&problem) == json_error_out_of_memory)
        return fail_no_memory(error);
    if (!root)
        return fail(error, EBADMSG, "it is neither a number nor JSON: set stored_rate=");
    const json_t *found = json_is_object(root) ? NULL : root;
    for (size_t i = 0; !found && i < ARRAY_SIZE(rate_names); i++)
        found = json_object_get(root, rate_names[i]);
    if (!found)
        return fail(error, EBADMSG, "it is not among the outermost keys: set stored_rate=");
    *hertz =
        json_is_string(found) ? strtod(json_string_value(found), NULL) : json_number_value(found);
    return 0;
}

/* Fails with -ENOENT if the sample has no rate in this column. */
static int read_column(const struct source *source, uint64_t id, const char *column,
                       bool is_metadata, struct fetch *fetch, double *hertz, struct error *error)
{
    AUTO(value) struct value stored = {0};
    AUTO(value) struct value value = {0};
    int result = source->format->get(source, id, column, fetch, &stored, error);
    if (result < 0)
        return result;
    stored.bytes = stored.bytes ?: stored.inline_;
    if (is_metadata && !mentions_rate(&stored))
        return -ENOENT;
    if (field_view_value(&stored, &value, error) < 0)
        return error->code;
    if (!value.dtype)
        return parse_text(&value, hertz, error);
    if (value.size != dtype_size(value.dtype))
        return fail(error, EINVAL, "it is not one number: set stored_rate=");
    return numbers_convert(&value, 1, DTYPE_FLOAT64, ROUND_ALL, (uint8_t *)hertz, error);
}

int stored_rate_fetch(const struct stored_rate *rate, const struct source *source, uint64_t id,
                      struct fetch *fetch, struct value *audio, struct error *error)
{
    bool is_array = audio->dtype || npy_has_magic(audio->bytes, audio->size);
    if (!is_array || (audio->sample_rate && !rate->column_was_given))
        return 0;
    const char *first = NULL;
    for (unsigned i = 0; i < rate->column_count; i++) {
        const char *column = rate->columns[i];
        double hertz = 0;
        int result = read_column(source, id, column, rate->is_metadata, fetch, &hertz, error);
        if (result == -ENOENT)
            continue;
        if (result < 0)
            return result == -EAGAIN ? result : error_prefix(error, "its rate in '%s'", column);
        if (!is_rate(hertz))
            return fail(error, EBADMSG,
                        "its rate in '%s' is %g, not a whole number of Hz from %d to %d: if that "
                        "is not its rate, set stored_rate=",
                        column, hertz, AUDIO_MIN_RATE, AUDIO_MAX_RATE);
        if (first && hertz != audio->sample_rate)
            return fail(error, EINVAL,
                        "'%s' and '%s' give it different rates: set stored_rate= "
                        "to the right one's name",
                        first, column);
        first = column;
        audio->sample_rate = (uint32_t)hertz;
    }
    if (audio->sample_rate || rate->is_metadata)
        return 0;
    return fail(error, EBADMSG,
                "it has no rate in '%s': add one, or set stored_rate=", rate->columns[0]);
}

int stored_rate_of(const struct stored_rate *rate, const struct value *audio, uint32_t *hertz,
                   struct error *error)
{
    uint32_t stated = rate->given ?: audio->sample_rate;
    if (!stated && rate->doubtful_column)
        return fail(error, EINVAL,
                    "it is an array, and '%s' may or may not be its rate: set stored_rate= to that "
                    "name, or to the rate in Hz",
                    rate->doubtful_column);
    *hertz = stated ?: *hertz;
    return 0;
}

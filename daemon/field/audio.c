/* The Audio field: a mono clip of a fixed rate and length. */
#include "decode/audio/audio.h"
#include "base/numbers.h"
#include "cache/disk/seek_store.h"
#include "common/util.h"
#include "field/seek_hint.h"
#include "field/stored_rate.h"
#include "field/value.h"

/* Stored for an Opus file whose table has failed, since building one costs a full decode. */
static const char no_table[] = "no table";

struct audio_state {
    uint32_t sample_rate;
    bool random_crop;
    uint32_t crop_draws; /* the operation number of the crop's random draws */
    struct stored_rate stored_rate;
};

static struct audio_state *state_of(const struct field *field)
{
    return field->state;
}

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    json_int_t rate, length;
    int random_crop = false;
    json_t *stored_rate = NULL;
    json_error_t problem;
    if (json_object_size(options) == 0)
        return fail(error, EINVAL,
                    "field '%s': Audio needs sample_rate and length: in fields=, pass "
                    "feedd.Audio(sample_rate=, length=)",
                    field->name);
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s:I, s:I, s?b, s?o}", "sample_rate", &rate,
                       "length", &length, "random_crop", &random_crop, "stored_rate",
                       &stored_rate) < 0)
        return fail(error, EINVAL,
                    "field '%s': Audio needs sample_rate and length, and takes key, random_crop "
                    "and stored_rate: %s",
                    field->name, problem.text);
    if (rate < AUDIO_MIN_RATE || rate > AUDIO_MAX_RATE)
        return fail(error, EINVAL, "field '%s': sample_rate must be from %d to %d, not %lld",
                    field->name, AUDIO_MIN_RATE, AUDIO_MAX_RATE, (long long)rate);
    if (stored_rate_init(&state_of(field)->stored_rate, stored_rate, context->source,
                         &field->columns, error) < 0)
        return error_prefix(error, "field '%s'", field->name);
    state_of(field)->sample_rate = (uint32_t)rate;
    state_of(field)->random_crop = random_crop;
    state_of(field)->crop_draws = DRAW_FIELD_CHAIN + context->index * DRAW_CHAIN_SPAN;
    field->dtype = DTYPE_FLOAT32;
    field->ndim = 1;
    field->strides[0] = 1;
    return field_set_length(field, length, error);
}

static int annotate(const struct field *field, uint64_t id, struct fetch *fetch,
                    struct value *value, struct error *error)
{
    const struct stored_rate *rate = &state_of(field)->stored_rate;
    return rate->column_count ? stored_rate_fetch(rate, field->source, id, fetch, value, error) : 0;
}

static uint64_t hash_options(const struct field *field, uint64_t seed)
{
    const struct stored_rate *rate = &state_of(field)->stored_rate;
    for (unsigned i = 0; i < rate->column_count; i++)
        seed = hash_text(rate->columns[i], seed + 1);
    return seed;
}

static uint64_t choose_start(const struct field *field, struct draw_key key, uint64_t frames)
{
    uint64_t length = (uint64_t)field->shape[0];
    if (!state_of(field)->random_crop || frames <= length)
        return 0;
    struct draws draws = draws_for(key, state_of(field)->crop_draws);
    return draw_below(&draws, frames - length + 1);
}

static struct audio_clip choose_clip(const struct field *field, struct draw_key key,
                                     uint64_t frames, uint8_t *row)
{
    return (struct audio_clip){choose_start(field, key, frames), (float *)row,
                               .capacity = (size_t)field->shape[0]};
}

static int crop(const struct field *field, struct audio *audio, struct draw_key key,
                struct field_output output, struct error *error)
{
    struct audio_clip clip = choose_clip(field, key, audio_frames(audio), output.data);
    int result = audio_read(audio, &clip, error);
    *output.length = (int64_t)clip.length;
    return result;
}

/* Whether a crop skips enough of a file of this length to pay for a seek table. */
static bool wants_table(const struct field *field, uint64_t frames)
{
    return state_of(field)->random_crop && frames / 2 >= (uint64_t)field->shape[0];
}

static int open_seek_store(struct field *field, struct source *source, struct disk_cache *cache,
                           struct error *error)
{
    if (!state_of(field)->random_crop || !seek_store_suits(disk_cache_dir(cache)))
        return 0;
    uint64_t format = hash_text("audio", AUDIO_TABLE_VERSION);
    return seek_hints_open_store(field, cache, CACHE_SEEK_TABLES, format, &field->seek_store,
                                 error);
}

static bool plan_excerpt(const struct field *field, struct seek_hint *hint, struct draw_key key)
{
    if (hint->record->table_size == sizeof(no_table))
        return true;
    const struct audio_table *table =
        audio_table_from(hint->record->table, hint->record->table_size);
    uint32_t rate = state_of(field)->sample_rate;
    if (!table || !wants_table(field, audio_table_frames(table, rate)))
        return false;
    struct audio_clip clip = choose_clip(field, key, audio_table_frames(table, rate), NULL);
    struct byte_span span = audio_table_span(table, rate, &clip);
    hint->audio_table = table;
    hint->excerpt = (struct excerpt){table->file_size, span.offset, span.size};
    return true;
}

static int crop_by_table(const struct field *field, struct field_worker *worker,
                         const struct audio_table *table, const struct field_input *input,
                         struct field_output output, struct error *error)
{
    const struct value *file = input->value;
    struct audio_excerpt excerpt = {table, file->bytes, {file->excerpt_offset, file->size}};
    uint32_t rate = state_of(field)->sample_rate;
    struct audio_clip clip =
        choose_clip(field, input->key, audio_table_frames(table, rate), output.data);
    int result = audio_read_by_table(&excerpt, rate, &worker->vorbis_setup, &clip, error);
    *output.length = (int64_t)clip.length;
    return result;
}

/* Even a table that cannot be kept is used, since most are far quicker to build than decoding. */
static int crop_file(const struct field *field, struct field_worker *worker,
                     const struct field_input *input, struct field_output output,
                     struct error *error)
{
    const struct value *file = input->value;
    AUTO(audio) struct audio *audio = NULL;
    AUTO_FREE struct audio_table *table = NULL;
    bool may_keep =
        input->hint && !input->hint->record && seek_hint_can_keep(field->seek_store, input);
    size_t kept_size = may_keep ? seek_table_size_limit(file->size) : 0;
    if (audio_open(file->bytes, file->size, state_of(field)->sample_rate, &audio, error) < 0 ||
        (wants_table(field, audio_frames(audio)) &&
         audio_build_table(audio, kept_size, &worker->vorbis_setup, &table, error) < 0))
        return error->code;
    int result = table ? crop_by_table(field, worker, table, input, output, error) : -ESTALE;
    if (result == -ESTALE) {
        if (table && table->codec == AUDIO_OPUS)
            seek_hint_keep(field->seek_store, input, no_table, sizeof(no_table));
        error->code = 0;
        return crop(field, audio, input->key, output, error);
    }
    if (result == 0 && audio_table_size(table) <= kept_size)
        seek_hint_keep(field->seek_store, input, table, audio_table_size(table));
    return result;
}

static int resample_array(const struct field *field, const struct value *array, uint32_t rate,
                          struct draw_key key, struct field_output output, struct error *error)
{
    size_t length = array->size / dtype_size(array->dtype);
    AUTO_FREE float *frames = malloc((length + 1) * sizeof(float));
    if (!frames)
        return fail_no_memory(error);
    AUTO(audio) struct audio *audio = NULL;
    if (numbers_convert(array, length, DTYPE_FLOAT32, ROUND_FLOATS, (uint8_t *)frames, error) < 0 ||
        audio_open_array((struct audio_array){frames, length, rate}, state_of(field)->sample_rate,
                         &audio, error) < 0)
        return error->code;
    return crop(field, audio, key, output, error);
}

static int crop_array(const struct field *field, struct value *array,
                      const struct field_input *input, struct field_output output,
                      struct error *error)
{
    if (!dtype_is_float(array->dtype) || array->ndim != 1)
        return field_refuse_value(field, array, "an audio file, or floats in one dimension", error);
    uint32_t rate = state_of(field)->sample_rate;
    if (stored_rate_of(&state_of(field)->stored_rate, input->value, &rate, error) < 0)
        return error->code;
    if (rate != state_of(field)->sample_rate)
        return resample_array(field, array, rate, input->key, output, error);
    size_t width = dtype_size(array->dtype), frames = array->size / width;
    array->bytes += choose_start(field, input->key, frames) * width;
    *output.length = MIN((int64_t)frames, field->shape[0]);
    return numbers_convert(array, (size_t)*output.length, DTYPE_FLOAT32, ROUND_FLOATS, output.data,
                           error);
}

static int crop_value(const struct field *field, struct field_worker *worker,
                      const struct field_input *input, struct field_output output,
                      struct error *error)
{
    if (input->hint && input->hint->audio_table)
        return crop_by_table(field, worker, input->hint->audio_table, input, output, error);
    AUTO(value) struct value value = {0};
    if (field_view_value(input->value, &value, error) < 0)
        return error->code;
    return value.dtype ? crop_array(field, &value, input, output, error)
                       : crop_file(field, worker, input, output, error);
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    int result = crop_value(field, worker, input, output, error);
    size_t used = (size_t)*output.length * sizeof(float);
    memset(output.data + used, 0, field->row_size - used);
    return result;
}

const struct field_type audio_field = {
    .name = "Audio",
    .kind = COLUMN_AUDIO,
    .other_kinds = 1 << COLUMN_BYTES | 1 << COLUMN_ARRAY,
    .state_size = sizeof(struct audio_state),
    .configure = configure,
    .annotate = annotate,
    .open_seek_store = open_seek_store,
    .plan_excerpt = plan_excerpt,
    .fill = fill,
    .hash_options = hash_options,
};

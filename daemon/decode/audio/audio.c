#include "decode/audio/audio.h"

#include <math.h>
#include <soxr.h>
#include <string.h>

#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/tags.h"
#include "decode/file_kind.h"

/* How far soxr's filters and FFT blocks reach to each side, in frames at the lower of the rates. */
#define RESAMPLER_REACH 4096

struct audio {
    const uint8_t *file;
    size_t file_size;
    struct audio_decoder *decoder; /* NULL for an array */
    const float *array;
    uint64_t frames, position; /* at the stored rate */
    uint64_t end;              /* no frame from here on is read */
    uint32_t stored_rate, rate;
    soxr_t resampler; /* NULL if the rates are equal */
    float decoded[AUDIO_BLOCK_SIZE], resampled[AUDIO_BLOCK_SIZE];
};

/*
 * The audio libraries report a failed allocation as damage, or ignore it and lose frames. Only
 * errno shows the failure, so callers clear errno first.
 */
static int final_result(int result, struct error *error)
{
    if (errno == ENOMEM)
        return fail_no_memory(error);
    return result == -ENOENT ? (error->code = -EBADMSG) : result;
}

static void close_decoder(struct audio *audio)
{
    if (audio->decoder)
        audio->decoder->ops->free(audio->decoder);
    audio->decoder = NULL;
}

static int open_container(struct audio *audio, const uint8_t *data, size_t size,
                          struct error *error)
{
    struct container container;
    close_decoder(audio);
    int result = container_inspect(data, size, &container, error);
    if (result < 0)
        return result;
    return container.holds_mpeg ? mpeg_decoder_open(&container, &audio->decoder, error)
                                : sndfile_decoder_open(&container, &audio->decoder, error);
}

/* Prefixes the "unrecognised" error with the kind of file, if the kind is known. */
static int name_unread_file(const uint8_t *data, size_t size, struct error *error)
{
    const char *kind = size ? other_file_kind(data, size) : "an empty file";
    return kind ? error_prefix(error, "%s", kind) : error->code;
}

static int open_decoder(struct audio *audio, const uint8_t *data, size_t size, struct error *error)
{
    size_t padding = skip_tags(data, size);
    size_t start = padding + skip_zeros(data + padding, size - padding);
    int result = -ENOENT;
    /* HTK, IRCAM and MAT4 files start with zeros of their own. */
    if (start > padding)
        result = open_container(audio, data + padding, size - padding, error);
    if (result == -ENOENT && !mpeg_has_sync(data + start, size - start))
        result = open_container(audio, data + start, size - start, error);
    if (result != -ENOENT)
        return result;
    /* MPEG audio has no container, and may follow any bytes. */
    close_decoder(audio);
    result = mpeg_decoder_open(&(struct container){.file = {data + start, .size = size - start}},
                               &audio->decoder, error);
    return result == -ENOENT ? name_unread_file(data, size, error) : result;
}

static int set_rates(struct audio *audio, long stored_rate, uint32_t rate, struct error *error)
{
    if (stored_rate < AUDIO_MIN_RATE || stored_rate > AUDIO_MAX_RATE)
        return fail(error, EBADMSG, "its sample rate is %ld Hz, and feedd reads %d to %d",
                    stored_rate, AUDIO_MIN_RATE, AUDIO_MAX_RATE);
    audio->stored_rate = (uint32_t)stored_rate;
    audio->rate = rate;
    audio->end = UINT64_MAX;
    if (audio->stored_rate == rate)
        return 0;
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    audio->resampler = soxr_create(audio->stored_rate, rate, 1, NULL, NULL, &quality, NULL);
    return audio->resampler ? 0 : fail_no_memory(error);
}

int audio_open(const uint8_t *data, size_t size, uint32_t rate, struct audio **opened,
               struct error *error)
{
    AUTO(audio) struct audio *audio = calloc(1, sizeof(*audio));
    if (!audio)
        return fail_no_memory(error);
    errno = 0;
    int result = final_result(open_decoder(audio, data, size, error), error);
    if (result < 0)
        return result;
    if (set_rates(audio, audio->decoder->rate, rate, error) < 0)
        return error->code;
    audio->file = data;
    audio->file_size = size;
    audio->frames = audio->decoder->frames;
    *opened = TAKE(audio);
    return 0;
}

int audio_open_array(struct audio_array array, uint32_t rate, struct audio **opened,
                     struct error *error)
{
    AUTO(audio) struct audio *audio = calloc(1, sizeof(*audio));
    if (!audio)
        return fail_no_memory(error);
    if (set_rates(audio, array.rate, rate, error) < 0)
        return error->code;
    audio->array = array.frames;
    audio->frames = array.length;
    *opened = TAKE(audio);
    return 0;
}

void audio_free(struct audio *audio)
{
    if (!audio)
        return;
    close_decoder(audio);
    soxr_delete(audio->resampler);
    free(audio);
}

static uint64_t convert_frames(uint64_t frames, uint32_t from_rate, uint32_t to_rate)
{
    return (frames * to_rate + from_rate / 2) / from_rate;
}

uint64_t audio_frames(const struct audio *audio)
{
    return convert_frames(audio->frames, audio->stored_rate, audio->rate);
}

static inline void average_channels(float *samples, size_t frames, size_t channels)
{
    for (size_t frame = 0; frame < frames; frame++) {
        float sum = 0;
        for (size_t channel = 0; channel < channels; channel++)
            sum += samples[frame * channels + channel];
        samples[frame] = sum / (float)channels;
    }
}

static void mix_to_mono(float *samples, size_t frames, size_t channels)
{
    if (channels == 2) /* as a constant, it leaves no inner loop and no division */
        average_channels(samples, frames, 2);
    else if (channels > 2)
        average_channels(samples, frames, channels);
}

/* Reads up to `*count` mono frames; 0 means the end. The first `unwanted` may be garbage. */
static int next_block(struct audio *audio, uint64_t unwanted, const float **block, size_t *count,
                      struct error *error)
{
    struct audio_decoder *decoder = audio->decoder;
    if (!decoder) {
        *block = audio->array + audio->position;
        *count = MIN(*count, audio->frames - audio->position);
        audio->position += *count;
        return 0;
    }
    *count = MIN(*count, audio->end - audio->position);
    if (*count > 0 && decoder->ops->read(decoder, audio->decoded, count, error) < 0)
        return error->code;
    audio->position += *count;
    if (*count == 0 && audio->position + decoder->frames_in_doubt < audio->frames)
        return fail_cut_short(error, audio->position, audio->frames);
    if (*count > unwanted)
        mix_to_mono(audio->decoded, *count, (size_t)decoder->channels);
    *block = audio->decoded;
    return 0;
}

/* Skips frames until `clip->start` has counted down to 0, and appends the rest to the clip. */
static void append_to_clip(struct audio_clip *clip, const float *frames, size_t count)
{
    size_t skipped = MIN(clip->start, count);
    size_t kept = MIN(count - skipped, clip->capacity - clip->length);
    memcpy(clip->frames + clip->length, frames + skipped, kept * sizeof(float));
    clip->start -= skipped;
    clip->length += kept;
}

/* A block of 0 frames drains the resampler. */
static int resample_block(struct audio *audio, const float *block, size_t count,
                          struct audio_clip *clip, struct error *error)
{
    size_t done = 0, made = 0;
    do {
        size_t taken = 0;
        soxr_error_t problem =
            soxr_process(audio->resampler, count ? block + done : NULL, count - done, &taken,
                         audio->resampled, AUDIO_BLOCK_SIZE, &made);
        if (problem)
            return fail(error, ENOMEM, "cannot resample: %s", problem);
        done += taken;
        append_to_clip(clip, audio->resampled, made);
    } while (clip->length < clip->capacity && (done < count || made > 0));
    return 0;
}

static int fill_resampled(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    for (size_t count = 1; count > 0 && clip->length < clip->capacity;) {
        const float *block = audio->decoded;
        count = AUDIO_BLOCK_SIZE;
        if (next_block(audio, 0, &block, &count, error) < 0 ||
            resample_block(audio, block, count, clip, error) < 0)
            return error->code;
    }
    return 0;
}

static int fill_directly(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    struct audio_decoder *decoder = audio->decoder;
    if (clip->start > 0 && decoder && decoder->seeks_exactly) {
        if (decoder->ops->seek(decoder, clip->start, error) < 0)
            return error->code;
        audio->position = clip->start;
        clip->start = 0;
    }
    for (size_t count = 1; count > 0 && clip->length < clip->capacity;) {
        const float *block = audio->decoded;
        count = MIN(clip->start + clip->capacity - clip->length, AUDIO_BLOCK_SIZE);
        if (next_block(audio, clip->start, &block, &count, error) < 0)
            return error->code;
        append_to_clip(clip, block, count);
    }
    return 0;
}

int audio_read(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    errno = 0;
    int result = (audio->resampler ? fill_resampled : fill_directly)(audio, clip, error);
    if (result == 0 && clip->length == 0 && audio->position < audio->frames)
        result = fail_cut_short(error, audio->position, audio->frames);
    return final_result(result, error);
}

/* Crops by seek table */

int audio_build_table(struct audio *audio, size_t kept_size, struct vorbis_setup **vorbis_setup,
                      struct audio_table **table, struct error *error)
{
    AUTO(table_builder)
    struct table_builder builder = {audio->file, audio->file_size, .kept_size = kept_size};
    errno = 0;
    bool is_built = audio->file_size <= UINT32_MAX &&
                    audio->decoder->ops->survey(audio->decoder, vorbis_setup, &builder);
    if (errno == ENOMEM)
        return fail_no_memory(error);
    if (!is_built)
        return 0;
    builder.table->rate = audio->stored_rate;
    if (audio_table_from(builder.table, audio_table_size(builder.table)))
        *table = TAKE(builder.table);
    return 0;
}

uint64_t audio_table_frames(const struct audio_table *table, uint32_t rate)
{
    return convert_frames(table->frames, table->rate, rate);
}

static struct audio_range range_for(const struct audio_table *table, uint32_t rate,
                                    const struct audio_clip *clip)
{
    uint64_t first = convert_frames(clip->start, rate, table->rate);
    uint64_t end = convert_frames(clip->start + clip->capacity, rate, table->rate);
    uint64_t reach = rate == table->rate
                         ? 0
                         : convert_frames(RESAMPLER_REACH, MIN(rate, table->rate), table->rate);
    return audio_table_find(table, first - MIN(first, reach), MIN(end + reach, table->frames));
}

struct byte_span audio_table_span(const struct audio_table *table, uint32_t rate,
                                  const struct audio_clip *clip)
{
    return audio_range_span(range_for(table, rate, clip));
}

/* Opens the part's decoder, and brings it to the first frame of the range. */
static int open_part(struct audio *audio, const struct audio_part *part, struct error *error)
{
    static typeof(flac_open_part) *const openers[AUDIO_CODECS] = {
        [AUDIO_FLAC] = flac_open_part,     [AUDIO_MP3] = mpeg_open_part,
        [AUDIO_VORBIS] = vorbis_open_part, [AUDIO_OPUS] = opus_open_part,
        [AUDIO_PCM] = pcm_open_part,
    };
    int64_t position = part->range.from->frame, first = (int64_t)part->range.first;
    if (openers[part->table->codec](part, &audio->decoder, &position, error) < 0)
        return error->code;
    struct audio_decoder *decoder = audio->decoder;
    while (position < first) {
        size_t count = (size_t)MIN(first - position, AUDIO_BLOCK_SIZE);
        if (decoder->ops->read(decoder, audio->decoded, &count, error) < 0 || count == 0)
            return fail_stale_table(error);
        position += (int64_t)count;
    }
    decoder->seeks_exactly = false;
    decoder->frames_in_doubt = 0;
    audio->frames = part->table->frames;
    audio->position = part->range.first;
    audio->end = part->range.end;
    return 0;
}

/*
 * soxr's rounding depends on where its blocks fall, so it must be fed from the start. NaN stands in
 * for the frames that are not decoded, and shows in any result that would depend on one of them.
 */
static int resample_part(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    for (size_t i = 0; i < AUDIO_BLOCK_SIZE; i++)
        audio->decoded[i] = NAN;
    for (uint64_t fed = 0; fed < audio->position; fed += AUDIO_BLOCK_SIZE) {
        size_t count = MIN(audio->position - fed, AUDIO_BLOCK_SIZE);
        if (resample_block(audio, audio->decoded, count, clip, error) < 0)
            return error->code;
    }
    if (fill_resampled(audio, clip, error) < 0)
        return error->code;
    for (size_t i = 0; i < clip->length; i++) {
        if (isnan(clip->frames[i]))
            return fail_stale_table(error);
    }
    return 0;
}

static int read_part(struct audio *audio, const struct audio_part *part, struct audio_clip *clip,
                     struct error *error)
{
    if (open_part(audio, part, error) < 0)
        return error->code;
    if (audio->resampler)
        return resample_part(audio, clip, error);
    clip->start = 0;
    return fill_directly(audio, clip, error);
}

int audio_read_by_table(const struct audio_excerpt *excerpt, uint32_t rate,
                        struct vorbis_setup **vorbis_setup, struct audio_clip *clip,
                        struct error *error)
{
    struct audio_range range = range_for(excerpt->table, rate, clip);
    struct byte_span span = audio_range_span(range), held = excerpt->span;
    if (span.offset < held.offset || span.offset + span.size > held.offset + held.size)
        return fail_stale_table(error);
    struct audio_part part = {excerpt->table, range, excerpt->data + (span.offset - held.offset),
                              span.size, vorbis_setup};
    if (!audio_range_matches(range, part.bytes))
        return fail_stale_table(error);

    AUTO(audio) struct audio *audio = calloc(1, sizeof(*audio));
    if (!audio)
        return fail_no_memory(error);
    if (set_rates(audio, part.table->rate, rate, error) < 0)
        return error->code;
    errno = 0;
    int result = final_result(read_part(audio, &part, clip, error), error);
    return result == 0 || result == -ENOMEM ? result : fail_stale_table(error);
}

#include "decode/audio/audio.h"

#include <soxr.h>
#include <string.h>

#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/tags.h"
#include "decode/file_kind.h"

struct audio {
    struct audio_decoder *decoder; /* NULL for an array */
    const float *array;
    uint64_t frames, position; /* at the stored rate */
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

uint64_t audio_frames(const struct audio *audio)
{
    return (audio->frames * audio->rate + audio->stored_rate / 2) / audio->stored_rate;
}

static void mix_to_mono(float *samples, size_t frames, size_t channels)
{
    for (size_t frame = 0; channels > 1 && frame < frames; frame++) {
        float sum = 0;
        for (size_t channel = 0; channel < channels; channel++)
            sum += samples[frame * channels + channel];
        samples[frame] = sum / (float)channels;
    }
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
    if (decoder->ops->read(decoder, audio->decoded, count, error) < 0)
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

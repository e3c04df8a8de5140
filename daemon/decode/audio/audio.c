#include "decode/audio/audio.h"

#include <sndfile.h>
#include <soxr.h>
#include <stdbool.h>
#include <string.h>

#include "common/util.h"

#define BLOCK_SIZE 4096 /* floats; libsndfile allows 1,024 channels */
#define MAX_FRAMES (INT64_C(1) << 40)

struct audio {
    const uint8_t *data;
    sf_count_t size, position;
    SNDFILE *file;
    SF_INFO info;
    sf_count_t frames_read;
    uint32_t rate;
    soxr_t resampler; /* NULL if the rates are equal */
    float decoded[BLOCK_SIZE], resampled[BLOCK_SIZE];
};

static sf_count_t memory_size(void *audio)
{
    return ((struct audio *)audio)->size;
}

static sf_count_t memory_tell(void *audio)
{
    return ((struct audio *)audio)->position;
}

static sf_count_t memory_seek(sf_count_t offset, int whence, void *context)
{
    struct audio *audio = context;
    sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? audio->position : audio->size;
    if (__builtin_add_overflow(from, offset, &offset) || offset < 0)
        return -1;
    return audio->position = offset;
}

static sf_count_t memory_read(void *out, sf_count_t count, void *context)
{
    struct audio *audio = context;
    count = MIN(count, audio->size - audio->position);
    if (count <= 0)
        return 0;
    memcpy(out, audio->data + audio->position, (size_t)count);
    audio->position += count;
    return count;
}

/* Keeps data away from libsndfile's many other parsers. */
static bool has_known_magic(const uint8_t *data, size_t size)
{
    static const char *const magics[] = {"RIFF", "RIFX", "RF64", "fLaC", "OggS", "ID3"};
    if (size < 4)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(magics); i++) {
        if (memcmp(data, magics[i], strlen(magics[i])) == 0)
            return true;
    }
    return data[0] == 0xff && data[1] >= 0xe0; /* an MPEG frame */
}

/*
 * libsndfile and its codecs report a failed allocation as damage, or pass over it and lose frames.
 * Only errno tells, so it is cleared before their work.
 */
static int unless_out_of_memory(int result, struct error *error)
{
    return errno == ENOMEM ? fail_no_memory(error) : result;
}

static int open_file(struct audio *audio, struct error *error)
{
    SF_VIRTUAL_IO io = {memory_size, memory_seek, memory_read, NULL, memory_tell};
    const SF_INFO *info = &audio->info;
    /* libsndfile keeps its reason in a global, which another thread may have overwritten. */
    if (!(audio->file = sf_open_virtual(&io, SFM_READ, &audio->info, audio)))
        return fail(error, EBADMSG, "its audio header is damaged, or names an unknown codec");
    if (info->samplerate < AUDIO_MIN_RATE || info->samplerate > AUDIO_MAX_RATE)
        return fail(error, EBADMSG, "its sample rate is %d Hz, and feedd reads %d to %d",
                    info->samplerate, AUDIO_MIN_RATE, AUDIO_MAX_RATE);
    if (info->channels < 1 || info->channels > BLOCK_SIZE)
        return fail(error, EBADMSG, "it has %d channels", info->channels);
    if (info->frames < 0 || info->frames > MAX_FRAMES)
        return fail(error, EBADMSG, "the audio's length is unknown: it may be cut short");
    return 0;
}

int audio_open(const uint8_t *data, size_t size, uint32_t rate, struct audio **opened,
               struct error *error)
{
    if (!has_known_magic(data, size))
        return fail(error, EBADMSG, "it is not WAV, FLAC, Ogg or MP3");
    AUTO(audio) struct audio *audio = calloc(1, sizeof(*audio));
    if (!audio)
        return fail_no_memory(error);
    audio->data = data;
    audio->size = (sf_count_t)size;
    audio->rate = rate;
    errno = 0;
    int result = unless_out_of_memory(open_file(audio, error), error);
    if (result < 0)
        return result;
    if ((uint32_t)audio->info.samplerate != rate) {
        soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
        audio->resampler = soxr_create(audio->info.samplerate, rate, 1, NULL, NULL, &quality, NULL);
        if (!audio->resampler)
            return fail_no_memory(error);
    }
    *opened = TAKE(audio);
    return 0;
}

void audio_free(struct audio *audio)
{
    if (!audio)
        return;
    if (audio->file)
        sf_close(audio->file);
    soxr_delete(audio->resampler);
    free(audio);
}

uint64_t audio_frames(const struct audio *audio)
{
    uint64_t stored_rate = (uint64_t)audio->info.samplerate;
    return ((uint64_t)audio->info.frames * audio->rate + stored_rate / 2) / stored_rate;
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

/* Gives 0 frames at the end. */
static int decode_block(struct audio *audio, size_t *count, struct error *error)
{
    const SF_INFO *info = &audio->info;
    sf_count_t frames = sf_readf_float(audio->file, audio->decoded, BLOCK_SIZE / info->channels);
    if (frames < 0 || sf_error(audio->file))
        return fail(error, EBADMSG, "the audio is damaged: %s", sf_strerror(audio->file));
    audio->frames_read += frames;
    /* An MP3's length may be an estimate. */
    bool is_mp3 = (info->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG;
    if (frames == 0 && audio->frames_read < info->frames && !is_mp3)
        return fail(error, EBADMSG, "the audio is cut short: it has %lld of %lld frames",
                    (long long)audio->frames_read, (long long)info->frames);
    *count = (size_t)frames;
    mix_to_mono(audio->decoded, *count, (size_t)info->channels);
    return 0;
}

/* Counts the clip's start down, and then fills it. */
static void offer(struct audio_clip *clip, const float *frames, size_t count)
{
    size_t skipped = MIN(clip->start, count);
    size_t kept = MIN(count - skipped, clip->capacity - clip->length);
    memcpy(clip->frames + clip->length, frames + skipped, kept * sizeof(float));
    clip->start -= skipped;
    clip->length += kept;
}

/* A block of 0 frames drains the resampler. */
static int resample_block(struct audio *audio, size_t count, struct audio_clip *clip,
                          struct error *error)
{
    size_t done = 0, made = 0;
    do {
        size_t taken = 0;
        soxr_error_t problem =
            soxr_process(audio->resampler, count ? audio->decoded + done : NULL, count - done,
                         &taken, audio->resampled, BLOCK_SIZE, &made);
        if (problem)
            return fail(error, ENOMEM, "cannot resample: %s", problem);
        done += taken;
        offer(clip, audio->resampled, made);
    } while (clip->length < clip->capacity && (done < count || made > 0));
    return 0;
}

/* Lossy codecs and the resampler carry state, so only the rest give the same frames after a seek.
 */
static bool can_seek(const struct audio *audio)
{
    int codec = audio->info.format & SF_FORMAT_SUBMASK;
    return !audio->resampler && codec >= SF_FORMAT_PCM_S8 && codec <= SF_FORMAT_DOUBLE;
}

static int fill_clip(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    if (clip->start > 0 && can_seek(audio)) {
        if ((audio->frames_read = sf_seek(audio->file, (sf_count_t)clip->start, SEEK_SET)) < 0)
            return fail(error, EBADMSG, "the audio is damaged: %s", sf_strerror(audio->file));
        clip->start = 0;
    }
    for (size_t count = 1; count > 0 && clip->length < clip->capacity;) {
        if (decode_block(audio, &count, error) < 0)
            return error->code;
        if (!audio->resampler)
            offer(clip, audio->decoded, count);
        else if (resample_block(audio, count, clip, error) < 0)
            return error->code;
    }
    return 0;
}

int audio_read(struct audio *audio, struct audio_clip *clip, struct error *error)
{
    errno = 0;
    return unless_out_of_memory(fill_clip(audio, clip, error), error);
}

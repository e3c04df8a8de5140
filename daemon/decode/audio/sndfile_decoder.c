/* Every format but MPEG audio, through libsndfile. */
#include <inttypes.h>
#include <sndfile.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "decode/audio/decoder.h"

/* A table only has to spare most of the read, and each crop reads all of the table. */
#define PCM_POINT_SPACING (16 * KIB)

/* The header of a PCM file's seek table: how to read its frames with no container. */
struct pcm_header {
    int32_t format, channels;
};

/* A file, or one link of a chained Ogg file. Must not move while open. */
struct link {
    struct container container;
    SNDFILE *file;
    SF_INFO info;
    sf_count_t position;
};

struct sndfile_decoder {
    struct audio_decoder decoder;
    struct link link;
    const uint8_t *end; /* of the last link */
    uint8_t *owned;     /* the file's bytes, if they were put together from a part */
};

static sf_count_t io_size(void *file)
{
    return (sf_count_t)((struct memory_file *)file)->size;
}

static sf_count_t io_seek(sf_count_t offset, int whence, void *file)
{
    return memory_file_seek(file, offset, whence);
}

static sf_count_t io_read(void *out, sf_count_t count, void *file)
{
    return memory_file_read(file, out, count);
}

static sf_count_t io_tell(void *file)
{
    return ((struct memory_file *)file)->position;
}

static void link_cleanup(struct link *link)
{
    if (link->file)
        sf_close(TAKE(link->file));
}

/* `raw` is zeroed, unless it describes frames that have no container. */
static int open_link(struct link *link, const struct container *container, SF_INFO raw,
                     struct error *error)
{
    SF_VIRTUAL_IO io = {io_size, io_seek, io_read, NULL, io_tell};
    SF_INFO *info = &link->info;
    link_cleanup(link);
    *link = (struct link){.container = *container, .info = raw};
    /* libsndfile keeps the reason for a failure in a global, which is not safe to read here. */
    if (!(link->file = sf_open_virtual(&io, SFM_READ, info, &link->container.file)))
        return fail_unrecognised(error);
    if (info->channels < 1 || info->channels > AUDIO_BLOCK_SIZE)
        return fail(error, EBADMSG, "it has %d channels", info->channels);
    if (info->frames < 0 || (uint64_t)info->frames > AUDIO_MAX_FRAMES)
        return fail(error, EBADMSG, "the audio is damaged: its length cannot be found");
    if ((uint64_t)info->frames < container->stated_frames)
        return fail_cut_short(error, info->frames, container->stated_frames);
    info->frames = (sf_count_t)container->stated_frames ?: info->frames;
    return 0;
}

static int open_link_at(struct link *link, const uint8_t *start, const uint8_t *end,
                        struct error *error)
{
    struct container container;
    if (container_inspect(start, (size_t)(end - start), &container, error) < 0 ||
        open_link(link, &container, (SF_INFO){0}, error) < 0)
        return error_prefix(error, "a later stream of its Ogg chain");
    return 0;
}

static int fail_damaged(const struct link *link, struct error *error)
{
    return fail(error, EBADMSG, "the audio is damaged: %s", sf_strerror(link->file));
}

static int read_frames(struct audio_decoder *decoder, float *block, size_t *count,
                       struct error *error)
{
    struct sndfile_decoder *self = CONTAINER_OF(decoder, struct sndfile_decoder, decoder);
    struct link *link = &self->link;
    while (link->position == link->info.frames && link->container.next_link) {
        if (open_link_at(link, link->container.next_link, self->end, error) < 0)
            return error->code;
    }
    decoder->channels = link->info.channels;
    /* Never read past the stated length: the decoder would fail on trailing bytes. */
    sf_count_t wanted = MIN((sf_count_t)*count, link->info.frames - link->position);
    sf_count_t frames =
        sf_readf_float(link->file, block, MIN(wanted, AUDIO_BLOCK_SIZE / decoder->channels));
    if (frames < 0 || sf_error(link->file))
        return fail_damaged(link, error);
    link->position += frames;
    *count = (size_t)frames;
    return 0;
}

static int seek(struct audio_decoder *decoder, uint64_t frame, struct error *error)
{
    struct link *link = &CONTAINER_OF(decoder, struct sndfile_decoder, decoder)->link;
    link->position = sf_seek(link->file, (sf_count_t)frame, SEEK_SET);
    return link->position < 0 ? fail_damaged(link, error) : 0;
}

/* With a decoder of its own, so that the file's can still start at the beginning. */
static bool survey_opus(struct container container, struct table_builder *builder)
{
    struct audio_decoder *whole = NULL;
    container.file.position = 0;
    bool is_built = sndfile_decoder_open(&container, &whole, &(struct error){0}) == 0 &&
                    opus_survey(&container.file, whole, builder);
    if (whole)
        whole->ops->free(whole);
    return is_built;
}

/* 0 unless the file is a run of whole frames, in a container that is known to store them so. */
static size_t pcm_frame_size(const SF_INFO *info)
{
    static const size_t widths[] = {
        [SF_FORMAT_PCM_S8] = 1, [SF_FORMAT_PCM_U8] = 1, [SF_FORMAT_PCM_16] = 2,
        [SF_FORMAT_PCM_24] = 3, [SF_FORMAT_PCM_32] = 4, [SF_FORMAT_FLOAT] = 4,
        [SF_FORMAT_DOUBLE] = 8,
    };
    int format = info->format & SF_FORMAT_TYPEMASK;
    size_t codec = (size_t)(info->format & SF_FORMAT_SUBMASK);
    bool is_plain = format == SF_FORMAT_WAV || format == SF_FORMAT_WAVEX ||
                    format == SF_FORMAT_RF64 || format == SF_FORMAT_W64 || format == SF_FORMAT_AIFF;
    return is_plain && codec < ARRAY_SIZE(widths) ? widths[codec] * (size_t)info->channels : 0;
}

/* Where libsndfile goes for a frame, which it tells in no other way. -1 if it cannot. */
static int64_t offset_of_frame(const struct link *link, sf_count_t frame)
{
    return sf_seek(link->file, frame, SEEK_SET) == frame ? link->container.file.position : -1;
}

static bool survey_pcm(const struct link *link, size_t frame_size, struct table_builder *builder)
{
    const struct memory_file *file = &link->container.file;
    int64_t frames = link->info.frames, size = frames * (int64_t)frame_size;
    int64_t end = offset_of_frame(link, frames), start = offset_of_frame(link, 0);
    if (start < 0 || end != start + size || end > (int64_t)file->size ||
        !table_builder_begin(builder, AUDIO_PCM, sizeof(struct pcm_header)))
        return false;
    int64_t step = (int64_t)div_round_up(MAX(builder->spacing, PCM_POINT_SPACING), frame_size);
    for (int64_t frame = 0; frame < frames; frame += step)
        table_builder_add(builder, file->data + start + frame * (int64_t)frame_size, frame);
    /* feedd runs only on little-endian CPUs. */
    bool is_big = sf_command(link->file, SFC_RAW_DATA_NEEDS_ENDSWAP, NULL, 0);
    struct pcm_header header = {SF_FORMAT_RAW | (link->info.format & SF_FORMAT_SUBMASK) |
                                    (is_big ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE),
                                link->info.channels};
    memcpy(table_builder_end(builder, file->data + end, (uint64_t)frames), &header, sizeof(header));
    return true;
}

static bool survey(struct audio_decoder *decoder, struct vorbis_setup **vorbis_setup,
                   struct table_builder *builder)
{
    const struct link *link = &CONTAINER_OF(decoder, struct sndfile_decoder, decoder)->link;
    const struct container *container = &link->container;
    if (container->next_link || container->must_read_end)
        return false;
    if (link->info.format == (SF_FORMAT_OGG | SF_FORMAT_VORBIS))
        return vorbis_survey(&container->file, decoder->frames, vorbis_setup, builder);
    if (link->info.format == (SF_FORMAT_OGG | SF_FORMAT_OPUS))
        return survey_opus(*container, builder);
    size_t frame_size = pcm_frame_size(&link->info);
    if (frame_size > 0)
        return builder->kept_size > 0 && survey_pcm(link, frame_size, builder);
    return (link->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC &&
           flac_survey(&container->file, decoder->frames, builder);
}

static void free_decoder(struct audio_decoder *decoder)
{
    struct sndfile_decoder *self = CONTAINER_OF(decoder, struct sndfile_decoder, decoder);
    link_cleanup(&self->link);
    free(self->owned);
    free(self);
}

static const struct audio_decoder_ops ops = {read_frames, seek, survey, free_decoder};

static int add_later_links(struct sndfile_decoder *self, struct error *error)
{
    AUTO(link) struct link later = {.container = self->link.container};
    while (later.container.next_link) {
        if (open_link_at(&later, later.container.next_link, self->end, error) < 0)
            return error->code;
        if (later.info.samplerate != self->decoder.rate)
            return fail_rate_change(error, self->decoder.rate, later.info.samplerate);
        if ((self->decoder.frames += (uint64_t)later.info.frames) > AUDIO_MAX_FRAMES)
            return fail(error, EBADMSG, "it claims over %" PRIu64 " frames", AUDIO_MAX_FRAMES);
    }
    return 0;
}

static int read_end(struct link *link, struct error *error)
{
    float frame[AUDIO_BLOCK_SIZE];
    if (sf_seek(link->file, -1, SEEK_END) < 0 || sf_readf_float(link->file, frame, 1) != 1 ||
        sf_seek(link->file, 0, SEEK_SET) < 0)
        return fail(error, EBADMSG,
                    "the audio is cut short or damaged: the last of its %" PRId64
                    " frames cannot be read",
                    link->info.frames);
    return 0;
}

/* Lossy codecs carry state from frame to frame, and libsndfile misplaces seeks in packed PCM. */
static bool seeks_exactly(const SF_INFO *info)
{
    int codec = info->format & SF_FORMAT_SUBMASK, format = info->format & SF_FORMAT_TYPEMASK;
    return codec >= SF_FORMAT_PCM_S8 && codec <= SF_FORMAT_DOUBLE && format != SF_FORMAT_PAF &&
           format != SF_FORMAT_SDS && format != SF_FORMAT_OGG;
}

static int open_decoder(const struct container *container, SF_INFO raw,
                        struct audio_decoder **decoder, struct error *error)
{
    struct sndfile_decoder *self = calloc(1, sizeof(*self));
    if (!self)
        return fail_no_memory(error);
    self->decoder.ops = &ops;
    self->end = container->end;
    *decoder = &self->decoder;
    if (open_link(&self->link, container, raw, error) < 0)
        return error->code;
    self->decoder.rate = self->link.info.samplerate;
    self->decoder.frames = (uint64_t)self->link.info.frames;
    self->decoder.seeks_exactly = seeks_exactly(&self->link.info);
    return container->must_read_end ? read_end(&self->link, error) : add_later_links(self, error);
}

int sndfile_decoder_open(const struct container *container, struct audio_decoder **decoder,
                         struct error *error)
{
    return open_decoder(container, (SF_INFO){0}, decoder, error);
}

int pcm_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                  struct error *error)
{
    struct pcm_header header;
    if (part->table->header_size != sizeof(header))
        return fail_stale_table(error);
    memcpy(&header, audio_table_header(part->table), sizeof(header));
    SF_INFO raw = {.samplerate = (int)part->table->rate, header.channels, header.format};
    int result = open_decoder(&(struct container){.file = {part->bytes, .size = part->size}}, raw,
                              decoder, error);
    if (result < 0)
        return result;
    uint64_t skipped = part->range.first - (uint64_t)*position;
    *position = (int64_t)part->range.first;
    return seek(*decoder, skipped, error);
}

/* FLAC frames stand alone, so the header and any run of them make a file. */
int flac_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error)
{
    size_t header_size = part->table->header_size, size = header_size + part->size;
    AUTO_FREE uint8_t *file = malloc(size);
    if (!file)
        return fail_no_memory(error);
    memcpy(mempcpy(file, audio_table_header(part->table), header_size), part->bytes, part->size);
    int result =
        sndfile_decoder_open(&(struct container){.file = {file, .size = size}}, decoder, error);
    if (*decoder)
        CONTAINER_OF(*decoder, struct sndfile_decoder, decoder)->owned = TAKE(file);
    return result;
}

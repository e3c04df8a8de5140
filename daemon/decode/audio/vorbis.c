/*
 * Seek tables for Ogg Vorbis, and decoding from their points through libvorbis. A packet's frames
 * depend only on it and the packet before, so one packet warms a decoder up. Positions are found by
 * counting the frames of every packet, as a full decode does, since writers misstate those of
 * pages.
 */
#include <string.h>
#include <vorbis/codec.h>

#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/ogg_reader.h"

/* A table's header is the stream's first header packet, which has this size, and its third. */
#define IDENTIFICATION_SIZE 30

/* Unpacking the codebooks costs as much as a second of audio, and one encoder's are all alike. */
struct vorbis_setup {
    vorbis_info info;
    vorbis_dsp_state synthesis;
    vorbis_block block;
    size_t header_size;
    uint8_t header[];
};

void vorbis_setup_free(struct vorbis_setup *setup)
{
    if (!setup)
        return;
    vorbis_block_clear(&setup->block);
    vorbis_dsp_clear(&setup->synthesis);
    vorbis_info_clear(&setup->info);
    free(setup);
}
DEFINE_AUTO(vorbis_setup)

static struct vorbis_setup *new_setup(const uint8_t *header, size_t size)
{
    AUTO(vorbis_setup) struct vorbis_setup *setup = calloc(1, sizeof(*setup) + size);
    if (!setup || size <= IDENTIFICATION_SIZE)
        return NULL;
    setup->header_size = size;
    memcpy(setup->header, header, size);
    ogg_packet identification = {setup->header, IDENTIFICATION_SIZE, .b_o_s = 1};
    ogg_packet codebooks = {setup->header + IDENTIFICATION_SIZE, (long)size - IDENTIFICATION_SIZE,
                            .packetno = 2};
    /* A vendor makes libvorbis believe that it has seen the second header. */
    vorbis_comment comments = {.vendor = ""};
    vorbis_info_init(&setup->info);
    if (vorbis_synthesis_headerin(&setup->info, &comments, &identification) != 0 ||
        vorbis_synthesis_headerin(&setup->info, &comments, &codebooks) != 0 ||
        vorbis_synthesis_init(&setup->synthesis, &setup->info) != 0 ||
        vorbis_block_init(&setup->synthesis, &setup->block) != 0 || errno == ENOMEM)
        return NULL;
    return TAKE(setup);
}

/* Returns `*kept`, which it first replaces if that is for another header. NULL on failure. */
static struct vorbis_setup *setup_for(struct vorbis_setup **kept, const uint8_t *header,
                                      size_t size)
{
    if (!*kept || (*kept)->header_size != size || memcmp((*kept)->header, header, size) != 0) {
        vorbis_setup_free(*kept);
        *kept = new_setup(header, size);
    }
    return *kept;
}

/* The frames that a packet completes: its half of the overlap with the packet before it. */
static long frames_between(long previous_block_size, long block_size)
{
    return previous_block_size ? (previous_block_size + block_size) / 4 : 0;
}

/* Building a table */

struct vorbis_survey {
    struct ogg_reader *reader;
    struct vorbis_setup *setup;
    int64_t frames;
    long block_size;    /* of the latest packet; 0 before the first */
    int64_t overstated; /* by how much the last page but one's position exceeded `frames` */
    bool has_position;
    struct audio_point *cold_point; /* one whose first whole packet is still to come */
    unsigned packets_to_warm_up;
};

/* Returns a table's header, which the caller frees, or NULL. The audio must start a new page. */
static uint8_t *take_headers(struct ogg_reader *reader, size_t *size)
{
    uint8_t identification[IDENTIFICATION_SIZE];
    ogg_packet packet;
    if (!ogg_take_packet(reader, &packet) || packet.bytes != IDENTIFICATION_SIZE ||
        ogg_page_pageno(&reader->page) != 0)
        return NULL;
    memcpy(identification, packet.packet, IDENTIFICATION_SIZE);
    for (int header = 2; header <= 3; header++) {
        if (!ogg_take_packet(reader, &packet))
            return NULL;
    }
    *size = IDENTIFICATION_SIZE + (size_t)packet.bytes;
    uint8_t *header = ogg_stream_packetpeek(&reader->stream, NULL) == 0 ? malloc(*size) : NULL;
    if (header)
        memcpy(mempcpy(header, identification, IDENTIFICATION_SIZE), packet.packet,
               (size_t)packet.bytes);
    return header;
}

/* Counts the frames of the packets that end on the latest page. */
static bool count_packets(struct vorbis_survey *survey)
{
    ogg_packet packet;
    int result;
    while ((result = ogg_stream_packetout(&survey->reader->stream, &packet)) > 0) {
        long block_size = vorbis_packet_blocksize(&survey->setup->info, &packet);
        /* A packet's header may take 2 bytes, and libvorbis skips one that is cut inside it. */
        if (block_size <= 0 ||
            (packet.bytes == 1 && vorbis_synthesis_trackonly(&survey->setup->block, &packet) != 0))
            return false;
        survey->frames += frames_between(survey->block_size, block_size);
        survey->block_size = block_size;
        if (survey->cold_point && --survey->packets_to_warm_up == 0) {
            struct audio_point *point = TAKE(survey->cold_point);
            point->warm_up = (uint32_t)(survey->frames - point->frame);
        }
    }
    return result == 0;
}

/*
 * libvorbis drops frames at the start if the first page's position is too low, and at the end if
 * the last page's is lower than the one before leads it to expect. False if it would drop any of
 * the file's `frames`.
 */
static bool check_position(struct vorbis_survey *survey, uint64_t frames)
{
    const ogg_page *page = &survey->reader->page;
    int64_t position = ogg_page_granulepos(page);
    if (position < 0 || position > (int64_t)AUDIO_MAX_FRAMES)
        return ogg_page_packets(page) == 0 && !ogg_page_eos(page);
    if (ogg_page_eos(page))
        return MIN(survey->frames, position - survey->overstated) >= (int64_t)frames;
    bool is_first = !survey->has_position;
    survey->has_position = true;
    survey->overstated = position - survey->frames;
    return !is_first || survey->overstated >= 0;
}

static bool survey_pages(struct vorbis_survey *survey, struct table_builder *builder,
                         uint64_t frames)
{
    const ogg_page *page = &survey->reader->page;
    bool is_inside_packet = false;
    do {
        if (!ogg_take_page(survey->reader) || ogg_page_bos(page) ||
            (ogg_page_continued(page) != 0) != is_inside_packet)
            return false;
        if (!survey->cold_point && !ogg_page_eos(page) && survey->frames < (int64_t)frames) {
            survey->cold_point = table_builder_add(builder, page->header, survey->frames);
            survey->packets_to_warm_up = 1 + is_inside_packet;
        }
        if (!count_packets(survey) || !check_position(survey, frames))
            return false;
        /* A page's header ends with the size of its last segment, and 255 means that more follow.
         */
        is_inside_packet = page->header[page->header_len - 1] == UINT8_MAX;
    } while (!ogg_page_eos(page));
    return !survey->cold_point;
}

bool vorbis_survey(const struct memory_file *file, uint64_t frames, struct vorbis_setup **kept,
                   struct table_builder *builder)
{
    AUTO(ogg_reader) struct ogg_reader reader = {file->data, .end = file->data + file->size};
    size_t header_size = 0;
    AUTO_FREE uint8_t *header = take_headers(&reader, &header_size);
    struct vorbis_survey survey = {&reader,
                                   .setup = header ? setup_for(kept, header, header_size) : NULL};
    if (!survey.setup || !table_builder_begin(builder, AUDIO_VORBIS, header_size) ||
        !survey_pages(&survey, builder, frames))
        return false;
    memcpy(table_builder_end(builder, reader.next, frames), header, header_size);
    return true;
}

/* Decoding from a point */

struct vorbis_decoder {
    struct audio_decoder decoder;
    struct ogg_reader reader;
    struct vorbis_setup *setup;
};

static bool decode_packet(struct vorbis_setup *setup, ogg_packet packet)
{
    packet.granulepos = -1; /* so that libvorbis drops no frames: the table knows the length */
    return vorbis_synthesis(&setup->block, &packet) == 0 &&
           vorbis_synthesis_blockin(&setup->synthesis, &setup->block) == 0;
}

static int read_frames(struct audio_decoder *decoder, float *block, size_t *count,
                       struct error *error)
{
    struct vorbis_decoder *self = CONTAINER_OF(decoder, struct vorbis_decoder, decoder);
    float **planes;
    size_t ready, channels = (size_t)decoder->channels;
    while (!(ready = (size_t)vorbis_synthesis_pcmout(&self->setup->synthesis, &planes))) {
        ogg_packet packet;
        if (!ogg_take_packet(&self->reader, &packet) || !decode_packet(self->setup, packet))
            return fail_stale_table(error);
    }
    size_t frames = MIN(*count, AUDIO_BLOCK_SIZE / channels);
    *count = frames = MIN(frames, ready);
    for (size_t channel = 0; channel < channels; channel++) {
        for (size_t frame = 0; frame < frames; frame++)
            block[frame * channels + channel] = planes[channel][frame];
    }
    vorbis_synthesis_read(&self->setup->synthesis, (int)frames);
    return 0;
}

static void free_decoder(struct audio_decoder *decoder)
{
    struct vorbis_decoder *self = CONTAINER_OF(decoder, struct vorbis_decoder, decoder);
    ogg_reader_cleanup(&self->reader);
    free(self);
}

static const struct audio_decoder_ops ops = {.read = read_frames, .free = free_decoder};

/* Skips packets, as a page may hold seconds of them, and warms up on one shortly before `first`. */
static bool warm_up(struct vorbis_decoder *self, int64_t first, int64_t *position)
{
    vorbis_info *info = &self->setup->info;
    long longest_step = vorbis_info_blocksize(info, 1) / 2;
    ogg_packet packet;
    for (long previous = 0; ogg_take_packet(&self->reader, &packet);) {
        long block_size = vorbis_packet_blocksize(info, &packet);
        if (block_size <= 0)
            return false;
        *position += frames_between(previous, block_size);
        if (*position + longest_step > first)
            return decode_packet(self->setup, packet);
        previous = block_size;
    }
    return false;
}

int vorbis_open_part(const struct audio_part *part, struct audio_decoder **decoder,
                     int64_t *position, struct error *error)
{
    struct vorbis_decoder *self = calloc(1, sizeof(*self));
    if (!self)
        return fail_no_memory(error);
    self->decoder.ops = &ops;
    *decoder = &self->decoder;
    self->reader = (struct ogg_reader){part->bytes, .end = part->bytes + part->size};
    self->setup =
        setup_for(part->vorbis_setup, audio_table_header(part->table), part->table->header_size);
    if (!self->setup)
        return fail_stale_table(error);
    self->decoder.channels = self->setup->info.channels;
    vorbis_synthesis_restart(&self->setup->synthesis);
    *position += part->range.from->warm_up;
    return warm_up(self, (int64_t)part->range.first, position) ? 0 : fail_stale_table(error);
}

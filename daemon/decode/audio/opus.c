/*
 * Seek tables for Ogg Opus, and decoding from their points through libopus. A decoder that starts
 * late has no sure way to reach the state of one that started at the beginning. In Opus's CELT mode
 * it nearly always does within a second, and in the speech modes never. So only files that are all
 * CELT get a table, which holds checksums of a full decode, and every block is compared with those.
 */
#include <opus.h>
#include <string.h>
#include <xxhash.h>

#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/ogg_reader.h"
#include "decode/bytes.h"

/* A table's header is the stream's first packet, and then a checksum of each block of frames. */
#define HEAD_SIZE 19
#define CHANNELS_OFFSET 9
#define DELAY_OFFSET 10 /* in frames at FULL_RATE */
#define GAIN_OFFSET 16
#define MAPPING_OFFSET 18

#define FULL_RATE 48000
#define MAX_CHANNELS 2
#define MAX_PACKET_FRAMES 5760
#define CELT_MODE 0x80 /* in a packet's first byte */

/* A decoder tries the short warm-up, and then the long one. */
#define SHORT_WARM_UP_MS 600
#define LONG_WARM_UP_MS 2000

static uint32_t frames_in(uint32_t milliseconds, uint32_t rate)
{
    return rate * milliseconds / 1000;
}

static int frames_of(const ogg_packet *packet, uint32_t rate)
{
    return opus_packet_get_nb_samples(packet->packet, (opus_int32)packet->bytes, (opus_int32)rate);
}

static size_t header_size_for(uint64_t frames)
{
    return HEAD_SIZE + div_round_up(frames, OPUS_CHECKED_FRAMES) * sizeof(uint64_t);
}

static uint64_t checksum_of(const float *block, size_t frames, int channels)
{
    return XXH3_64bits(block, frames * (size_t)channels * sizeof(float));
}

/* Building a table */

/* Takes both header packets. Only mono and stereo pass. */
static bool take_head(struct ogg_reader *reader, uint8_t head[HEAD_SIZE])
{
    ogg_packet packet;
    if (!ogg_take_packet(reader, &packet) || packet.bytes != HEAD_SIZE)
        return false;
    memcpy(head, packet.packet, HEAD_SIZE);
    return head[MAPPING_OFFSET] == 0 && head[CHANNELS_OFFSET] <= MAX_CHANNELS &&
           ogg_take_packet(reader, &packet);
}

static bool add_points(struct ogg_reader *reader, const struct audio_decoder *whole, int64_t frame,
                       struct table_builder *builder)
{
    uint32_t rate = (uint32_t)whole->rate;
    do {
        if (!ogg_take_page(reader))
            return false;
        struct audio_point *point = NULL;
        if (!ogg_page_continued(&reader->page) && frame < (int64_t)whole->frames)
            point = table_builder_add(builder, reader->page.header, frame);
        if (point && point > builder->table->points)
            point->warm_up = frames_in(LONG_WARM_UP_MS, rate);
        ogg_packet packet;
        for (int result; (result = ogg_stream_packetout(&reader->stream, &packet)) != 0;) {
            if (result < 0 || frames_of(&packet, rate) <= 0 || !(packet.packet[0] & CELT_MODE))
                return false;
            frame += frames_of(&packet, rate);
        }
    } while (!ogg_page_eos(&reader->page));
    return frame >= (int64_t)whole->frames;
}

static bool add_checksums(struct audio_decoder *whole, uint8_t *checksums)
{
    for (uint64_t frame = 0; frame < whole->frames; frame += OPUS_CHECKED_FRAMES) {
        float block[AUDIO_BLOCK_SIZE];
        size_t wanted = MIN(whole->frames - frame, OPUS_CHECKED_FRAMES), count = wanted;
        if (whole->ops->read(whole, block, &count, &(struct error){0}) < 0 || count != wanted)
            return false;
        uint64_t checksum = checksum_of(block, count, whole->channels);
        checksums = mempcpy(checksums, &checksum, sizeof(checksum));
    }
    return true;
}

bool opus_survey(const struct memory_file *file, struct audio_decoder *whole,
                 struct table_builder *builder)
{
    AUTO(ogg_reader) struct ogg_reader reader = {file->data, .end = file->data + file->size};
    uint8_t head[HEAD_SIZE];
    size_t header_size = header_size_for(whole->frames);
    if (header_size > builder->kept_size || !take_head(&reader, head) ||
        !table_builder_begin(builder, AUDIO_OPUS, header_size))
        return false;
    int64_t delay = load_le16(head + DELAY_OFFSET) * whole->rate / FULL_RATE;
    if (!add_points(&reader, whole, -delay, builder))
        return false;
    uint8_t *header = table_builder_end(builder, reader.next, whole->frames);
    /* Decoding all of the file pays only if the table is kept. */
    return audio_table_size(builder->table) <= builder->kept_size &&
           add_checksums(whole, mempcpy(header, head, HEAD_SIZE));
}

/* Decoding from a point */

struct opus_decoder {
    struct audio_decoder decoder;
    const struct audio_table *table;
    struct ogg_reader reader;
    OpusDecoder *opus;
    int64_t start;               /* the frame that `samples` starts with */
    size_t held, checked, given; /* frames of `samples`, from its start */
    float samples[(OPUS_CHECKED_FRAMES + MAX_PACKET_FRAMES) * MAX_CHANNELS];
};

static float *frame_at(struct opus_decoder *self, size_t frame)
{
    return self->samples + frame * (size_t)self->decoder.channels;
}

static void drop_frames_before(struct opus_decoder *self, int64_t frame)
{
    size_t count = MIN((size_t)(frame - self->start), self->held);
    self->held -= count;
    self->start += (int64_t)count;
    memmove(self->samples, frame_at(self, count),
            self->held * (size_t)self->decoder.channels * sizeof(float));
}

static bool decode_packet(struct opus_decoder *self, const ogg_packet *packet)
{
    int count = opus_decode_float(self->opus, packet->packet, (opus_int32)packet->bytes,
                                  frame_at(self, self->held), MAX_PACKET_FRAMES, 0);
    self->held += (size_t)MAX(count, 0);
    return count > 0;
}

/* Decodes up to the end of the block that starts at `first`. False unless it is exact. */
static bool decode_block(struct opus_decoder *self, int64_t first)
{
    size_t count = (size_t)MIN((int64_t)self->table->frames - first, OPUS_CHECKED_FRAMES);
    for (drop_frames_before(self, first); self->held < count; drop_frames_before(self, first)) {
        ogg_packet packet;
        if (!ogg_take_packet(&self->reader, &packet) || !decode_packet(self, &packet))
            return false;
    }
    self->given = 0;
    self->checked = count;
    uint64_t checksum = checksum_of(self->samples, count, self->decoder.channels);
    const uint8_t *checksums = audio_table_header(self->table) + HEAD_SIZE;
    return count > 0 && memcmp(checksums + first / OPUS_CHECKED_FRAMES * sizeof(checksum),
                               &checksum, sizeof(checksum)) == 0;
}

static int read_frames(struct audio_decoder *decoder, float *block, size_t *count,
                       struct error *error)
{
    struct opus_decoder *self = CONTAINER_OF(decoder, struct opus_decoder, decoder);
    if (self->given == self->checked && !decode_block(self, self->start + (int64_t)self->checked))
        return fail_stale_table(error);
    *count = MIN(*count, self->checked - self->given);
    memcpy(block, frame_at(self, self->given), *count * (size_t)decoder->channels * sizeof(float));
    self->given += *count;
    return 0;
}

static void free_decoder(struct audio_decoder *decoder)
{
    struct opus_decoder *self = CONTAINER_OF(decoder, struct opus_decoder, decoder);
    ogg_reader_cleanup(&self->reader);
    opus_decoder_destroy(self->opus);
    free(self);
}

static const struct audio_decoder_ops ops = {.read = read_frames, .free = free_decoder};

/* Starts afresh some time before the block at `first`, and decodes up to that block's end. */
static bool warm_up(struct opus_decoder *self, const struct audio_part *part, int64_t first,
                    uint32_t milliseconds)
{
    ogg_reader_cleanup(&self->reader);
    self->reader = (struct ogg_reader){part->bytes, .end = part->bytes + part->size};
    opus_decoder_ctl(self->opus, OPUS_RESET_STATE);
    self->held = 0;
    self->start = part->range.from->frame;
    int64_t latest_start = first - frames_in(milliseconds, self->table->rate);
    ogg_packet packet;
    while (ogg_take_packet(&self->reader, &packet)) {
        int count = frames_of(&packet, self->table->rate);
        if (count <= 0 || self->start + count > latest_start)
            return self->start <= first && decode_packet(self, &packet) &&
                   decode_block(self, first);
        self->start += count;
    }
    return false;
}

int opus_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error)
{
    const struct audio_table *table = part->table;
    const uint8_t *head = audio_table_header(table);
    if (table->header_size != header_size_for(table->frames))
        return fail_stale_table(error);
    struct opus_decoder *self = calloc(1, sizeof(*self));
    if (!self)
        return fail_no_memory(error);
    self->decoder = (struct audio_decoder){&ops, .channels = head[CHANNELS_OFFSET]};
    self->table = table;
    *decoder = &self->decoder;
    if (!(self->opus = opus_decoder_create((opus_int32)table->rate, self->decoder.channels, NULL)))
        return fail_stale_table(error);
    opus_decoder_ctl(self->opus, OPUS_SET_GAIN((int16_t)load_le16(head + GAIN_OFFSET)));
    *position = (int64_t)(part->range.first - part->range.first % OPUS_CHECKED_FRAMES);
    bool is_warm = warm_up(self, part, *position, SHORT_WARM_UP_MS) ||
                   warm_up(self, part, *position, LONG_WARM_UP_MS);
    return is_warm ? 0 : fail_stale_table(error);
}

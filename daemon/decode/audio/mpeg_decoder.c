/*
 * MP3 and MPEG layers 1 and 2, through libmpg123. libsndfile uses it too, but guesses the length of
 * a file that does not state one, and stops at its guess.
 */
#include <inttypes.h>
#include <mpg123.h>
#include <stdlib.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/tags.h"
#include "decode/bytes.h"

/* This file calls an MPEG frame a packet, because "frame" means one sample of each channel. */
#define HEADER_SIZE 4
#define MIN_PACKET_SIZE 24
#define MAX_PACKET_SIZE 4096
#define MIN_RUN 3    /* fewer packets in a row may be stray bytes that look like headers */
#define MAX_GAP 1024 /* bytes between packets; libmpg123 skips this many by default */

/* Must not move while open: libmpg123 points to `file`. */
struct mpeg_stream {
    mpg123_handle *handle;
    struct memory_file file;
};

struct mpeg_decoder {
    struct audio_decoder decoder;
    struct mpeg_stream stream;
    long flags;
    bool was_rewound; /* after a scan, which changes libmpg123's rounding; see SYNTHESIS_PERIOD */
};

static ssize_t io_read(void *file, void *out, size_t count)
{
    return memory_file_read(file, out, (int64_t)count);
}

static off_t io_seek(void *file, off_t offset, int whence)
{
    return memory_file_seek(file, offset, whence);
}

static int open_stream(struct mpeg_stream *stream, const uint8_t *data, size_t size, long flags,
                       struct error *error)
{
    stream->file = (struct memory_file){data, .size = size};
    mpg123_handle *handle = stream->handle = mpg123_new(NULL, NULL);
    if (!handle)
        return fail_no_memory(error);
    mpg123_param(handle, MPG123_FLAGS,
                 flags | MPG123_QUIET | MPG123_SKIP_ID3V2 | MPG123_FORCE_FLOAT, 0);
    mpg123_replace_reader_handle(handle, io_read, io_seek, NULL);
    return mpg123_open_handle(handle, &stream->file) == MPG123_OK ? 0 : fail_unrecognised(error);
}

static void mpeg_stream_cleanup(struct mpeg_stream *stream)
{
    mpg123_delete(stream->handle);
}

bool mpeg_has_sync(const uint8_t *data, size_t size)
{
    return size >= 2 && data[0] == 0xff && data[1] >= 0xe0;
}

static bool is_mpeg_1(const uint8_t *header)
{
    return header[1] & 0x08;
}

static bool is_mono(const uint8_t *header)
{
    return header[3] >> 6 == 3;
}

/* In layer 3, this much side information follows the header. */
static size_t side_info_size(const uint8_t *header)
{
    return is_mpeg_1(header) ? (is_mono(header) ? 17 : 32) : (is_mono(header) ? 9 : 17);
}

/* The Xing or Info header in the first packet. Parsed here, as libmpg123 hides its byte count. */
struct xing {
    bool exists;
    uint32_t packets, bytes; /* 0 if not stated. Only `bytes` counts the header's own packet. */
};

static struct xing read_xing(const uint8_t *data, size_t size)
{
    if (size < 52 || !mpeg_has_sync(data, size))
        return (struct xing){0};
    const uint8_t *tag = data + HEADER_SIZE + side_info_size(data);
    if (memcmp(tag, "Xing", 4) != 0 && memcmp(tag, "Info", 4) != 0)
        return (struct xing){0};
    bool has_packets = tag[7] & 1, has_bytes = tag[7] & 2;
    return (struct xing){true, has_packets ? load_be32(tag + 8) : 0,
                         has_bytes ? load_be32(tag + (has_packets ? 12 : 8)) : 0};
}

/* The usual case, which needs no scan: the stated bytes are there, and then only tags. */
static bool xing_fits(struct xing xing, const uint8_t *data, size_t size)
{
    return xing.packets && xing.bytes && xing.bytes <= size &&
           xing.bytes - trim_zeros(data, xing.bytes) < MIN_PACKET_SIZE &&
           skip_tags_and_zeros(data + xing.bytes, size - xing.bytes) == size - xing.bytes;
}

/* Packets of one rate, and the bytes that they span. */
struct packets {
    size_t start, end;
    uint64_t count, frames;
    long rate;
    bool is_layer_3;
};

/* Adds a run of packets that follow each other directly, unless it is too short to trust. */
static int add_run(struct packets *all, struct packets run, const struct memory_file *file,
                   struct error *error)
{
    if (run.count == 0 || (run.count < MIN_RUN && (run.start > 0 || run.end < file->size)))
        return 0;
    if (all->count == 0) {
        *all = run;
        return 0;
    }
    size_t gap = run.start - all->end;
    if (gap - skip_tags(file->data + all->end, gap) > MAX_GAP)
        return fail(error, EBADMSG,
                    "the audio is damaged: %zu bytes in its middle are not MPEG audio", gap);
    if (run.rate != all->rate)
        return fail_rate_change(error, all->rate, run.rate);
    all->end = run.end;
    all->count += run.count;
    all->frames += run.frames;
    return 0;
}

static bool next_packet(mpg123_handle *handle, struct packets *packet)
{
    struct mpg123_frameinfo info;
    int result = mpg123_framebyframe_next(handle);
    if ((result != MPG123_OK && result != MPG123_NEW_FORMAT) ||
        mpg123_info(handle, &info) != MPG123_OK)
        return false;
    size_t start = (size_t)mpg123_framepos(handle);
    *packet = (struct packets){start,     start + (size_t)info.framesize,
                               1,         (uint64_t)mpg123_spf(handle),
                               info.rate, info.layer == 3};
    return true;
}

/* Reads every packet's header, and decodes nothing. */
static int scan(const uint8_t *data, size_t size, struct packets *all, struct error *error)
{
    AUTO(mpeg_stream) struct mpeg_stream stream = {0};
    size = MIN(size, trim_zeros(data, size) + MAX_PACKET_SIZE);
    if (open_stream(&stream, data, size, MPG123_IGNORE_INFOFRAME, error) < 0)
        return error->code;
    mpg123_param(stream.handle, MPG123_RESYNC_LIMIT, -1, 0);
    struct packets run = {0}, packet;
    while (next_packet(stream.handle, &packet) && packet.start >= run.end && packet.end <= size) {
        if (run.count && packet.start == run.end && packet.rate == run.rate) {
            run.end = packet.end;
            run.count++;
            run.frames += packet.frames;
            continue;
        }
        if (add_run(all, run, &stream.file, error) < 0)
            return error->code;
        run = packet;
    }
    if (add_run(all, run, &stream.file, error) < 0)
        return error->code;
    /* Raw samples can resemble the simpler layers, so only layer 3 may follow other bytes. */
    return all->count && (all->start == 0 || all->is_layer_3) ? 0 : fail_unrecognised(error);
}

static int check_whole(const struct container *container, size_t size, struct packets packets,
                       struct xing xing, struct error *error)
{
    const uint8_t *data = container->file.data;
    size_t bytes = packets.end - packets.start, rest = size - packets.end;
    /* Encoders differ on counting the Xing packet, so accept a match of either packets or bytes. */
    if (packets.count <= xing.packets && (!xing.bytes || bytes < xing.bytes))
        return fail(error, EBADMSG,
                    "the audio is cut short: it has %" PRIu64 " of %" PRIu32 " MPEG frames",
                    packets.count - 1, xing.packets);
    if (rest && !container->mpeg_is_whole &&
        memcmp(data + packets.end, data + packets.start, MIN(rest, 2)) == 0)
        return fail(error, EBADMSG, "the audio is cut short inside an MPEG frame");
    return 0;
}

static int fail_damaged(mpg123_handle *handle, struct error *error)
{
    return fail(error, EBADMSG, "the audio is damaged: %s", mpg123_strerror(handle));
}

static int read_format(struct mpeg_decoder *self, long *rate, struct error *error)
{
    if (mpg123_getformat(self->stream.handle, rate, &self->decoder.channels, NULL) != MPG123_OK)
        return fail_unrecognised(error);
    return 0;
}

static int read_frames(struct audio_decoder *decoder, float *block, size_t *count,
                       struct error *error)
{
    struct mpeg_decoder *self = CONTAINER_OF(decoder, struct mpeg_decoder, decoder);
    size_t bytes = 0, frame_size;
    int result;
    do {
        long rate;
        if (read_format(self, &rate, error) < 0)
            return error->code;
        if (rate != decoder->rate)
            return fail_rate_change(error, decoder->rate, rate);
        frame_size = (size_t)decoder->channels * sizeof(float);
        size_t capacity = MIN(*count * frame_size, AUDIO_BLOCK_SIZE * sizeof(float));
        result = mpg123_read(self->stream.handle, block, capacity, &bytes);
    } while (result == MPG123_NEW_FORMAT && bytes == 0);
    if (result != MPG123_OK && result != MPG123_DONE && result != MPG123_NEW_FORMAT)
        return fail_damaged(self->stream.handle, error);
    *count = bytes / frame_size;
    return 0;
}

/* Seek tables, for layer 3 */

/*
 * libmpg123's filter bank is a ring of this many frames, and its rounding depends on the place in
 * the ring. So a point must lie a multiple of this after the first packet.
 */
#define SYNTHESIS_PERIOD 512

/* Once packets are whole, two granules fill the overlap of the transform and the filter bank. */
#define FILTER_FRAMES 1152

/* libmpg123 decodes this many packets of an encoder's delay, and skips any earlier ones. */
#define MAX_DELAY_PACKETS 4

/* A packet's data may begin in earlier packets, at most this many of their data bytes back. */
static size_t reservoir_size(const uint8_t *header)
{
    return is_mpeg_1(header) ? 511 : 255;
}

struct mpeg_survey {
    struct table_builder *builder;
    int64_t delay;                  /* frames that are decoded before the audio's first */
    struct audio_point *cold_point; /* one whose decoder would still lack some of the reservoir */
    size_t reservoir_bytes;         /* what that decoder would have */
};

static void survey_packet(struct mpeg_survey *survey, const uint8_t *start, struct packets packet,
                          int64_t frame)
{
    if (!survey->cold_point && (frame + survey->delay) % SYNTHESIS_PERIOD == 0) {
        survey->cold_point = table_builder_add(survey->builder, start, frame);
        survey->reservoir_bytes = 0;
    }
    struct audio_point *point = survey->cold_point;
    if (!point)
        return;
    size_t size = packet.end - packet.start;
    size_t overhead = HEADER_SIZE + side_info_size(start);
    point->warm_up = (uint32_t)(frame - point->frame) + (uint32_t)packet.frames + FILTER_FRAMES;
    survey->reservoir_bytes += size - MIN(size, overhead);
    if (survey->reservoir_bytes >= reservoir_size(start))
        survey->cold_point = NULL;
}

/*
 * Whether a decoder can start at the packet. Its size must be in its header, and it must not have
 * the optional checksum, with which libmpg123 miscounts the reservoir.
 */
static bool is_plain(const uint8_t *header, const uint8_t *first_header)
{
    const uint32_t version_layer_and_rate = 0xfffe0c00;
    bool states_bit_rate = header[2] >> 4 != 0, has_checksum = !(header[1] & 1);
    return ((load_be32(header) ^ load_be32(first_header)) & version_layer_and_rate) == 0 &&
           is_mono(header) == is_mono(first_header) && states_bit_rate && !has_checksum;
}

/* Where the first packet of audio starts, after any Xing header. -1 if that is not known. */
static off_t first_packet_offset(mpg123_handle *handle)
{
    off_t *offsets = NULL, step;
    size_t count = 0;
    return mpg123_index(handle, &offsets, &step, &count) == MPG123_OK && count ? offsets[0] : -1;
}

/*
 * In a stream that was cut from another, the first packets lack their reservoir. In MPEG-2,
 * libmpg123 may then fail to silence them, and skip its filter bank instead.
 */
static bool may_upset_filter_bank(const uint8_t *first_packet)
{
    return !is_mpeg_1(first_packet) && first_packet[HEADER_SIZE] != 0;
}

static bool survey_packets(struct mpeg_stream *stream, uint64_t frames,
                           struct table_builder *builder)
{
    mpg123_handle *handle = stream->handle;
    const uint8_t *data = stream->file.data;
    struct packets packet;
    /* Only in the packet after the delay does libmpg123's position show how long the delay is. */
    if (mpg123_tellframe(handle) > MAX_DELAY_PACKETS || !next_packet(handle, &packet) ||
        !packet.is_layer_3)
        return false;
    int64_t frame = mpg123_tell(handle), first = first_packet_offset(handle);
    struct mpeg_survey survey = {
        builder, .delay = mpg123_tellframe(handle) * (int64_t)packet.frames - frame};
    if (first < 0 || (size_t)first + MIN_PACKET_SIZE > stream->file.size || survey.delay < 0 ||
        may_upset_filter_bank(data + first))
        return false;
    table_builder_add(builder, data + first, -survey.delay);
    size_t end = packet.start;
    do {
        if (packet.start != end || packet.end > stream->file.size ||
            !is_plain(data + packet.start, data + first))
            return false;
        if (frame < (int64_t)frames)
            survey_packet(&survey, data + packet.start, packet, frame);
        frame += (int64_t)packet.frames;
        end = packet.end;
    } while (next_packet(handle, &packet));
    table_builder_end(builder, data + end, frames);
    return frame >= (int64_t)frames && mpg123_tell(handle) == (off_t)frames;
}

/* Walks a second stream, opened as the decoder's was, so that it meets the same packets. */
static bool survey(struct audio_decoder *decoder, struct vorbis_setup **vorbis_setup,
                   struct table_builder *builder)
{
    struct mpeg_decoder *self = CONTAINER_OF(decoder, struct mpeg_decoder, decoder);
    const struct memory_file *file = &self->stream.file;
    AUTO(mpeg_stream) struct mpeg_stream stream = {0};
    return !self->was_rewound &&
           open_stream(&stream, file->data, file->size, self->flags, &(struct error){0}) == 0 &&
           mpg123_getformat(stream.handle, NULL, NULL, NULL) == MPG123_OK &&
           table_builder_begin(builder, AUDIO_MP3, 0) &&
           survey_packets(&stream, decoder->frames, builder);
}

static void free_decoder(struct audio_decoder *decoder)
{
    struct mpeg_decoder *self = CONTAINER_OF(decoder, struct mpeg_decoder, decoder);
    mpeg_stream_cleanup(&self->stream);
    free(self);
}

static const struct audio_decoder_ops ops = {
    .read = read_frames, .survey = survey, .free = free_decoder};

static struct mpeg_decoder *new_decoder(struct audio_decoder **decoder)
{
    struct mpeg_decoder *self = calloc(1, sizeof(*self));
    if (self) {
        self->decoder.ops = &ops;
        *decoder = &self->decoder;
    }
    return self;
}

static int start_decoding(struct mpeg_decoder *self, const uint8_t *data, size_t size, long flags,
                          struct error *error)
{
    self->flags = flags | MPG123_GAPLESS;
    if (open_stream(&self->stream, data, size, self->flags, error) < 0 ||
        read_format(self, &self->decoder.rate, error) < 0)
        return error->code;
    self->decoder.frames_in_doubt = (uint64_t)mpg123_spf(self->stream.handle);
    return 0;
}

/* Takes the length from libmpg123, which subtracts the encoder's padding by the Xing header. */
static int take_length(struct mpeg_decoder *self, struct error *error)
{
    off_t frames = mpg123_length(self->stream.handle);
    if (frames < 0)
        return fail_damaged(self->stream.handle, error);
    self->decoder.frames = (uint64_t)frames;
    return 0;
}

static int open_by_scan(struct mpeg_decoder *self, const struct container *container,
                        struct error *error)
{
    const uint8_t *data = container->file.data;
    size_t size = trim_tags(data, container->file.size);
    struct packets packets = {0};
    if (scan(data, size, &packets, error) < 0)
        return error->code;
    struct xing xing = read_xing(data + packets.start, size - packets.start);
    if (check_whole(container, size, packets, xing, error) < 0 ||
        start_decoding(self, data + packets.start, packets.end - packets.start, 0, error) < 0)
        return error->code;
    self->decoder.frames = packets.frames;
    if (!xing.exists)
        return 0;
    self->was_rewound = true;
    if (mpg123_scan(self->stream.handle) != MPG123_OK)
        return fail_damaged(self->stream.handle, error);
    return take_length(self, error);
}

int mpeg_decoder_open(const struct container *container, struct audio_decoder **decoder,
                      struct error *error)
{
    struct mpeg_decoder *self = new_decoder(decoder);
    if (!self)
        return fail_no_memory(error);
    const struct memory_file *file = &container->file;
    struct xing xing = read_xing(file->data, file->size);
    if (!xing_fits(xing, file->data, file->size))
        return open_by_scan(self, container, error);
    return start_decoding(self, file->data, xing.bytes, MPG123_NO_FRANKENSTEIN, error)
               ?: take_length(self, error);
}

/*
 * Decodes the current packet as silence, since its data may begin before the part. The pointer to
 * the reservoir stays, so that libmpg123 carries the reservoir on to the next packet.
 */
static bool pass_silently(mpg123_handle *handle, const uint8_t *header)
{
    uint8_t *side_info, *frames;
    size_t size;
    if (mpg123_framedata(handle, NULL, &side_info, &size) != MPG123_OK ||
        size < side_info_size(header))
        return false;
    side_info[1] &= is_mpeg_1(header) ? 0x80 : 0; /* the pointer has 9 or 8 bits */
    memset(side_info + 2, 0, side_info_size(header) - 2);
    return mpg123_framebyframe_decode(handle, NULL, &frames, &size) == MPG123_OK &&
           mpg123_framebyframe_next(handle) == MPG123_OK;
}

int mpeg_open_part(const struct audio_part *part, struct audio_decoder **decoder, int64_t *position,
                   struct error *error)
{
    struct mpeg_decoder *self = new_decoder(decoder);
    if (!self)
        return fail_no_memory(error);
    if (start_decoding(self, part->bytes, part->size, MPG123_IGNORE_INFOFRAME, error) < 0)
        return error->code;
    /* libmpg123 would silently skip a first packet that it took for stray bytes. */
    mpg123_handle *handle = self->stream.handle;
    if (mpg123_framepos(handle) != 0)
        return fail_stale_table(error);
    int64_t first_whole = *position + part->range.from->warm_up - FILTER_FRAMES;
    for (; *position < first_whole; *position += mpg123_spf(handle)) {
        if (!pass_silently(handle, part->bytes + mpg123_framepos(handle)))
            return fail_stale_table(error);
    }
    return 0;
}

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

/* The Xing or Info header in the first packet. Parsed here, as libmpg123 hides its byte count. */
struct xing {
    bool exists;
    uint32_t packets, bytes; /* 0 if not stated. Only `bytes` counts the header's own packet. */
};

static struct xing read_xing(const uint8_t *data, size_t size)
{
    if (size < 52 || !mpeg_has_sync(data, size))
        return (struct xing){0};
    bool is_mpeg_1 = data[1] & 0x08, is_mono = data[3] >> 6 == 3;
    const uint8_t *tag = data + (is_mpeg_1 ? (is_mono ? 21 : 36) : (is_mono ? 13 : 21));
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

static void free_decoder(struct audio_decoder *decoder)
{
    struct mpeg_decoder *self = CONTAINER_OF(decoder, struct mpeg_decoder, decoder);
    mpeg_stream_cleanup(&self->stream);
    free(self);
}

static const struct audio_decoder_ops ops = {.read = read_frames, .free = free_decoder};

static int start_decoding(struct mpeg_decoder *self, const uint8_t *data, size_t size, long flags,
                          struct error *error)
{
    if (open_stream(&self->stream, data, size, flags | MPG123_GAPLESS, error) < 0 ||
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
    if (mpg123_scan(self->stream.handle) != MPG123_OK)
        return fail_damaged(self->stream.handle, error);
    return take_length(self, error);
}

int mpeg_decoder_open(const struct container *container, struct audio_decoder **decoder,
                      struct error *error)
{
    struct mpeg_decoder *self = calloc(1, sizeof(*self));
    if (!self)
        return fail_no_memory(error);
    self->decoder.ops = &ops;
    *decoder = &self->decoder;
    const struct memory_file *file = &container->file;
    struct xing xing = read_xing(file->data, file->size);
    if (!xing_fits(xing, file->data, file->size))
        return open_by_scan(self, container, error);
    return start_decoding(self, file->data, xing.bytes, MPG123_NO_FRANKENSTEIN, error)
               ?: take_length(self, error);
}

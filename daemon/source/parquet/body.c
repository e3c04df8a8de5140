#include "source/parquet/body.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/cleanup.h"

#define STEP (128 * KIB)

/* Snappy's compressors start afresh after this many bytes, though the format does not say so. */
#define SNAPPY_BLOCK (64 * KIB)
#define MAX_RATIO 256 /* of Snappy and LZ4 */

/* Below these sizes, a value costs less to read from the copy than its place and its blocks do. */
#define MIN_RAW_VALUE KIB
#define MIN_SNAPPY_VALUE (16 * KIB)

static const char *const codec_names[] = {"uncompressed", "Snappy", "gzip", "LZO",
                                          "Brotli",       "LZ4",    "zstd", "LZ4"};

static int fail_damaged(const struct body *body, struct error *error)
{
    return fail(error, EBADMSG, "a page's %s data is damaged", codec_names[body->codec]);
}

static struct cursor unused_part(const struct window *window)
{
    struct cursor bytes = cursor_over(window->buffer.bytes, window->buffer.size);
    cursor_take(&bytes, window->used);
    return bytes;
}

/* Drops what has been taken, and adds `size` bytes to fill. NULL on failure. */
static uint8_t *window_extend(struct window *window, size_t size)
{
    struct buffer *buffer = &window->buffer;
    if (window->used) {
        buffer->size -= window->used;
        memmove(buffer->bytes, buffer->bytes + window->used, buffer->size);
        window->used = 0;
    }
    return buffer_extend(buffer, size);
}

/* Reads until the input has `size` bytes, or the page ends. */
static int want_input(struct body *body, uint64_t size, struct cursor *input, struct error *error)
{
    size_t have = body->input.buffer.size - body->input.used;
    if (have < size && body->next < body->end) {
        size_t length = MIN(MAX(size - have, STEP), body->end - body->next);
        uint8_t *room = window_extend(&body->input, length);
        if (!room)
            return fail_buffer(error);
        if (file_read(body->reader, room, length, body->next, error) < 0)
            return error->code;
        body->next += length;
        if (body->has_checksum)
            body->checksum = libdeflate_crc32(body->checksum, room, length);
    }
    *input = unused_part(&body->input);
    return 0;
}

/* In the file, of the first byte that has not been taken. */
static uint64_t input_offset(const struct body *body)
{
    return body->next - (body->input.buffer.size - body->input.used);
}

/* For one step of a streaming decoder, which lowers the two counts and returns 0 or an errno. */
struct flow {
    const uint8_t *in;
    uint8_t *out;
    size_t in_left, out_left;
};

static int step_raw(struct flow *flow)
{
    size_t size = MIN(flow->in_left, flow->out_left);
    if (size)
        memcpy(flow->out, flow->in, size);
    flow->in_left -= size;
    flow->out_left -= size;
    return 0;
}

static int step_gzip(struct body *body, struct flow *flow)
{
    z_stream *stream = body->decoder;
    if (!stream && (!(stream = body->decoder = calloc(1, sizeof(*stream))) ||
                    inflateInit2(stream, 32 + MAX_WBITS) != Z_OK))
        return -ENOMEM;
    stream->next_in = flow->in;
    stream->avail_in = (unsigned)flow->in_left;
    stream->next_out = flow->out;
    stream->avail_out = (unsigned)flow->out_left;
    int result = inflate(stream, Z_NO_FLUSH);
    flow->in_left = stream->avail_in;
    flow->out_left = stream->avail_out;
    if (result == Z_STREAM_END) /* another member may follow */
        result = inflateReset(stream);
    return result == Z_OK ? 0 : result == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

static int step_brotli(struct body *body, struct flow *flow)
{
    if (!body->decoder && !(body->decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL)))
        return -ENOMEM;
    errno = 0;
    if (BrotliDecoderDecompressStream(body->decoder, &flow->in_left, &flow->in, &flow->out_left,
                                      &flow->out, NULL) != BROTLI_DECODER_RESULT_ERROR)
        return 0;
    return errno == ENOMEM ? -ENOMEM : -EBADMSG;
}

static int step_zstd(struct body *body, struct flow *flow)
{
    if (!body->decoder && !(body->decoder = ZSTD_createDStream()))
        return -ENOMEM;
    ZSTD_inBuffer in = {flow->in, flow->in_left, 0};
    ZSTD_outBuffer out = {flow->out, flow->out_left, 0};
    size_t result = ZSTD_decompressStream(body->decoder, &out, &in);
    flow->in_left -= in.pos;
    flow->out_left -= out.pos;
    if (!ZSTD_isError(result))
        return 0;
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
}

static void end_decoder(struct body *body)
{
    void *decoder = TAKE(body->decoder);
    if (decoder && body->codec == PAGE_GZIP) {
        inflateEnd(decoder);
        free(decoder);
    } else if (decoder && body->codec == PAGE_BROTLI) {
        BrotliDecoderDestroyInstance(decoder);
    } else if (decoder) {
        ZSTD_freeDStream(decoder);
    }
}

static int unpack_stream(struct body *body, struct error *error)
{
    struct cursor input = {0};
    if (want_input(body, 1, &input, error) < 0)
        return error->code;
    size_t room = MIN(STEP, body->size - body->produced);
    struct flow flow = {input.at, window_extend(&body->output, room), cursor_left(&input), room};
    if (!flow.out)
        return fail_buffer(error);
    int result = body->codec == PAGE_RAW      ? step_raw(&flow)
                 : body->codec == PAGE_GZIP   ? step_gzip(body, &flow)
                 : body->codec == PAGE_BROTLI ? step_brotli(body, &flow)
                                              : step_zstd(body, &flow);
    size_t taken = cursor_left(&input) - flow.in_left, made = room - flow.out_left;
    body->input.used += taken;
    body->output.buffer.size -= flow.out_left;
    body->produced += made;
    if (result == -ENOMEM)
        return fail_no_memory(error);
    return result == 0 && taken + made > 0 ? 0 : fail_damaged(body, error);
}

static bool unpack_lz4(struct cursor input, uint8_t *out, size_t size)
{
    return LZ4_decompress_safe((const char *)input.at, (char *)out, (int)cursor_left(&input),
                               (int)size) == (int)size;
}

/* Hadoop puts two big-endian sizes before each block. */
static bool unpack_hadoop_lz4(struct cursor input, uint8_t *out, size_t size)
{
    size_t made = 0;
    while (cursor_left(&input)) {
        size_t length = __builtin_bswap32((uint32_t)cursor_number(&input, 4));
        struct cursor block =
            cursor_take(&input, __builtin_bswap32((uint32_t)cursor_number(&input, 4)));
        if (input.damaged || length > size - made || !unpack_lz4(block, out + made, length))
            return false;
        made += length;
    }
    return made == size;
}

/* For LZ4, and for Snappy blocks that depend on each other. Keeps what has not been taken yet. */
static int unpack_whole(struct body *body, struct error *error)
{
    size_t stored_size = body->end - body->start, taken = body->size - body_left(body);
    if (body->size / MAX_RATIO > stored_size)
        return fail_damaged(body, error);
    AUTO(buffer) struct buffer stored = {0};
    body->output =
        (struct window){{body->output.buffer.bytes, .capacity = body->output.buffer.capacity}, 0};
    uint8_t *out = buffer_extend(&body->output.buffer, body->size);
    if (!out || !buffer_extend(&stored, stored_size))
        return fail_buffer(error);
    if (file_read(body->reader, stored.bytes, stored_size, body->start, error) < 0)
        return error->code;
    body->output.used = taken;
    body->produced = body->size;
    body->block_positions.size = body->block_offsets.size = 0;
    struct cursor input = cursor_over(stored.bytes, stored_size);
    if (body->codec == PAGE_SNAPPY) {
        cursor_varint(&input);
        int result = snappy_unpack_blocks(input, out, body->size);
        return result == -ENOMEM ? fail_no_memory(error)
               : result < 0      ? fail_damaged(body, error)
                                 : 0;
    }
    /* Old versions of pyarrow wrote bare blocks under Hadoop's number. */
    bool is_sound = (body->codec == PAGE_HADOOP_LZ4 && unpack_hadoop_lz4(input, out, body->size)) ||
                    unpack_lz4(input, out, body->size);
    return is_sound ? 0 : fail_damaged(body, error);
}

/* Moves past one Snappy element, and returns how many bytes it stands for. */
static uint64_t skip_element(struct cursor *input)
{
    enum {
        LITERAL = 0,
        NEAR_COPY = 1,
        COPY = 2,
        FAR_COPY = 3,
        LONG_LITERAL = 60,
    };
    uint64_t tag = cursor_number(input, 1), length = tag >> 2, kind = tag & 3;
    if (kind == LITERAL) {
        length = length < LONG_LITERAL ? length : cursor_number(input, length - LONG_LITERAL + 1);
        cursor_take(input, length + 1);
        return length + 1;
    }
    cursor_take(input, kind == FAR_COPY ? 4 : kind);
    return kind == NEAR_COPY ? (length & 7) + 4 : length + 1;
}

static int note_block_boundary(struct body *body, struct error *error)
{
    buffer_add(&body->block_positions, &body->produced, sizeof(uint64_t));
    buffer_add(&body->block_offsets, &(uint64_t){input_offset(body)}, sizeof(uint64_t));
    return body->block_positions.failed || body->block_offsets.failed ? fail_no_memory(error) : 0;
}

static int unpack_snappy(struct body *body, struct error *error)
{
    struct cursor input = {0};
    if (want_input(body, SNAPPY_BLOCK + SNAPPY_BLOCK / 4, &input, error) < 0)
        return error->code;
    if (body->produced == 0) {
        const uint8_t *start = input.at;
        if (cursor_varint(&input) != body->size)
            return fail_damaged(body, error);
        body->input.used += (size_t)(input.at - start);
        if (note_block_boundary(body, error) < 0)
            return error->code;
    }
    struct cursor block = input;
    uint64_t size = 0, wanted = MIN(SNAPPY_BLOCK, body->size - body->produced);
    while (size < wanted && !input.damaged)
        size += skip_element(&input);
    if (input.damaged || size != wanted)
        return unpack_whole(body, error);
    block.end = input.at;
    uint8_t *out = window_extend(&body->output, size);
    if (!out)
        return fail_buffer(error);
    body->input.used += cursor_left(&block);
    body->produced += size;
    return snappy_unpack_blocks(block, out, size) < 0 ? unpack_whole(body, error)
                                                      : note_block_boundary(body, error);
}

void body_open(struct body *body, uint64_t offset, uint64_t stored_size, bool has_checksum)
{
    end_decoder(body);
    body->input.buffer.size = body->input.used = body->output.buffer.size = body->output.used = 0;
    body->block_positions.size = body->block_offsets.size = 0;
    body->next = offset;
    body->end = offset + stored_size;
    body->checksum = 0;
    body->has_checksum = has_checksum;
}

int body_take_stored(struct body *body, size_t size, struct cursor *bytes, struct error *error)
{
    struct cursor input = {0};
    if (want_input(body, size, &input, error) < 0)
        return error->code;
    *bytes = cursor_take(&input, size);
    body->input.used += cursor_left(bytes);
    return input.damaged ? fail(error, EBADMSG, "a page is shorter than its levels") : 0;
}

int body_start(struct body *body, uint64_t codec, uint64_t size, struct error *error)
{
    if (codec == PAGE_LZO)
        return fail(error, EINVAL, "it is compressed with LZO: write it again with Snappy or zstd");
    if (codec > PAGE_LZ4)
        return fail(error, EINVAL, "it is compressed with the unknown codec %" PRIu64, codec);
    body->codec = (enum page_codec)codec;
    body->start = input_offset(body);
    body->size = size;
    body->produced = 0;
    return 0;
}

int body_fill(struct body *body, size_t size, struct error *error)
{
    if (size > body_left(body))
        return fail(error, EBADMSG, "a page ends before its values do");
    if (!buffer_extend(&body->output.buffer, 0)) /* so that even no bytes have an address */
        return fail_no_memory(error);
    int result = 0;
    while (result == 0 && body->output.buffer.size - body->output.used < size) {
        if (body->codec == PAGE_SNAPPY)
            result = unpack_snappy(body, error);
        else if (body->codec == PAGE_LZ4 || body->codec == PAGE_HADOOP_LZ4)
            result = unpack_whole(body, error);
        else
            result = unpack_stream(body, error);
    }
    return result;
}

bool body_locate(const struct body *body, size_t size, struct place *place)
{
    uint64_t end = body->size - body_left(body), start = end - size;
    if (body->codec == PAGE_RAW) {
        *place = (struct place){body->start + start, PLACE_RAW, .size = (uint32_t)size};
        return size >= MIN_RAW_VALUE;
    }
    size_t count = body->block_positions.size / sizeof(uint64_t);
    if (count == 0 || size < MIN_SNAPPY_VALUE)
        return false;
    const uint64_t *positions = (const void *)body->block_positions.bytes;
    const uint64_t *offsets = (const void *)body->block_offsets.bytes;
    size_t first = last_at_most(positions, count, start),
           after = last_at_most(positions, count, end - 1) + 1;
    *place = (struct place){offsets[first],
                            PLACE_SNAPPY,
                            (uint32_t)size,
                            .stored_size = (uint32_t)(offsets[after] - offsets[first]),
                            .before = (uint32_t)(start - positions[first]),
                            .after = (uint32_t)(positions[after] - end)};
    return true;
}

int body_verify(struct body *body, uint32_t checksum, struct error *error)
{
    while (body->has_checksum && body->next < body->end) {
        struct cursor input = {0};
        body->input.used = body->input.buffer.size;
        if (want_input(body, 1, &input, error) < 0)
            return error->code;
    }
    if (body->has_checksum && body->checksum != checksum)
        return fail(error, EBADMSG, "a page does not match its checksum");
    return 0;
}

void body_cleanup(struct body *body)
{
    end_decoder(body);
    buffer_cleanup(&body->input.buffer);
    buffer_cleanup(&body->output.buffer);
    buffer_cleanup(&body->block_positions);
    buffer_cleanup(&body->block_offsets);
}

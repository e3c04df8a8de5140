#include "cache/disk/decompress.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <inttypes.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/cleanup.h"
#include "common/util.h"

#define INPUT_SIZE (256 * KIB)
#define OUTPUT_SIZE MIB
#define XZ_MEMORY_LIMIT GIB

struct flow {
    const struct decompressor *codec;
    bool in_stream;
    uint8_t *in, *out;
    size_t in_left, out_left;
    union {
        z_stream gzip;
        ZSTD_DStream *zstd;
        bz_stream bzip2;
        lzma_stream xz;
        LZ4F_dctx *lz4;
    };
};

enum step {
    STEP_MORE,
    STEP_END,
    STEP_DAMAGED,
    STEP_NO_MEMORY
};

struct decompressor {
    const char *name, *magic;
    size_t magic_size;
    bool (*begin)(struct flow *flow);
    enum step (*step)(struct flow *flow); /* lowers in_left and out_left */
    void (*end)(struct flow *flow);
};

/* zlib, bzip2 and liblzma have streams whose members are named alike, but differ in type. */
#define RUN_STREAM(flow, stream, call)                    \
    ({                                                    \
        (stream)->next_in = (void *)(flow)->in;           \
        (stream)->avail_in = (unsigned)(flow)->in_left;   \
        (stream)->next_out = (void *)(flow)->out;         \
        (stream)->avail_out = (unsigned)(flow)->out_left; \
        int returned = (call);                            \
        (flow)->in_left = (stream)->avail_in;             \
        (flow)->out_left = (stream)->avail_out;           \
        returned;                                         \
    })

static enum step step_for(bool lacks_memory, bool has_ended, bool is_sound)
{
    return lacks_memory ? STEP_NO_MEMORY
           : has_ended  ? STEP_END
           : is_sound   ? STEP_MORE
                        : STEP_DAMAGED;
}

static bool gzip_begin(struct flow *flow)
{
    flow->gzip = (z_stream){0};
    return inflateInit2(&flow->gzip, 16 + MAX_WBITS) == Z_OK;
}

static enum step gzip_step(struct flow *flow)
{
    int result = RUN_STREAM(flow, &flow->gzip, inflate(&flow->gzip, Z_NO_FLUSH));
    return step_for(result == Z_MEM_ERROR, result == Z_STREAM_END,
                    result == Z_OK || result == Z_BUF_ERROR);
}

static void gzip_end(struct flow *flow)
{
    inflateEnd(&flow->gzip);
}

static bool zstd_begin(struct flow *flow)
{
    flow->zstd = ZSTD_createDStream();
    /* Accept the largest window that `zstd --long` writes. */
    return flow->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(flow->zstd, ZSTD_d_windowLogMax, 31));
}

static enum step zstd_step(struct flow *flow)
{
    ZSTD_inBuffer in = {flow->in, flow->in_left, 0};
    ZSTD_outBuffer out = {flow->out, flow->out_left, 0};
    size_t result = ZSTD_decompressStream(flow->zstd, &out, &in);
    flow->in_left -= in.pos;
    flow->out_left -= out.pos;
    return step_for(ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation, result == 0,
                    !ZSTD_isError(result));
}

static void zstd_end(struct flow *flow)
{
    ZSTD_freeDStream(flow->zstd);
}

static bool bzip2_begin(struct flow *flow)
{
    flow->bzip2 = (bz_stream){0};
    return BZ2_bzDecompressInit(&flow->bzip2, 0, 0) == BZ_OK;
}

static enum step bzip2_step(struct flow *flow)
{
    int result = RUN_STREAM(flow, &flow->bzip2, BZ2_bzDecompress(&flow->bzip2));
    return step_for(result == BZ_MEM_ERROR, result == BZ_STREAM_END, result == BZ_OK);
}

static void bzip2_end(struct flow *flow)
{
    BZ2_bzDecompressEnd(&flow->bzip2);
}

static bool xz_begin(struct flow *flow)
{
    flow->xz = (lzma_stream)LZMA_STREAM_INIT;
    return lzma_stream_decoder(&flow->xz, XZ_MEMORY_LIMIT, 0) == LZMA_OK;
}

static enum step xz_step(struct flow *flow)
{
    int result = RUN_STREAM(flow, &flow->xz, lzma_code(&flow->xz, LZMA_RUN));
    return step_for(result == LZMA_MEM_ERROR, result == LZMA_STREAM_END,
                    result == LZMA_OK || result == LZMA_BUF_ERROR);
}

static void xz_end(struct flow *flow)
{
    lzma_end(&flow->xz);
}

static bool lz4_begin(struct flow *flow)
{
    return !LZ4F_isError(LZ4F_createDecompressionContext(&flow->lz4, LZ4F_VERSION));
}

static enum step lz4_step(struct flow *flow)
{
    size_t made = flow->out_left, taken = flow->in_left;
    errno = 0; /* LZ4's codes are not part of its stable interface */
    size_t wanted = LZ4F_decompress(flow->lz4, flow->out, &made, flow->in, &taken, NULL);
    flow->in_left -= taken;
    flow->out_left -= made;
    return step_for(LZ4F_isError(wanted) && errno == ENOMEM, wanted == 0, !LZ4F_isError(wanted));
}

static void lz4_end(struct flow *flow)
{
    LZ4F_freeDecompressionContext(flow->lz4);
}

const struct decompressor lz4_frame_decompressor = {"LZ4", .begin = lz4_begin, lz4_step, lz4_end};
const struct decompressor zstd_decompressor = {"zstd", .begin = zstd_begin, zstd_step, zstd_end};

/* Those that a file's first bytes tell. */
static const struct decompressor codecs[] = {
    {"gzip", "\x1f\x8b\x08", 3, gzip_begin, gzip_step, gzip_end},
    {"zstd", "\x28\xb5\x2f\xfd", 4, zstd_begin, zstd_step, zstd_end},
    /* pzstd starts with a skippable frame. */
    {"zstd", "\x50\x2a\x4d\x18", 4, zstd_begin, zstd_step, zstd_end},
    {"bzip2", "BZh", 3, bzip2_begin, bzip2_step, bzip2_end},
    {"xz", "\3757zXZ", 6, xz_begin, xz_step, xz_end},
};

const struct decompressor *decompressor_for(const uint8_t *head)
{
    for (size_t i = 0; i < ARRAY_SIZE(codecs); i++) {
        if (memcmp(head, codecs[i].magic, codecs[i].magic_size) == 0)
            return &codecs[i];
    }
    return NULL;
}

static void flow_cleanup(struct flow *flow)
{
    if (flow->in_stream)
        flow->codec->end(flow);
    flow->in_stream = false;
}

/* Fills some of flow->out from some of flow->in. */
static int advance(struct flow *flow, struct error *error)
{
    /* Skip zero padding between streams. No stream starts with a zero. */
    for (; !flow->in_stream && flow->in_left > 0 && *flow->in == 0; flow->in_left--)
        flow->in++;
    if (!flow->in_stream && flow->in_left == 0)
        return 0;
    if (!flow->in_stream && !(flow->in_stream = flow->codec->begin(flow)))
        return fail_no_memory(error);
    size_t in_before = flow->in_left, out_before = flow->out_left;
    enum step step = flow->codec->step(flow);
    flow->in += in_before - flow->in_left;
    if (step == STEP_NO_MEMORY)
        return fail_no_memory(error);
    if (step == STEP_DAMAGED)
        return fail(error, EBADMSG, "its %s data is damaged", flow->codec->name);
    if (step == STEP_END)
        flow_cleanup(flow);
    else if (flow->in_left == in_before && flow->out_left == out_before)
        return fail(error, EBADMSG, "its %s data is cut short", flow->codec->name);
    return 0;
}

int decompress_range(const struct decompressor *codec, struct file_reader *reader, uint64_t offset,
                     uint64_t size, decompress_sink sink, void *context, struct error *error)
{
    AUTO_FREE uint8_t *input = malloc(INPUT_SIZE);
    AUTO_FREE uint8_t *output = malloc(OUTPUT_SIZE);
    if (!input || !output)
        return fail_no_memory(error);
    AUTO(flow) struct flow flow = {.codec = codec, .in = input, .out_left = OUTPUT_SIZE};
    for (uint64_t end = offset + size; offset < end || flow.in_left > 0 || flow.in_stream;) {
        if (flow.in_left == 0 && offset < end) {
            flow.in = input;
            flow.in_left = MIN(INPUT_SIZE, end - offset);
            if (file_read(reader, input, flow.in_left, offset, error) < 0)
                return error->code;
            offset += flow.in_left;
        }
        flow.out = output + (OUTPUT_SIZE - flow.out_left);
        if (advance(&flow, error) < 0 ||
            (flow.out_left == 0 && sink(context, output, OUTPUT_SIZE, error) < 0))
            return error->code;
        flow.out_left = flow.out_left ?: OUTPUT_SIZE;
    }
    return sink(context, output, OUTPUT_SIZE - flow.out_left, error);
}

int decompress_file(const struct decompressor *codec, const struct source_file *file,
                    decompress_sink sink, void *context, struct error *error)
{
    AUTO(file_reader) struct file_reader reader = file_reader_for(file);
    reader.request.is_read_once = true;
    return decompress_range(codec, &reader, 0, file->size, sink, context, error);
}

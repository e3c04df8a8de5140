#include "source/arrow/buffers.h"

#include <inttypes.h>
#include <lz4frame.h>
#include <zstd.h>

#include "cache/memory/memory_caches.h"
#include "common/util.h"

#define MAX_UNPACKED (2 * GIB)
#define MAX_RATIO 32768 /* zstd's best: a block of 128 KiB in four bytes */
#define STORED_AS_IS UINT64_MAX

struct buffer_cache {
    struct memory_caches *caches;
    const struct source_file *files;
    const char *label;
    uint64_t key;
    bool is_shuffled;
    _Atomic(struct block_cache *) blocks; /* NULL until a compressed buffer is met */
};

struct buffer_cache *buffer_cache_for(const struct source_request *request)
{
    uint64_t key = 0;
    for (size_t i = 0; i < request->file_count; i++) {
        const struct source_file *file = &request->files[i];
        key = hash_text(file->name, hash_number(file->device, hash_number(file->version.key, key)));
    }
    struct buffer_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct buffer_cache){
            request->memory_caches, request->files, request->path, key, request->is_random, NULL};
    return cache;
}

void buffer_cache_free(struct buffer_cache *cache)
{
    if (cache)
        memory_cache_close(cache->caches, cache->blocks);
    free(cache);
}

static int open_blocks(struct buffer_cache *cache, struct error *error)
{
    struct block_cache *blocks, *none = NULL;
    if (memory_cache_open_blocks(cache->caches, cache->key, cache->label, &blocks, error) < 0)
        return error->code;
    if (cache->is_shuffled)
        block_cache_allow_growth(blocks, true);
    if (!atomic_compare_exchange_strong(&cache->blocks, &none, blocks))
        memory_cache_close(cache->caches, blocks);
    return 0;
}

static uint64_t block_id(const struct buffer_reader *reader, struct extent buffer)
{
    const uint64_t place[] = {(uint64_t)(reader->file - reader->cache->files), reader->codec,
                              buffer.offset, buffer.size};
    return XXH3_64bits(place, sizeof(place)) >> 1;
}

static int check_range(uint64_t total, uint64_t offset, uint64_t size, struct error *error)
{
    if (offset <= total && size <= total - offset)
        return 0;
    return fail(error, EBADMSG,
                "its offsets do not add up: %" PRIu64 " bytes at %" PRIu64
                " lie outside a buffer of %" PRIu64,
                size, offset, total);
}

/* Copies, so that a sample in flight does not keep a whole block from being evicted. */
static int copy_part(const struct block *block, uint64_t offset, struct value *part,
                     struct error *error)
{
    if (check_range(block->size, offset, part->size, error) < 0)
        return error->code;
    if (part->size > sizeof(part->inline_) && !(part->owned = malloc(part->size)))
        return fail_no_memory(error);
    part->bytes = memcpy(part->owned ?: part->inline_, block->bytes + offset, part->size);
    return 0;
}

struct packed {
    const uint8_t *bytes;
    size_t size;
};

static int unpack_lz4(const void *argument, uint8_t *bytes, size_t size, struct error *error)
{
    const struct packed *packed = argument;
    LZ4F_dctx *context;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
        return fail_no_memory(error);
    size_t made = size, taken = packed->size;
    errno = 0; /* LZ4's codes are not part of its stable interface */
    size_t wanted = LZ4F_decompress(context, bytes, &made, packed->bytes, &taken, NULL);
    bool lacked_memory = LZ4F_isError(wanted) && errno == ENOMEM;
    LZ4F_freeDecompressionContext(context);
    if (lacked_memory)
        return fail_no_memory(error);
    return wanted == 0 && made == size ? 0 : fail(error, EBADMSG, "its LZ4 data is damaged");
}

static int unpack_zstd(const void *argument, uint8_t *bytes, size_t size, struct error *error)
{
    const struct packed *packed = argument;
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return fail_no_memory(error);
    size_t made = ZSTD_decompressDCtx(context, bytes, size, packed->bytes, packed->size);
    ZSTD_freeDCtx(context);
    return made == size ? 0 : fail(error, EBADMSG, "its zstd data is damaged");
}

static int read_in_place(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                         struct value *part, struct error *error)
{
    if (check_range(buffer.size, offset, part->size, error) < 0)
        return error->code;
    return fetch_bytes(reader->fetch, reader->file, buffer.offset + offset, part->size,
                       &part->bytes, error);
}

/* Runs on a worker, since bytes have been read for the sample. So it may wait for another worker.
 */
static int get_block(const struct buffer_reader *reader, uint64_t id, struct extent from,
                     uint64_t size, struct block **block, struct error *error)
{
    struct buffer_cache *cache = reader->cache;
    if (!cache->blocks && open_blocks(cache, error) < 0)
        return error->code;
    if ((*block = block_find(cache->blocks, id, true)))
        return 0;
    /* The block is claimed only after the read, so that no worker ever waits for storage. */
    struct packed packed = {.size = from.size};
    int result =
        fetch_bytes(reader->fetch, reader->file, from.offset, from.size, &packed.bytes, error);
    struct block_filler filler = {size, reader->codec == CODEC_LZ4 ? unpack_lz4 : unpack_zstd,
                                  &packed};
    return result ?: block_get(cache->blocks, id, &filler, block, error);
}

int buffer_parse_prefix(const uint8_t *prefix, enum codec codec, struct extent buffer,
                        struct stored_buffer *stored, struct error *error)
{
    if (buffer.size < BUFFER_PREFIX_SIZE)
        return fail(error, EBADMSG, "a compressed buffer is cut short");
    struct extent data = {buffer.offset + BUFFER_PREFIX_SIZE, buffer.size - BUFFER_PREFIX_SIZE};
    uint64_t size;
    memcpy(&size, prefix, sizeof(size));
    if (size != STORED_AS_IS && (size > MAX_UNPACKED || size / MAX_RATIO > data.size))
        return fail(error, EBADMSG,
                    "a compressed buffer is damaged or over 2 GiB: it claims %" PRIu64 " bytes",
                    size);
    *stored = size == STORED_AS_IS ? (struct stored_buffer){CODEC_NONE, data, data.size}
                                   : (struct stored_buffer){codec, data, size};
    return 0;
}

static int read_packed(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                       struct value *part, struct error *error)
{
    struct block_cache *blocks = reader->cache->blocks;
    uint64_t id = block_id(reader, buffer);
    AUTO(block) struct block *block = blocks ? block_find(blocks, id, false) : NULL;
    if (block)
        return copy_part(block, offset, part, error);
    const uint8_t *prefix = NULL;
    struct stored_buffer stored = {0};
    int result = buffer.size < BUFFER_PREFIX_SIZE
                     ? 0
                     : fetch_bytes(reader->fetch, reader->file, buffer.offset, BUFFER_PREFIX_SIZE,
                                   &prefix, error);
    result = result ?: buffer_parse_prefix(prefix, reader->codec, buffer, &stored, error);
    if (result < 0)
        return result;
    if (stored.codec == CODEC_NONE)
        return read_in_place(reader, stored.data, offset, part, error);
    return get_block(reader, id, stored.data, stored.size, &block, error)
               ?: copy_part(block, offset, part, error);
}

int buffer_read(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                uint64_t size, struct value *part, struct error *error)
{
    part->size = size;
    part->bytes = part->inline_;
    if (size == 0)
        return 0;
    if (reader->codec == CODEC_NONE)
        return read_in_place(reader, buffer, offset, part, error);
    return read_packed(reader, buffer, offset, part, error);
}

int buffer_read_value(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                      uint64_t size, struct value *value, struct error *error)
{
    if (size == 0 || reader->codec != CODEC_NONE)
        return buffer_read(reader, buffer, offset, size, value, error);
    if (check_range(buffer.size, offset, size, error) < 0)
        return error->code;
    return fetch_value(reader->fetch, reader->file, buffer.offset + offset, size, value, error);
}

bool buffer_place_records(const struct buffer_reader *reader, struct extent buffer, uint64_t size,
                          struct records *records)
{
    if (reader->codec == CODEC_NONE) {
        records->file = reader->file;
        records->offset = buffer.offset;
        return size <= buffer.size;
    }
    struct block_cache *blocks = reader->cache->blocks;
    records->block = blocks ? block_find(blocks, block_id(reader, buffer), false) : NULL;
    return records->block != NULL;
}

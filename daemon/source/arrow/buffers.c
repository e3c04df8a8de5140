#include "source/arrow/buffers.h"

#include <inttypes.h>
#include <lz4frame.h>
#include <pthread.h>
#include <xxhash.h>
#include <zstd.h>

#include "common/util.h"

#define CACHE_SIZE (64 * MIB)
#define BUCKETS 4096
#define MAX_UNPACKED (2 * GIB)
#define MAX_RATIO 32768 /* zstd's best: a block of 128 KiB in four bytes */
#define PREFIX_SIZE 8
#define STORED_AS_IS UINT64_MAX
#define NOT_CACHED 1

struct unpacked {
    TAILQ_ENTRY(unpacked) by_age;
    LIST_ENTRY(unpacked) in_bucket;
    const struct source_file *file;
    struct extent from;
    size_t size;
    uint8_t bytes[];
};
LIST_HEAD(bucket, unpacked);

struct buffer_cache {
    pthread_mutex_t lock;
    TAILQ_HEAD(, unpacked) oldest_first;
    struct bucket buckets[BUCKETS];
    size_t size, largest;
};

struct buffer_cache *buffer_cache_new(void)
{
    struct buffer_cache *cache = calloc(1, sizeof(*cache));
    if (cache) {
        pthread_mutex_init(&cache->lock, NULL);
        TAILQ_INIT(&cache->oldest_first);
    }
    return cache;
}

struct buffer_cache *buffer_cache_for(const struct source_request *request)
{
    return buffer_cache_new();
}

/* Drops the oldest entries until no more than `size` is used. */
static void shrink(struct buffer_cache *cache, size_t size)
{
    for (struct unpacked *entry = TAILQ_FIRST(&cache->oldest_first), *next;
         entry && cache->size > size; entry = next) {
        next = TAILQ_NEXT(entry, by_age);
        TAILQ_REMOVE(&cache->oldest_first, entry, by_age);
        LIST_REMOVE(entry, in_bucket);
        cache->size -= sizeof(*entry) + entry->size;
        free(entry);
    }
}

void buffer_cache_free(struct buffer_cache *cache)
{
    if (!cache)
        return;
    shrink(cache, 0);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static struct bucket *bucket_of(const struct buffer_reader *reader, struct extent from)
{
    return &reader->cache->buckets[XXH64(&from, sizeof(from), (uintptr_t)reader->file) % BUCKETS];
}

static struct unpacked *find(const struct buffer_reader *reader, struct extent from)
{
    struct unpacked *entry = LIST_FIRST(bucket_of(reader, from));
    while (entry && (entry->file != reader->file || memcmp(&entry->from, &from, sizeof(from)) != 0))
        entry = LIST_NEXT(entry, in_bucket);
    return entry;
}

/* Takes `entry`. The largest is allowed for on top, or each of its rows would unpack it anew. */
static void keep(const struct buffer_reader *reader, struct unpacked *entry)
{
    struct buffer_cache *cache = reader->cache;
    size_t cost = sizeof(*entry) + entry->size;
    pthread_mutex_lock(&cache->lock);
    if (!find(reader, entry->from)) {
        cache->largest = MAX(cache->largest, cost);
        shrink(cache, CACHE_SIZE + cache->largest - cost);
        TAILQ_INSERT_TAIL(&cache->oldest_first, entry, by_age);
        LIST_INSERT_HEAD(bucket_of(reader, entry->from), entry, in_bucket);
        cache->size += cost;
        entry = NULL;
    }
    pthread_mutex_unlock(&cache->lock);
    free(entry);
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

/* A copy, since the entry may be dropped while the sample is still at work. */
static int copy_part(const struct unpacked *entry, uint64_t offset, struct value *part,
                     struct error *error)
{
    if (check_range(entry->size, offset, part->size, error) < 0)
        return error->code;
    if (part->size > sizeof(part->inline_) && !(part->owned = malloc(part->size)))
        return fail_no_memory(error);
    part->bytes = memcpy(part->owned ?: part->inline_, entry->bytes + offset, part->size);
    return 0;
}

static int read_cached(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                       struct value *part, struct error *error)
{
    struct buffer_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    struct unpacked *entry = find(reader, buffer);
    int result = NOT_CACHED;
    if (entry) {
        TAILQ_REMOVE(&cache->oldest_first, entry, by_age);
        TAILQ_INSERT_TAIL(&cache->oldest_first, entry, by_age);
        result = copy_part(entry, offset, part, error);
    }
    pthread_mutex_unlock(&cache->lock);
    return result;
}

static int unpack_lz4(const uint8_t *packed, size_t size, struct unpacked *entry,
                      struct error *error)
{
    LZ4F_dctx *context;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
        return fail_no_memory(error);
    size_t made = entry->size;
    errno = 0; /* LZ4's codes are not part of its stable interface */
    size_t wanted = LZ4F_decompress(context, entry->bytes, &made, packed, &size, NULL);
    bool lacked_memory = LZ4F_isError(wanted) && errno == ENOMEM;
    LZ4F_freeDecompressionContext(context);
    if (lacked_memory)
        return fail_no_memory(error);
    return wanted == 0 && made == entry->size ? 0 : fail(error, EBADMSG, "its LZ4 data is damaged");
}

static int unpack_zstd(const uint8_t *packed, size_t size, struct unpacked *entry,
                       struct error *error)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return fail_no_memory(error);
    size_t made = ZSTD_decompressDCtx(context, entry->bytes, entry->size, packed, size);
    ZSTD_freeDCtx(context);
    return made == entry->size ? 0 : fail(error, EBADMSG, "its zstd data is damaged");
}

static int read_in_place(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                         struct value *part, struct error *error)
{
    if (check_range(buffer.size, offset, part->size, error) < 0)
        return error->code;
    return fetch_bytes(reader->fetch, reader->file, buffer.offset + offset, part->size,
                       &part->bytes, error);
}

static int read_packed(const struct buffer_reader *reader, struct extent buffer, uint64_t offset,
                       struct value *part, struct error *error)
{
    const uint8_t *bytes;
    uint64_t size;
    int result =
        fetch_bytes(reader->fetch, reader->file, buffer.offset, PREFIX_SIZE, &bytes, error);
    if (result < 0)
        return result;
    memcpy(&size, bytes, sizeof(size));
    struct extent rest = {buffer.offset + PREFIX_SIZE, buffer.size - PREFIX_SIZE};
    if (size == STORED_AS_IS)
        return read_in_place(reader, rest, offset, part, error);
    if (size > MAX_UNPACKED || size / MAX_RATIO > rest.size)
        return fail(error, EBADMSG,
                    "a compressed buffer is damaged or over 2 GiB: it claims %" PRIu64 " bytes",
                    size);
    result = fetch_bytes(reader->fetch, reader->file, rest.offset, rest.size, &bytes, error);
    if (result < 0)
        return result;
    AUTO_FREE struct unpacked *entry = malloc(sizeof(*entry) + size);
    if (!entry)
        return fail_no_memory(error);
    *entry = (struct unpacked){.file = reader->file, .from = buffer, .size = size};
    if ((reader->codec == CODEC_LZ4 ? unpack_lz4 : unpack_zstd)(bytes, rest.size, entry, error) < 0)
        return error->code;
    result = copy_part(entry, offset, part, error);
    keep(reader, TAKE(entry));
    return result;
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
    if (buffer.size < PREFIX_SIZE)
        return fail(error, EBADMSG, "a compressed buffer is cut short");
    int result = read_cached(reader, buffer, offset, part, error);
    return result == NOT_CACHED ? read_packed(reader, buffer, offset, part, error) : result;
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

/*
 * An index's file, in this machine's byte order: the header, the table of parts, and then each
 * part in the order in which it was finished. A part is a uint32 for the end of each record, the
 * records, and its meta as JSON.
 */
#include "cache/disk/index.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "common/io.h"
#include "common/text.h"
#include "common/util.h"

#define INDEX_MAGIC UINT64_C(0x3130786469646566) /* "fedidx01" */

/* The most that a draft grows beyond its need. */
#define LARGEST_STEP (64 * KIB)

struct index_header {
    uint64_t magic;
    uint64_t version; /* of the recipe and the files */
    uint64_t parts;
    uint64_t table_checksum;
};

struct index_table_entry {
    uint64_t offset, count, records_size, meta_size;
    uint64_t checksum;
};

int index_put(struct index_part *part, const void *bytes, size_t size, struct error *error)
{
    if (part->size + size > UINT32_MAX)
        return fail(error, EINVAL, "one shard's index would be over 4 GiB: split the shard");
    if (array_reserve(&part->records, &part->capacity, part->size + size + 1, 1) < 0)
        return fail_no_memory(error);
    memcpy(part->records + part->size, bytes, size);
    part->size += size;
    return 0;
}

int index_put_number(struct index_part *part, uint64_t number, struct error *error)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    return index_put(part, bytes, size, error);
}

uint64_t index_take_number(const uint8_t **cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*cursor)++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

int index_put_file(struct index_part *part, struct listed_file file, struct error *error)
{
    return index_put_number(part, file.size, error) ?: index_put_number(part, file.traits, error);
}

struct listed_file index_take_file(const uint8_t **cursor)
{
    uint64_t size = index_take_number(cursor);
    return (struct listed_file){size, index_take_number(cursor)};
}

int index_end_record(struct index_part *part, struct error *error)
{
    if (array_reserve(&part->ends, &part->ends_capacity, part->count + 1, sizeof(*part->ends)) < 0)
        return fail_no_memory(error);
    part->ends[part->count++] = (uint32_t)part->size;
    return 0;
}

static void index_part_cleanup(struct index_part *part)
{
    json_decref(part->meta);
    free(part->records);
    free(part->ends);
}

struct index_build {
    const struct cache_request *request;
    const struct cache_claim *claim;
    int fd;
    const struct index_recipe *recipe;
    struct index_table_entry *table;
    _Atomic uint64_t end, reserved;
};

int index_advance(struct index_part *part, uint64_t count, uint64_t offset, struct error *error)
{
    const struct index_build *build = part->build;
    byte_progress_reach(build->request->bytes, &part->bytes_reached, offset);
    int result = cache_advance(build->request, count, error);
    if (build->claim)
        cache_share_progress(build->claim);
    return result;
}

/* In steps, since each takes a lock that all processes share, and a part may be 100 bytes. */
static int grow(struct index_build *build, uint64_t size, struct error *error)
{
    if (!build->claim)
        return 0;
    if (size <= build->reserved) {
        cache_share_progress(build->claim);
        return 0;
    }
    uint64_t stepped = size + MIN(size / 16, LARGEST_STEP);
    if (cache_grow_draft(build->claim, stepped, error) < 0)
        return cache_grow_draft(build->claim, size, error);
    build->reserved = stepped; /* a store lost in a race only costs another step */
    return 0;
}

/* Where the last part ends. */
static uint64_t end_of_parts(const struct index_table_entry *table, size_t parts)
{
    uint64_t end = sizeof(struct index_header) + parts * sizeof(*table);
    for (const struct index_table_entry *entry = table; entry < table + parts; entry++)
        end = MAX(end, entry->offset + entry->count * sizeof(uint32_t) + entry->records_size +
                           entry->meta_size);
    return end;
}

static int write_at(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error)
{
    if (pwrite_all(fd, bytes, size, offset) < 0)
        return fail(error, ENOSPC, "cannot write the index: %m");
    return 0;
}

static int build_part(void *context, size_t number, struct error *error)
{
    struct index_build *build = context;
    AUTO(index_part) struct index_part part = {.meta = json_object(), .build = build};
    if (!part.meta)
        return fail_no_memory(error);
    if (cache_advance(build->request, 1, error) < 0 ||
        build->recipe->build(build->recipe->context, number, &part, error) < 0)
        return error->code;
    AUTO_FREE char *meta = json_dumps(part.meta, JSON_COMPACT);
    if (!meta)
        return fail_no_memory(error);

    const struct iovec pieces[] = {{part.ends, part.count * sizeof(*part.ends)},
                                   {part.records, part.size},
                                   {meta, strlen(meta)}};
    uint64_t size = pieces[0].iov_len + pieces[1].iov_len + pieces[2].iov_len;
    uint64_t offset = atomic_fetch_add(&build->end, align_up(size, sizeof(uint64_t)));
    if (grow(build, offset + size, error) < 0)
        return error->code;
    struct index_table_entry *entry = &build->table[number];
    *entry = (struct index_table_entry){offset, part.count, part.size, pieces[2].iov_len, 0};
    for (size_t i = 0; i < ARRAY_SIZE(pieces); offset += pieces[i++].iov_len) {
        entry->checksum =
            XXH3_64bits_withSeed(pieces[i].iov_base, pieces[i].iov_len, entry->checksum);
        if (write_at(build->fd, pieces[i].iov_base, pieces[i].iov_len, offset, error) < 0)
            return error->code;
    }
    return 0;
}

/*
 * Builds every part, and writes the whole file to `fd`, which is the claim's draft unless `claim`
 * is NULL. Fails with -ENOSPC if the file cannot be written.
 */
static int write_index(const struct cache_request *request, const struct cache_claim *claim, int fd,
                       uint64_t version, const struct index_recipe *recipe, struct error *error)
{
    size_t table_size = recipe->parts * sizeof(struct index_table_entry);
    AUTO_FREE struct index_table_entry *table = calloc(1, table_size + 1);
    if (!table)
        return fail_no_memory(error);
    struct index_build build = {request, claim, fd,
                                recipe,  table, .end = sizeof(struct index_header) + table_size};
    byte_progress_set(request->bytes, recipe->bytes ? "indexing" : NULL, 0, recipe->bytes);
    int result = parallel_for(recipe->parts, build_part, &build, error);
    byte_progress_end(request->bytes);
    if (result < 0)
        return result;
    if (ftruncate(fd, (off_t)end_of_parts(table, recipe->parts)) < 0)
        return fail(error, ENOSPC, "cannot write the index: %m");
    struct index_header header = {INDEX_MAGIC, version, recipe->parts,
                                  XXH3_64bits(table, table_size)};
    result = write_at(fd, table, table_size, sizeof(header), error);
    return result < 0 ? result : write_at(fd, &header, sizeof(header), 0, error);
}

struct mapped_part {
    uint64_t first; /* sample */
    const uint32_t *ends;
    const uint8_t *records;
    json_t *meta;
};

struct index {
    struct cache_entry entry; /* zeroes if the index lives in memory */
    uint8_t *base;
    size_t size;
    uint64_t count;
    size_t part_count;
    struct mapped_part parts[];
};

void index_free(struct index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->part_count; i++)
        json_decref(index->parts[i].meta);
    if (index->base)
        munmap(index->base, index->size);
    cache_entry_cleanup(&index->entry);
    free(index);
}
DEFINE_AUTO(index)

static bool add_part(struct index *index, const struct index_table_entry *entry)
{
    const uint64_t sizes[] = {entry->count * sizeof(uint32_t), entry->records_size,
                              entry->meta_size};
    const uint8_t *pieces[ARRAY_SIZE(sizes)];
    uint64_t offset = entry->offset, checksum = 0;
    for (size_t i = 0; i < ARRAY_SIZE(sizes); offset += sizes[i++]) {
        if (offset > index->size || sizes[i] > index->size - offset)
            return false;
        pieces[i] = index->base + offset;
        checksum = XXH3_64bits_withSeed(pieces[i], sizes[i], checksum);
    }
    json_t *meta =
        checksum == entry->checksum ? json_loadb((const char *)pieces[2], sizes[2], 0, NULL) : NULL;
    if (!meta)
        return false;
    index->parts[index->part_count++] =
        (struct mapped_part){index->count, (const uint32_t *)pieces[0], pieces[1], meta};
    index->count += entry->count;
    return true;
}

/* A whole file ends with a part's JSON. */
static bool is_cut(const struct index *index)
{
    return index->base[index->size - 1] != '}';
}

/* NULL unless the file is whole, and is the index that is wanted. */
static struct index *map_index(int fd, uint64_t version, size_t parts,
                               const struct cache_request *request)
{
    size_t table_size = parts * sizeof(struct index_table_entry);
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(struct index_header) + table_size)
        return NULL;
    AUTO(index) struct index *index = calloc(1, sizeof(*index) + parts * sizeof(index->parts[0]));
    void *base =
        index ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (base == MAP_FAILED)
        return NULL;
    index->base = base;
    index->size = (size_t)status.st_size;

    const struct index_header *header = base;
    const struct index_table_entry *table = (const struct index_table_entry *)(header + 1);
    if (header->magic != INDEX_MAGIC || header->version != version || header->parts != parts ||
        header->table_checksum != XXH3_64bits(table, table_size))
        return NULL;
    for (size_t i = 0; i < parts; i++) {
        if (!add_part(index, &table[i]))
            return NULL;
        cache_advance(request, 1, &(struct error){0}); /* a billion documents take a while */
    }
    /* Checking has mapped every page. They stay in the page cache, and come back as needed. */
    madvise(base, index->size, MADV_DONTNEED);
    madvise(base, index->size, MADV_RANDOM);
    return TAKE(index);
}

struct wanted {
    struct cache_request request;
    const struct index_recipe *recipe;
    const char *source;
    uint64_t key, version;
    bool is_only_sought;
};

/* The key is of the paths alone, so an index of changed data takes the old one's place. */
static void identify(struct wanted *wanted, const struct source_file *files, size_t count)
{
    wanted->key = XXH64(wanted->recipe->kind, strlen(wanted->recipe->kind), 0);
    wanted->version = wanted->recipe->version;
    for (size_t i = 0; i < count; i++) {
        const struct source_file *file = &files[i];
        wanted->key = XXH64(file->name, strlen(file->name), wanted->key);
        wanted->version = XXH64(&file->version.key, sizeof(file->version.key), wanted->version);
    }
    wanted->version ^= wanted->key;
}

static struct index *find_index(const struct wanted *wanted, const char *path)
{
    const struct index_recipe *recipe = wanted->recipe;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(index)
    struct index *index =
        fd < 0 ? NULL : map_index(fd, wanted->version, recipe->parts, &wanted->request);
    if (!index || (recipe->is_current && !recipe->is_current(recipe->context, index)))
        return NULL;
    return TAKE(index);
}

static int build_in(const struct wanted *wanted, const struct cache_claim *claim, int fd,
                    struct index **index, struct error *error)
{
    if (write_index(&wanted->request, claim, fd, wanted->version, wanted->recipe, error) < 0)
        return error->code;
    *index = map_index(fd, wanted->version, wanted->recipe->parts, &wanted->request);
    return *index ? 0 : fail(error, ENOMEM, "no memory to map the index that was just built");
}

static int build_cached(const struct wanted *wanted, const struct cache_entry *entry,
                        struct index **index, struct error *error)
{
    AUTO(cache_claim) struct cache_claim claim = CACHE_CLAIM_INIT;
    if (cache_claim(&wanted->request, entry, wanted->source, &claim, error) < 0)
        return error->code;
    byte_progress_end(wanted->request.bytes); /* of another's build, while this one waited */
    if ((*index = find_index(wanted, entry->path)))
        return 0;
    unlink(entry->path); /* an outdated index would count against its replacement */
    return build_in(wanted, &claim, claim.draft.fd, index, error) ?: cache_publish(&claim, error);
}

static int open_cached(const struct wanted *wanted, struct index **opened, struct error *error)
{
    AUTO(cache_entry) struct cache_entry entry = {0};
    if (cache_hold(&wanted->request, CACHE_INDEXES, wanted->key, &entry, error) < 0)
        return error->code;
    AUTO(index) struct index *index = find_index(wanted, entry.path);
    if (!index && wanted->is_only_sought)
        return 0;
    if (!index && build_cached(wanted, &entry, &index, error) < 0)
        return error->code;
    index->entry = entry;
    entry = (struct cache_entry){0};
    *opened = TAKE(index);
    return 0;
}

struct index *index_find(struct cache_request request, const struct source_file *files,
                         size_t file_count, const struct index_recipe *recipe)
{
    struct wanted wanted = {request, recipe, .is_only_sought = true};
    identify(&wanted, files, file_count);
    struct index *index = NULL;
    open_cached(&wanted, &index, &(struct error){0}); /* index_load() would meet any error again */
    return index;
}

int index_load(struct cache_request request, const struct source_file *files, size_t file_count,
               const struct index_recipe *recipe, struct strings *warnings, struct index **opened,
               struct error *error)
{
    struct wanted wanted = {request, recipe, .source = file_count ? files->name : ""};
    identify(&wanted, files, file_count);
    int result = open_cached(&wanted, opened, error);
    if (result != -ENOSPC)
        return result;
    if (request.cache &&
        strings_add(warnings,
                    text_format("the dataset must be indexed anew each time: %s", error->text)) < 0)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = memfd_create("feedd-index", MFD_CLOEXEC);
    if (fd < 0)
        return fail(error, errno, "cannot create an index in memory: %m");
    return build_in(&wanted, NULL, fd, opened, error);
}

void index_discard(const struct index *index)
{
    if (index->entry.path)
        unlink(index->entry.path);
}

uint64_t index_count(const struct index *index)
{
    return index->count;
}

size_t index_part_count(const struct index *index)
{
    return index->part_count;
}

uint64_t index_part_size(const struct index *index, size_t part)
{
    uint64_t end = part + 1 < index->part_count ? index->parts[part + 1].first : index->count;
    return end - index->parts[part].first;
}

const json_t *index_part_meta(const struct index *index, size_t part)
{
    return index->parts[part].meta;
}

struct index_record index_record(const struct index *index, uint64_t id)
{
    /*
     * Pages that someone cuts from the file raise SIGBUS: the engine ends, its clients reopen, and
     * the index is built again. But the rest of the last page reads as zeros, and so as records.
     */
    if (is_cut(index))
        raise(SIGBUS);

    /* The last part that starts at or before the sample, so that empty parts are skipped. */
    size_t low = 0;
    for (size_t high = index->part_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(index->parts[middle].first <= id ? &low : &high) = middle;
    }
    const struct mapped_part *part = &index->parts[low];
    uint64_t row = id - part->first;
    uint32_t start = row ? part->ends[row - 1] : 0;
    return (struct index_record){part->records + start, part->ends[row] - start, low, row};
}

#include "cache/disk/index.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "cache/disk/index_file.h"
#include "common/text.h"
#include "common/util.h"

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
static struct index *map_index(int fd, uint64_t stamp, size_t parts,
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
    if (header->magic != INDEX_MAGIC || header->stamp != stamp || header->parts != parts ||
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
    uint64_t key, stamp;
};

/* The key is of the paths alone, so an index of changed data takes the old one's place. */
static void identify(struct wanted *wanted, const struct source_file *files, size_t count)
{
    wanted->key = XXH64(wanted->recipe->kind, strlen(wanted->recipe->kind), 0);
    wanted->stamp = wanted->recipe->stamp;
    for (size_t i = 0; i < count; i++) {
        const struct source_file *file = &files[i];
        wanted->key = XXH64(file->name, strlen(file->name), wanted->key);
        wanted->stamp = XXH64(&file->version.key, sizeof(file->version.key), wanted->stamp);
    }
    wanted->stamp ^= wanted->key;
}

static struct index *find_index(const struct wanted *wanted, const char *path)
{
    const struct index_recipe *recipe = wanted->recipe;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(index)
    struct index *index =
        fd < 0 ? NULL : map_index(fd, wanted->stamp, recipe->parts, &wanted->request);
    if (!index || (recipe->is_current && !recipe->is_current(recipe->context, index)))
        return NULL;
    return TAKE(index);
}

static int build_in(const struct wanted *wanted, const struct cache_claim *claim, int fd,
                    struct index **index, struct error *error)
{
    if (index_write(&wanted->request, claim, fd, wanted->stamp, wanted->recipe, error) < 0)
        return error->code;
    *index = map_index(fd, wanted->stamp, wanted->recipe->parts, &wanted->request);
    return *index ? 0 : fail(error, ENOMEM, "no memory to map the index that was just built");
}

static int build_cached(const struct wanted *wanted, const struct cache_entry *entry,
                        struct index **index, struct error *error)
{
    AUTO(cache_claim) struct cache_claim claim = CACHE_CLAIM_INIT;
    if (cache_claim(&wanted->request, entry, wanted->source, &claim, error) < 0)
        return error->code;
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
    if (!index && build_cached(wanted, &entry, &index, error) < 0)
        return error->code;
    index->entry = entry;
    entry = (struct cache_entry){0};
    *opened = TAKE(index);
    return 0;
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

#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "cache/disk/index.h"
#include "cache/disk/index_file.h"
#include "common/io.h"
#include "common/util.h"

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

struct build {
    const struct cache_request *request;
    const struct cache_claim *claim;
    int fd;
    const struct index_recipe *recipe;
    struct index_table_entry *table;
    _Atomic uint64_t end;
};

static int grow(const struct build *build, uint64_t size, struct error *error)
{
    return build->claim ? cache_grow_draft(build->claim, size, error) : 0;
}

static int write_at(int fd, const void *bytes, size_t size, uint64_t offset, struct error *error)
{
    if (pwrite_all(fd, bytes, size, offset) < 0)
        return fail(error, ENOSPC, "cannot write the index: %m");
    return 0;
}

static int build_part(void *context, size_t number, struct error *error)
{
    struct build *build = context;
    AUTO(index_part) struct index_part part = {.meta = json_object()};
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

int index_write(const struct cache_request *request, const struct cache_claim *claim, int fd,
                uint64_t stamp, const struct index_recipe *recipe, struct error *error)
{
    size_t table_size = recipe->parts * sizeof(struct index_table_entry);
    AUTO_FREE struct index_table_entry *table = calloc(1, table_size + 1);
    if (!table)
        return fail_no_memory(error);
    struct build build = {request, claim, fd,
                          recipe,  table, sizeof(struct index_header) + table_size};
    if (parallel_for(recipe->parts, build_part, &build, error) < 0)
        return error->code;
    struct index_header header = {INDEX_MAGIC, stamp, recipe->parts,
                                  XXH3_64bits(table, table_size)};
    int result = write_at(fd, table, table_size, sizeof(header), error);
    return result < 0 ? result : write_at(fd, &header, sizeof(header), 0, error);
}

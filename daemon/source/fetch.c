#include "source/fetch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/large_buffer.h"
#include "common/cleanup.h"
#include "common/util.h"

#define MAX_RANGE (2 * GIB)

/* Reading this many unwanted bytes costs about as much as one more read. */
#define MAX_GAP (16 * KIB)

/* Enough for a format that needs several buffers for one value. */
#define CHUNKS_KEPT 4
#define SCAN_READ (128 * KIB)

static uint64_t end_of(const struct range *range)
{
    return range->offset + range->length;
}

static int check_range(const struct source_file *file, uint64_t offset, uint64_t length,
                       struct error *error)
{
    if (offset > file->size || length > file->size - offset)
        return fail(error, EBADMSG,
                    "%" PRIu64 " bytes at offset %" PRIu64
                    " lie past the end of a file of %" PRIu64,
                    length, offset, file->size);
    if (length > MAX_RANGE)
        return fail(error, EBADMSG,
                    "%" PRIu64 " bytes is more than the 2 GiB that a sample may have", length);
    return 0;
}

/* Notes the range as wanted if there is no such chunk. */
static const struct chunk *find_chunk(struct fetch *fetch, const struct source_file *file,
                                      uint64_t offset, uint64_t length)
{
    const struct chunk *chunk;
    SLIST_FOREACH (chunk, &fetch->chunks, link) {
        const struct range *have = &chunk->range;
        if (have->file.name == file->name && have->offset <= offset &&
            offset + length <= end_of(have))
            return chunk;
    }
    /* A range that finds no room is wanted again in the next round. */
    if (fetch->wanted_count < FETCH_MAX_WANTED)
        fetch->wanted[fetch->wanted_count++] = (struct range){*file, offset, length};
    return NULL;
}

int fetch_bytes(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, const uint8_t **bytes, struct error *error)
{
    if (check_range(file, offset, length, error) < 0)
        return error->code;
    const struct chunk *chunk = find_chunk(fetch, file, offset, length);
    if (!chunk)
        return -EAGAIN;
    *bytes = chunk->bytes + (offset - chunk->range.offset);
    return 0;
}

int fetch_value(struct fetch *fetch, const struct source_file *file, uint64_t offset,
                uint64_t length, struct value *value, struct error *error)
{
    for (unsigned i = 0; i < fetch->correction_count; i++) {
        if (fetch->corrections[i].name == file->name && length == file->size) {
            file = &fetch->corrections[i];
            length = file->size;
        }
    }
    if (check_range(file, offset, length, error) < 0)
        return error->code;
    if (fetch->excerpt.whole_size == EXCERPT_OF_ANY) {
        value->omitted = length;
        return 0;
    }
    struct excerpt wanted =
        fetch->excerpt.whole_size == length ? fetch->excerpt : (struct excerpt){.size = length};
    const struct chunk *chunk = find_chunk(fetch, file, offset + wanted.offset, wanted.size);
    if (!chunk)
        return -EAGAIN;
    const uint64_t place[] = {offset, length};
    value->bytes = chunk->bytes + (offset + wanted.offset - chunk->range.offset);
    value->size = wanted.size;
    value->excerpt_offset = wanted.offset;
    value->omitted = length - wanted.size;
    value->origin = chunk->version_key ? XXH64(place, sizeof(place), chunk->version_key) : 0;
    return 0;
}

/* Files are compared by the address of their name, so a sample keeps one copy of each path. */
static const char *keep_path(struct fetch *fetch, const struct value *path)
{
    struct strings *kept = &fetch->named_files;
    for (size_t i = 0; i < kept->count; i++) {
        if (strlen(kept->items[i]) == path->size &&
            memcmp(kept->items[i], path->bytes, path->size) == 0)
            return kept->items[i];
    }
    if (strings_add(kept, strndup((const char *)path->bytes, path->size)) < 0)
        return NULL;
    return kept->items[kept->count - 1];
}

int fetch_named_file(struct fetch *fetch, struct store *store, const struct value *path,
                     struct value *value, struct error *error)
{
    if (path->size == 0 || path->size >= PATH_MAX || memchr(path->bytes, '\0', path->size))
        return fail(error, EBADMSG, "it has no bytes, and its path is empty or damaged");
    const char *name = keep_path(fetch, path);
    if (!name)
        return fail_no_memory(error);
    /* A relative path would mean other files to each process that reads the table. */
    if (!is_absolute(name))
        return fail(error, EBADMSG,
                    "it has no bytes, and '%.300s' is not an absolute path: save_to_disk() embeds "
                    "the files",
                    name);
    /* Any size will do: the read that finds another corrects it. */
    struct source_file file = {store, .name = name, .size = 1};
    return fetch_value(fetch, &file, 0, file.size, value, error);
}

static void chunk_free(struct chunk *chunk)
{
    shared_bytes_release(chunk->shared);
    free(chunk);
}

void fetch_move_on(struct fetch *fetch)
{
    fetch->rounds = 0;
    struct chunk *last = SLIST_FIRST(&fetch->chunks);
    for (unsigned kept = 1; last && kept < CHUNKS_KEPT; kept++)
        last = SLIST_NEXT(last, link);
    for (struct chunk *old; last && (old = SLIST_NEXT(last, link)); chunk_free(old))
        SLIST_NEXT(last, link) = SLIST_NEXT(old, link);
}

void fetch_read_ahead(struct fetch *fetch, uint64_t bytes)
{
    for (struct range *range = fetch->wanted; range < fetch->wanted + fetch->wanted_count; range++)
        range->length += MIN(bytes, range->file.size - end_of(range));
}

int fetch_serve(struct fetch *fetch, struct error *error)
{
    struct range range = fetch_next_range(fetch);
    range.length = MAX(range.length, MIN(SCAN_READ, range.file.size - range.offset));
    uint8_t *bytes = fetch_add_chunk(fetch, &range);
    if (!bytes)
        return fail_no_memory(error);
    if (source_file_read(&range.file, bytes, range.length, range.offset, error) == 0)
        return 0;
    char path[PATH_MAX];
    source_file_path(&range.file, path);
    return error_prefix(error, "%s", path);
}

static bool join(struct range *range, const struct range *other)
{
    uint64_t start = MIN(range->offset, other->offset), end = MAX(end_of(range), end_of(other));
    if (range->file.name != other->file.name ||
        end - start > range->length + other->length + MAX_GAP || end - start == range->length)
        return false;
    range->offset = start;
    range->length = end - start;
    return true;
}

struct range fetch_next_range(struct fetch *fetch)
{
    /* Small ones first, so that a large buffer is not kept waiting outside the read budget. */
    struct range range = fetch->wanted[0];
    for (unsigned i = 1; i < fetch->wanted_count; i++)
        range = fetch->wanted[i].length < range.length ? fetch->wanted[i] : range;
    for (bool grew = true; grew;) {
        grew = false;
        for (unsigned i = 0; i < fetch->wanted_count; i++)
            grew |= join(&range, &fetch->wanted[i]);
    }
    fetch->wanted_count = 0;
    return range;
}

static struct chunk *add_chunk(struct fetch *fetch, const struct range *range, size_t room)
{
    struct chunk *chunk = large_buffer_new(sizeof(*chunk) + room);
    if (chunk) {
        *chunk = (struct chunk){.range = *range, .bytes = (uint8_t *)(chunk + 1)};
        SLIST_INSERT_HEAD(&fetch->chunks, chunk, link);
    }
    return chunk;
}

uint8_t *fetch_add_chunk(struct fetch *fetch, const struct range *range)
{
    struct chunk *chunk = add_chunk(fetch, range, range->length);
    return chunk ? (uint8_t *)(chunk + 1) : NULL;
}

bool fetch_add_shared_chunk(struct fetch *fetch, const struct range *range,
                            struct shared_bytes *shared, const uint8_t *bytes)
{
    struct chunk *chunk = add_chunk(fetch, range, 0);
    if (chunk) {
        chunk->shared = shared_bytes_retain(shared);
        chunk->bytes = bytes;
    }
    return chunk != NULL;
}

void fetch_note_version(struct fetch *fetch, const struct file_version *version)
{
    struct chunk *chunk = SLIST_FIRST(&fetch->chunks);
    chunk->version_key = file_version_is_cacheable(version) ? version->key : 0;
}

bool fetch_correct_file(struct fetch *fetch, const struct source_file *file)
{
    struct source_file *grown =
        reallocarray(fetch->corrections, fetch->correction_count + 1, sizeof(*grown));
    if (!grown)
        return false;
    fetch->corrections = grown;
    grown[fetch->correction_count++] = *file;
    return true;
}

void fetch_drop_chunk(struct fetch *fetch)
{
    struct chunk *chunk = SLIST_FIRST(&fetch->chunks);
    SLIST_REMOVE_HEAD(&fetch->chunks, link);
    chunk_free(chunk);
}

void fetch_cleanup(struct fetch *fetch)
{
    while (!SLIST_EMPTY(&fetch->chunks))
        fetch_drop_chunk(fetch);
    free(TAKE(fetch->memo));
    free(TAKE(fetch->blamed_path));
    free(TAKE(fetch->corrections));
    strings_cleanup(&fetch->named_files);
    fetch->wanted_count = fetch->rounds = fetch->correction_count = 0;
}

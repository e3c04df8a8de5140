/*
 * WebDataset: tar files in which the members with one key make a sample.
 *
 * A sample's record is its key and then, for each member, its field, first block and size. Names
 * end in NUL. A block is counted from the one before, and signed since a hard link points back.
 */
#include <ctype.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#include "base/value.h"
#include "common/cleanup.h"
#include "common/error.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "source/formats.h"
#include "source/source.h"
#include "source/unpack.h"
#include "source/webdataset/tar_samples.h"

#define MAX_LISTED_FIELDS 64
#define MAX_MEMBERS_PER_SAMPLE 65536
#define KEY_COLUMN "__key__"

#define MAX_UNPACKED_SIZE GIB

struct webdataset {
    struct source source;
    const struct source_request *request; /* while opening */
    const struct source_file *shards;
    struct unpacked *unpacked;
    struct index *index;
    struct column columns[1 + MAX_LISTED_FIELDS];
};

/* Where the field starts: after the first dot of the last component. NULL if it is no field. */
static char *find_field(char *name)
{
    char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name, *dot = strchr(base, '.');
    size_t top = strcspn(name, "/");
    bool is_metadata =
        top >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + top - 2, "__", 2) == 0;
    return dot && dot != base && !is_metadata ? dot + 1 : NULL;
}

static int put_member(struct index_part *part, const char *field, const struct tar_member *member,
                      uint64_t *block, struct error *error)
{
    int64_t step = (int64_t)(member->offset / TAR_BLOCK - *block);
    *block = member->offset / TAR_BLOCK;
    if (index_put(part, field, strlen(field) + 1, error) < 0 ||
        index_put_number(part, step < 0 ? 2 * (uint64_t)-step - 1 : 2 * (uint64_t)step, error) < 0)
        return error->code;
    return index_put_number(part, member->size, error);
}

struct member {
    const char *field;
    uint64_t block, size;
};

/* `member` starts zeroed, and `cursor` after the key. */
static bool take_member(const uint8_t **cursor, const uint8_t *end, struct member *member)
{
    if (*cursor >= end)
        return false;
    member->field = (const char *)*cursor;
    *cursor += strlen(member->field) + 1;
    uint64_t step = index_take_number(cursor);
    member->block += step & 1 ? -((step + 1) / 2) : step / 2;
    member->size = index_take_number(cursor);
    return true;
}

static bool find_member(struct index_record record, const char *field, struct member *member)
{
    const uint8_t *cursor = record.bytes + strlen((const char *)record.bytes) + 1;
    size_t length = strlen(field);
    bool found = false;
    for (struct member next = {0}; take_member(&cursor, record.bytes + record.size, &next);) {
        if (strncasecmp(next.field, field, length) != 0)
            continue;
        if (!next.field[length] || (!found && strcmp(next.field + length, ".gz") == 0)) {
            *member = next;
            found = true;
        }
    }
    return found;
}

static int note_field(json_t *meta, const char *field, struct error *error)
{
    json_t *fields = json_object_get(meta, "fields");
    if (json_object_get(fields, field))
        return 0;
    /* Also give up on a name that JSON cannot hold. */
    if (json_object_size(fields) >= MAX_LISTED_FIELDS ||
        json_object_set_new(fields, field, json_true()) < 0)
        return json_object_set_new(meta, "more", json_true()) < 0 ? fail_no_memory(error) : 0;
    return 0;
}

/* The record being built. */
struct record_state {
    size_t start, members;
    uint64_t block;
};

static int add_member(struct index_part *part, struct record_state *record,
                      const struct sample_member *member, struct error *error)
{
    const char *key = member->key, *field = member->field;
    if (member->first == member->member) {
        if (record->members && index_end_record(part, error) < 0)
            return error->code;
        *record = (struct record_state){.start = part->size};
        if (index_put(part, key, strlen(key) + 1, error) < 0)
            return error->code;
    }
    struct member twin;
    struct index_record so_far = {.bytes = part->records + record->start,
                                  .size = part->size - record->start};
    if (find_member(so_far, field, &twin) && strcmp(twin.field, field) == 0)
        return fail(error, EBADMSG, "sample '%s' has the field '%s' twice", key, field);
    if (++record->members > MAX_MEMBERS_PER_SAMPLE)
        return fail(error, EINVAL, "sample '%s' has over %d members", key, MAX_MEMBERS_PER_SAMPLE);
    int result = note_field(part->meta, field, error);
    return result < 0 ? result : put_member(part, field, member->member, &record->block, error);
}

/* Cuts each member's name into its key and its field. Returns how many members have a field. */
static size_t split_names(const struct tar *tar, struct sample_member *members)
{
    size_t count = 0;
    for (size_t i = 0; i < tar->count; i++) {
        const struct tar_member *member = &tar->members[i];
        char *field = find_field(member->name);
        if (!field)
            continue;
        field[-1] = '\0';
        for (char *letter = field; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        members[count++] = (struct sample_member){member->name, field, .member = member};
    }
    return count;
}

static int group_members(const struct tar *tar, struct index_part *part, struct error *error)
{
    AUTO_FREE struct sample_member *members = calloc(tar->count + 1, sizeof(*members));
    if (!members)
        return fail_no_memory(error);
    size_t count = split_names(tar, members), left_out = tar->symbolic_links + tar->count - count;
    if (json_object_set_new(part->meta, "fields", json_object()) < 0 ||
        json_object_set_new(part->meta, "left_out", json_integer((json_int_t)left_out)) < 0)
        return fail_no_memory(error);
    struct record_state record = {0};
    int result = tar_group_samples(members, count, error);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = add_member(part, &record, &members[i], error);
    return result == 0 && count ? index_end_record(part, error) : result;
}

static int index_shard(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct webdataset *dataset = context;
    AUTO(tar) struct tar tar = {0};
    struct tar_request request = {&dataset->shards[number], part, dataset->request->is_oversized};
    if (tar_list(&request, &tar, error) < 0 || group_members(&tar, part, error) < 0)
        return error_prefix(error, "%s", dataset->request->files[number].name);
    return 0;
}

/* Guesses the kind from the last extension, as the webdataset library does. */
static struct column column_for(const char *field)
{
    static const struct {
        const char *extensions;
        enum column_kind kind;
    } kinds[] = {
        {IMAGE_EXTENSIONS " .gif .pbm .pnm .img .image", COLUMN_IMAGE},
        {".cls .cls2 .class .count .index .inx .id", COLUMN_INT},
        {".txt .text .transcript .json .jsn", COLUMN_TEXT},
        {".npy", COLUMN_ARRAY},
        {AUDIO_EXTENSIONS, COLUMN_AUDIO},
    };
    char name[256];
    size_t length = strlen(field) - (has_extension(field, ".gz") ? 3 : 0),
           kept = MIN(length, sizeof(name) - 2);
    snprintf(name, sizeof(name), ".%.*s", (int)kept, field + length - kept);
    struct column column = {.name = field, .kind = COLUMN_BYTES, .untyped = true};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        column.kind = has_extension(name, kinds[i].extensions) ? kinds[i].kind : column.kind;
    if (has_extension(name, ".pkl .pickle .pyd .pth"))
        column.refusal = "it is a pickle, and reading one can run any code";
    return column;
}

static void add_column(struct webdataset *dataset, const char *field)
{
    struct source *source = &dataset->source;
    if (source_find_column(source, field))
        return;
    if (source->column_count < ARRAY_SIZE(dataset->columns))
        dataset->columns[source->column_count++] = column_for(field);
    else
        source->has_unlisted_columns = true;
}

static int sum_up(struct webdataset *dataset, struct error *error)
{
    struct source *source = &dataset->source;
    source->samples = index_count(dataset->index);
    source->columns = dataset->columns;
    dataset->columns[source->column_count++] =
        (struct column){KEY_COLUMN, COLUMN_TEXT, .hidden = true, .names_sample = true};
    json_int_t left_out = 0;
    for (size_t i = 0; i < dataset->request->file_count; i++) {
        const json_t *meta = index_part_meta(dataset->index, i);
        const char *field;
        json_t *unused;
        json_object_foreach (json_object_get(meta, "fields"), field, unused)
            add_column(dataset, field);
        source->has_unlisted_columns |= json_is_true(json_object_get(meta, "more"));
        left_out += json_integer_value(json_object_get(meta, "left_out"));
        source_fingerprint_file(source, &dataset->request->files[i]);
    }
    if (left_out &&
        strings_add(&source->warnings,
                    text_format("%s: left out members that are symbolic links, hidden or without "
                                "an extension (%" JSON_INTEGER_FORMAT " in all the shards)",
                                dataset->request->path, left_out)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return !file->is_folder &&
           (has_extension(file->name, ".tar") || tar_header_is_sound(head) || is_compressed(head));
}

static int open_shards(const struct source_request *request, struct source *source,
                       struct error *error)
{
    struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    dataset->request = request;
    if (source_refuse_options(request, error) < 0 ||
        unpack_files(request, request->files, NULL, request->file_count, &dataset->unpacked,
                     error) < 0)
        return error->code;
    dataset->shards = unpacked_files(dataset->unpacked);
    struct index_recipe recipe = {"webdataset-2", .parts = request->file_count,
                                  .build = index_shard, .context = dataset};
    for (size_t i = 0; i < request->file_count; i++)
        recipe.bytes += dataset->shards[i].size;
    if (index_open(request, &recipe, &source->warnings, &dataset->index, error) < 0 ||
        sum_up(dataset, error) < 0)
        return error->code;
    dataset->request = NULL;
    return 0;
}

static void free_shards(struct source *source)
{
    struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    index_free(dataset->index);
    unpacked_free(dataset->unpacked);
    free(dataset);
}

static void decompressor_cleanup(struct libdeflate_decompressor **decompressor)
{
    libdeflate_free_decompressor(*decompressor);
}

/* Unpacks a gzipped member into `value`, which owns the result. Returns 0, -EBADMSG or -ENOMEM. */
static int gunzip_value(const uint8_t *bytes, size_t size, struct value *value, struct error *error)
{
    AUTO(decompressor)
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    AUTO_FREE uint8_t *unpacked = NULL;
    size_t capacity = 0, used = 0;
    /* A gzip file may be several, joined. */
    for (size_t wanted = 4 * size + KIB; size > 0 || !unpacked;) {
        if (!decompressor || array_reserve(&unpacked, &capacity, wanted, 1) < 0)
            return fail_no_memory(error);
        size_t consumed, produced;
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, bytes, size, unpacked + used, capacity - used, &consumed, &produced);
        if (result == LIBDEFLATE_INSUFFICIENT_SPACE && capacity < MAX_UNPACKED_SIZE) {
            wanted = MIN(4 * capacity, MAX_UNPACKED_SIZE);
            continue;
        }
        if (result != LIBDEFLATE_SUCCESS)
            return fail(error, EBADMSG,
                        result == LIBDEFLATE_INSUFFICIENT_SPACE ? "it unpacks to over 1 GiB"
                                                                : "its gzip data is damaged");
        bytes += consumed;
        size -= consumed;
        used += produced;
    }
    value->bytes = value->owned = TAKE(unpacked);
    value->size = used;
    return 0;
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    struct index_record record = index_record(dataset->index, id);
    if (strcmp(column, KEY_COLUMN) == 0) {
        value_set_text(value, (const char *)record.bytes);
        return 0;
    }
    struct member member;
    if (!find_member(record, column, &member))
        return -ENOENT;
    const struct source_file *shard = &dataset->shards[record.part];
    if (!has_extension(member.field, ".gz"))
        return fetch_value(fetch, shard, member.block * TAR_BLOCK, member.size, value, error);
    const uint8_t *bytes;
    int result = fetch_bytes(fetch, shard, member.block * TAR_BLOCK, member.size, &bytes, error);
    return result < 0 ? result : gunzip_value(bytes, member.size, value, error);
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    struct index_record record = index_record(dataset->index, id);
    const char *key = (const char *)record.bytes;
    source_file_path(&source->files[record.part], name->path);
    snprintf(name->label, sizeof(name->label), "sample '%.240s'", key);
    const uint8_t *cursor = record.bytes + strlen(key) + 1;
    for (struct member member = {0}; take_member(&cursor, record.bytes + record.size, &member);)
        text_add_to_list(name->fields, sizeof(name->fields), "'%s'", member.field);
}

const struct source_format webdataset_format = {
    .name = "WebDataset",
    .size = sizeof(struct webdataset),
    .recognises = recognises,
    .open = open_shards,
    .free = free_shards,
    .get = get,
    .describe = describe,
};

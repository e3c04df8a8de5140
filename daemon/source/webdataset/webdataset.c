/*
 * WebDataset: tar files in which the members with one key make a sample.
 *
 * A sample's record is its key and then, for each member, its field, first block, size, and
 * blocks of unchecked headers. Names end in NUL. A block is counted from the one before, and signed
 * since a hard link points back.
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
#include "common/url.h"
#include "common/util.h"
#include "source/formats.h"
#include "source/source.h"
#include "source/unpack.h"
#include "source/webdataset/dali_index.h"
#include "source/webdataset/index_files.h"
#include "source/webdataset/tar_samples.h"

#define MAX_LISTED_FIELDS 64
#define MAX_MEMBERS_PER_SAMPLE 65536
#define KEY_COLUMN "__key__"

/* For `feedctl index`: a shard's index file, in a piece for each sample. The first has its name. */
#define INDEX_NAME_COLUMN "__index_name__"
#define INDEX_TEXT_COLUMN "__index_text__"

#define MAX_UNPACKED_SIZE GIB

struct webdataset {
    struct source source;
    bool gives_index_files; /* the option "dali_index" */
    const struct source_file *shards;
    struct unpacked *unpacked;
    struct index *index;
    struct column columns[1 + MAX_LISTED_FIELDS];
};

struct opening {
    const struct source_request *request;
    struct webdataset *dataset;
    const char *index_folder;    /* NULL for index files beside their shards */
    struct index_file_use *uses; /* for each shard; zeroed if its part of the index was cached */
};

static void opening_cleanup(struct opening *opening)
{
    for (size_t i = 0; opening->uses && i < opening->request->file_count; i++)
        index_file_use_cleanup(&opening->uses[i]);
    free(opening->uses);
}

static int put_member(struct index_part *part, const char *field, const struct tar_member *member,
                      uint64_t *block, struct error *error)
{
    int64_t step = (int64_t)(member->offset / TAR_BLOCK - *block);
    *block = member->offset / TAR_BLOCK;
    if (index_put(part, field, strlen(field) + 1, error) < 0 ||
        index_put_number(part, step < 0 ? 2 * (uint64_t)-step - 1 : 2 * (uint64_t)step, error) < 0)
        return error->code;
    return index_put_number(part, member->size, error)
               ?: index_put_number(part, member->unchecked_headers / TAR_BLOCK, error);
}

struct member {
    const char *field; /* in the case that the tar has */
    uint64_t block, size, unchecked_headers;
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
    member->unchecked_headers = index_take_number(cursor) * TAR_BLOCK;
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
        if (!next.field[length] || (!found && strcasecmp(next.field + length, ".gz") == 0)) {
            *member = next;
            found = true;
        }
    }
    return found;
}

static int note_field(json_t *meta, const char *written, struct error *error)
{
    AUTO_FREE char *field = strdup(written);
    if (!field)
        return fail_no_memory(error);
    for (char *letter = field; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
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
    if (find_member(so_far, field, &twin) && strcasecmp(twin.field, field) == 0)
        return fail(error, EBADMSG, "sample '%s' has the field '%s' twice", key, twin.field);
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
        char *field = tar_find_field(member->name);
        if (!field)
            continue;
        field[-1] = '\0';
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

static int list_members(const struct opening *opening, size_t number, struct index_part *part,
                        struct tar *tar, struct error *error)
{
    const struct source_file *shard = &opening->dataset->shards[number];
    struct tar_request request = {shard, part, .drops_pages = opening->request->is_oversized};
    /* An unpacked shard has been read whole already, and is on the local disk. */
    if (shard->is_copy || opening->dataset->gives_index_files)
        return tar_list(&request, tar, error);
    struct index_file_use *use = &opening->uses[number];
    index_file_use_cleanup(use); /* of a build that the disk cache could not take */
    if (index_file_list_shard(&request, opening->index_folder, tar, use, error) < 0)
        return error->code;
    if (use->path && json_object_set_new(part->meta, "index_file", json_string(use->path)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int index_shard(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct opening *opening = context;
    if (!opening->dataset->shards[number].is_copy &&
        json_object_set_new(part->meta, "is_plain", json_true()) < 0)
        return fail_no_memory(error);
    AUTO(tar) struct tar tar = {0};
    if (list_members(opening, number, part, &tar, error) == 0 &&
        group_members(&tar, part, error) == 0)
        return 0;
    if (opening->uses[number].path)
        error_prefix(error, "by its index file %s", opening->uses[number].path);
    return error_prefix(error, "%s", opening->request->files[number].name);
}

/* NULL if the shard was scanned. */
static const char *index_file_of(const struct index *index, size_t shard)
{
    return json_string_value(json_object_get(index_part_meta(index, shard), "index_file"));
}

static bool trusts_index_files(const struct index *index)
{
    for (size_t i = 0; i < index_part_count(index); i++) {
        if (index_file_of(index, i))
            return true;
    }
    return false;
}

/* New index files must not repeat the mistakes of old ones. */
static bool is_current(void *context, const struct index *index)
{
    const struct opening *opening = context;
    return !opening->dataset->gives_index_files || !trusts_index_files(index);
}

static int warn_of_index_files(const struct opening *opening, struct error *error)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < opening->request->file_count; i++) {
        first = first ?: opening->uses[i].problem;
        count += opening->uses[i].problem != NULL;
    }
    if (first && strings_add(&opening->dataset->source.warnings,
                             text_format("scanned %zu of %zu shards, whose index files cannot be "
                                         "used: %s. `feedctl index` writes new ones",
                                         count, opening->request->file_count, first)) < 0)
        return fail_no_memory(error);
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

static int sum_up(struct webdataset *dataset, const struct source_request *request,
                  struct error *error)
{
    struct source *source = &dataset->source;
    source->samples = index_count(dataset->index);
    source->columns = dataset->columns;
    dataset->columns[source->column_count++] =
        (struct column){KEY_COLUMN, COLUMN_TEXT, .hidden = true, .names_sample = true};
    if (dataset->gives_index_files) {
        add_column(dataset, INDEX_NAME_COLUMN);
        add_column(dataset, INDEX_TEXT_COLUMN);
    }
    json_int_t left_out = 0;
    for (size_t i = 0; i < request->file_count; i++) {
        const json_t *meta = index_part_meta(dataset->index, i);
        const char *field;
        json_t *unused;
        json_object_foreach (json_object_get(meta, "fields"), field, unused)
            add_column(dataset, field);
        source->has_unlisted_columns |= json_is_true(json_object_get(meta, "more"));
        left_out += json_integer_value(json_object_get(meta, "left_out"));
        source_fingerprint_file(source, &request->files[i]);
    }
    if (left_out &&
        strings_add(&source->warnings,
                    text_format("%s: left out members that are symbolic links, hidden or without "
                                "an extension (%" JSON_INTEGER_FORMAT " in all the shards)",
                                request->path, left_out)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return !file->is_folder &&
           (has_extension(file->name, ".tar") || tar_header_is_sound(head) || is_compressed(head));
}

static int parse_options(struct opening *opening, struct error *error)
{
    const struct source_request *request = opening->request;
    int gives_index_files = false;
    if (request->options &&
        json_unpack(request->options, "{s?s, s?b !}", "index_folder", &opening->index_folder,
                    "dali_index", &gives_index_files) < 0)
        return fail(error, EINVAL,
                    "%s is a WebDataset shard, whose only option is index_folder, a path or URL",
                    request->path);
    opening->dataset->gives_index_files = gives_index_files;
    if (opening->index_folder && !is_absolute(opening->index_folder))
        return fail(error, EINVAL, "index_folder must be an absolute path or a URL, not '%s'",
                    opening->index_folder);
    return 0;
}

/* Before anything is unpacked. */
static int refuse_to_index_compressed(const struct source_file *shard, struct error *error)
{
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    if (source_file_read_head(shard, head, error) < 0)
        return error_prefix(error, "%s", shard->name);
    if (is_compressed(head))
        return fail(error, EINVAL,
                    "%s is compressed, so each node must read all of it, and an index file would "
                    "save nothing",
                    shard->name);
    return 0;
}

/* A cached index says which shards are plain, and so saves a read of each one's start. */
static int unpack_shards(const struct source_request *request, struct webdataset *dataset,
                         struct error *error)
{
    AUTO_FREE bool *candidates = calloc(request->file_count, sizeof(*candidates));
    if (!candidates)
        return fail_no_memory(error);
    for (size_t i = 0; i < request->file_count; i++)
        candidates[i] =
            !dataset->index ||
            !json_is_true(json_object_get(index_part_meta(dataset->index, i), "is_plain"));
    if (unpack_files(request, request->files, candidates, request->file_count, &dataset->unpacked,
                     error) < 0)
        return error->code;
    dataset->shards = unpacked_files(dataset->unpacked);
    return 0;
}

static int open_shards(const struct source_request *request, struct source *source,
                       struct error *error)
{
    struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    AUTO(opening)
    struct opening opening = {request, dataset,
                              .uses = calloc(request->file_count, sizeof(struct index_file_use))};
    if (!opening.uses)
        return fail_no_memory(error);
    if (parse_options(&opening, error) < 0 ||
        (dataset->gives_index_files && refuse_to_index_compressed(request->files, error) < 0))
        return error->code;
    struct index_recipe recipe = {"webdataset-3", .parts = request->file_count,
                                  .build = index_shard, .is_current = is_current,
                                  .context = &opening};
    dataset->index =
        index_find(source_cache_request(request), request->files, request->file_count, &recipe);
    if (unpack_shards(request, dataset, error) < 0)
        return error->code;
    for (size_t i = 0; i < request->file_count; i++)
        recipe.bytes += dataset->shards[i].size;
    if ((!dataset->index &&
         index_open(request, &recipe, &source->warnings, &dataset->index, error) < 0) ||
        warn_of_index_files(&opening, error) < 0)
        return error->code;
    return sum_up(dataset, request, error);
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

/*
 * Reads a member together with its headers, and compares them with what its index file said. The
 * error is -EIO, since a wrong index must not be skipped as a damaged sample.
 */
static int check_member(const struct webdataset *dataset, struct index_record record,
                        const struct member *member, struct fetch *fetch, struct error *error)
{
    /* An excerpt comes from a seek table, which was made from a whole and checked read. */
    if (member->size > 0 && fetch->excerpt.whole_size == member->size)
        return 0;
    const uint8_t *headers;
    uint64_t offset = member->block * TAR_BLOCK, size = member->unchecked_headers;
    int result = fetch_bytes(fetch, &dataset->shards[record.part], offset - size,
                             size + member->size, &headers, error);
    if (result < 0)
        return result;
    AUTO_FREE char *name = text_format("%s.%s", (const char *)record.bytes, member->field);
    int matches =
        name ? tar_headers_match(headers, size, name, member->size, error) : fail_no_memory(error);
    if (matches)
        return MIN(matches, 0);
    return fail(error, EIO,
                "the shard has no %s of %" PRIu64 " bytes at byte %" PRIu64
                ", as the index file %s says: the shard is damaged, or that file is stale. Remove "
                "the file, or write it again with `feedctl index`",
                name, member->size, offset, index_file_of(dataset->index, record.part));
}

static int get_index_name(const struct source *source, struct index_record record,
                          struct value *value, struct error *error)
{
    value->owned = record.row == 0 ? index_file_name(&source->files[record.part]) : strdup("");
    if (!value->owned)
        return fail_no_memory(error);
    value_set_text(value, value->owned);
    return 0;
}

static int get_index_text(const struct index *index, struct index_record record,
                          struct value *value, struct error *error)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return fail_no_memory(error);
    if (record.row == 0)
        dali_index_write_header(out, index_part_size(index, record.part));
    const char *key = (const char *)record.bytes;
    const uint8_t *cursor = record.bytes + strlen(key) + 1, *end = record.bytes + record.size;
    for (struct member member = {0}; take_member(&cursor, end, &member);) {
        dali_index_write_member(out, key, member.field, member.block * TAR_BLOCK, member.size);
        fputc(cursor < end ? ' ' : '\n', out);
    }
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed || !text)
        return fail_no_memory(error);
    value_set_text(value, value->owned = TAKE(text));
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
    if (dataset->gives_index_files && strcmp(column, INDEX_NAME_COLUMN) == 0)
        return get_index_name(source, record, value, error);
    if (dataset->gives_index_files && strcmp(column, INDEX_TEXT_COLUMN) == 0)
        return get_index_text(dataset->index, record, value, error);
    struct member member;
    if (!find_member(record, column, &member))
        return -ENOENT;
    int result =
        member.unchecked_headers ? check_member(dataset, record, &member, fetch, error) : 0;
    if (result < 0)
        return result;
    const struct source_file *shard = &dataset->shards[record.part];
    if (!has_extension(member.field, ".gz"))
        return fetch_value(fetch, shard, member.block * TAR_BLOCK, member.size, value, error);
    const uint8_t *bytes;
    result = fetch_bytes(fetch, shard, member.block * TAR_BLOCK, member.size, &bytes, error);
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

/* So that the next open sees an index file that has been mended or removed. */
static void invalidate(const struct source *source)
{
    const struct webdataset *dataset = CONTAINER_OF(source, struct webdataset, source);
    if (trusts_index_files(dataset->index))
        index_discard(dataset->index);
}

const struct source_format webdataset_format = {
    .name = "WebDataset",
    .size = sizeof(struct webdataset),
    .recognises = recognises,
    .open = open_shards,
    .free = free_shards,
    .get = get,
    .describe = describe,
    .invalidate = invalidate,
};

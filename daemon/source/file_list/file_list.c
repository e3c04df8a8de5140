/*
 * The samples of a Python dataset, as feedd.torch.DataLoader writes them down:
 *
 *     "FEEDDLS1", the number of samples, a label for each, a folder, and a name for each
 *
 * Numbers are little-endian and have 64 bits. The folder and the names end in a zero byte, and may
 * hold any other. A sample's file is "<folder>/<name>". It need not exist until it is read.
 */
#include <endian.h>

#include "base/parallel.h"
#include "common/util.h"
#include "source/formats.h"

#define MAGIC "FEEDDLS1"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define HEADER_SIZE (MAGIC_SIZE + sizeof(uint64_t))
#define MAX_LIST_SIZE (4 * GIB)

/* Measuring files waits on storage, so the samples are divided among this many threads. */
#define PARTS 16

/* Stands for the size of a file that is missing, or is no regular file. */
#define NO_FILE UINT64_MAX

enum {
    IMAGE,
    LABEL
};

static const struct column columns[] = {
    [IMAGE] = {"image", .kind = COLUMN_IMAGE},
    [LABEL] = {"label", .kind = COLUMN_INT},
};

struct file_list {
    struct source source;
    char *folder_path;
    struct source_file folder;
    struct index *index;
};

/* A record of the index. */
struct entry {
    struct listed_file listed;
    int64_t label;
    const char *name;
};

/* The list's own bytes, which are kept only while it opens. */
struct opening {
    const struct source_request *request;
    const struct file_list *list;
    const struct index *found; /* in the disk cache, and being checked */
    uint64_t samples;
    const char *labels, *folder_path;
    const char *first_names[PARTS];
};

static uint64_t number_at(const char *bytes)
{
    uint64_t number;
    memcpy(&number, bytes, sizeof(number));
    return le64toh(number);
}

static uint64_t first_sample(const struct opening *opening, size_t part)
{
    return opening->samples * part / PARTS;
}

/* Moves `*cursor` past `count` strings. False if they do not all end before `end`. */
static bool skip_strings(const char **cursor, const char *end, uint64_t count)
{
    for (; count > 0; count--) {
        const char *zero = memchr(*cursor, '\0', (size_t)(end - *cursor));
        if (!zero)
            return false;
        *cursor = zero + 1;
    }
    return true;
}

static bool parse(struct opening *opening, const char *bytes, size_t size)
{
    if (size < HEADER_SIZE)
        return false;
    opening->samples = number_at(bytes + MAGIC_SIZE);
    if (opening->samples > (size - HEADER_SIZE) / sizeof(int64_t))
        return false;
    opening->labels = bytes + HEADER_SIZE;
    opening->folder_path = opening->labels + opening->samples * sizeof(int64_t);
    const char *cursor = opening->folder_path, *end = bytes + size;
    bool is_whole = skip_strings(&cursor, end, 1);
    for (size_t part = 0; is_whole && part < PARTS; part++) {
        opening->first_names[part] = cursor;
        is_whole = skip_strings(&cursor, end,
                                first_sample(opening, part + 1) - first_sample(opening, part));
    }
    return is_whole && cursor == end;
}

static struct entry entry_of(const struct index *index, uint64_t id)
{
    const uint8_t *cursor = index_record(index, id).bytes;
    struct entry entry = {.listed = index_take_file(&cursor)};
    entry.label = (int64_t)index_take_number(&cursor);
    entry.name = (const char *)cursor;
    return entry;
}

static struct source_file file_of(const struct file_list *list, struct entry entry)
{
    struct source_file file = {list->folder.store, list->folder_path, .name = entry.name};
    source_file_from_listing(&file, entry.listed, &list->folder);
    return file;
}

/* Fails only if the storage or the machine does, so that no index records a passing failure. */
static int measure(const struct opening *opening, const char *name, struct listed_file *listed,
                   struct error *error)
{
    if (source_advance(opening->request, 1, error) < 0)
        return error->code;
    struct source_file file = file_of(opening->list, (struct entry){.name = name});
    char path[PATH_MAX];
    source_file_path(&file, path);
    struct file_status status = {0};
    bool was_cut = strlen(path) == PATH_MAX - 1;
    int exists = was_cut ? 0 : lookup_outcome(store_stat(file.store, path, &status), path, error);
    if (exists < 0)
        return exists;
    *listed = exists && status.kind == FILE_REGULAR
                  ? listed_file_of(&status, &opening->list->folder)
                  : (struct listed_file){.size = NO_FILE};
    return 0;
}

static int build_part(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct opening *opening = context;
    const char *name = opening->first_names[number];
    uint64_t end = first_sample(opening, number + 1);
    for (uint64_t id = first_sample(opening, number); id < end; id++) {
        struct listed_file listed = {0};
        size_t name_size = strlen(name) + 1;
        if (measure(opening, name, &listed, error) < 0 || index_put_file(part, listed, error) < 0 ||
            index_put_number(part, number_at(opening->labels + id * sizeof(int64_t)), error) < 0 ||
            index_put(part, name, name_size, error) < 0 || index_end_record(part, error) < 0)
            return error->code;
        name += name_size;
    }
    return 0;
}

static int audit_sample(void *context, size_t id, struct error *error)
{
    const struct opening *opening = context;
    struct entry entry = entry_of(opening->found, id);
    struct listed_file now = {0};
    if (measure(opening, entry.name, &now, error) < 0)
        return error->code;
    bool is_same = now.size == entry.listed.size && now.traits == entry.listed.traits;
    return is_same ? 0 : fail(error, ESTALE, "%s has changed", entry.name);
}

static bool is_current(void *context, const struct index *index)
{
    struct opening *opening = context;
    opening->found = index;
    if (index_count(index) <= INDEX_AUDITED_FILES)
        return parallel_for(index_count(index), audit_sample, opening, &(struct error){0}) == 0;
    source_note_unchecked_listing(opening->request);
    /* A missing file is never read, so nothing else would notice that it has come. */
    for (uint64_t id = 0; id < index_count(index); id++) {
        if (entry_of(index, id).listed.size == NO_FILE &&
            audit_sample(opening, id, &(struct error){0}) < 0)
            return false;
    }
    return true;
}

static void take_fingerprint(struct file_list *list)
{
    struct source *source = &list->source;
    for (uint64_t id = 0; id < source->samples; id++) {
        struct entry entry = entry_of(list->index, id);
        struct source_file file = file_of(list, entry);
        if (file.size != NO_FILE)
            source_add_file(source, &file);
        source->names_hash = hash_text(entry.name, source->names_hash + (uint64_t)entry.label);
        source->sizes_hash = hash_number(file.size, source->sizes_hash);
    }
    source->place_hash = hash_text(list->folder_path, 0);
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return memcmp(head, MAGIC, MAGIC_SIZE) == 0;
}

static int open_list(const struct source_request *request, struct source *source,
                     struct error *error)
{
    struct file_list *list = CONTAINER_OF(source, struct file_list, source);
    const struct source_file *file = request->files;
    if (source_refuse_options(request, error) < 0)
        return error->code;
    if (request->file_count > 1 || file->size > MAX_LIST_SIZE)
        return fail(error, EINVAL, "%s: give one list of files, of at most 4 GiB", file->name);
    AUTO_FREE char *bytes = malloc(file->size);
    if (!bytes)
        return fail_no_memory(error);
    if (source_file_read(file, bytes, file->size, 0, error) < 0)
        return error_prefix(error, "%s", file->name);
    struct opening opening = {request, .list = list};
    if (!parse(&opening, bytes, file->size))
        return fail(error, EBADMSG, "%s is a damaged list of files: remove it", file->name);

    if (!(list->folder_path = strdup(opening.folder_path)))
        return fail_no_memory(error);
    source->shown_path = *list->folder_path ? list->folder_path : "/";
    struct index_recipe recipe = {"file-list-1", .parts = PARTS, .build = build_part,
                                  .is_current = is_current, .context = &opening};
    if (source_file_find(request->store, source->shown_path, &list->folder, error) < 0 ||
        index_open(request, &recipe, &source->warnings, &list->index, error) < 0)
        return error->code;
    source->samples = index_count(list->index);
    source->columns = columns;
    source->column_count = ARRAY_SIZE(columns);
    take_fingerprint(list);
    return 0;
}

static void free_list(struct source *source)
{
    struct file_list *list = CONTAINER_OF(source, struct file_list, source);
    index_free(list->index);
    free(list->folder_path);
    free(list);
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct file_list *list = CONTAINER_OF(source, struct file_list, source);
    struct entry entry = entry_of(list->index, id);
    if (strcmp(column, columns[LABEL].name) == 0) {
        value_set_number(value, DTYPE_INT64, &entry.label);
        return 0;
    }
    if (strcmp(column, columns[IMAGE].name) != 0)
        return -ENOENT;
    if (entry.listed.size == NO_FILE)
        return fail(error, EBADMSG, "there is no such file");
    struct source_file file = file_of(list, entry);
    return fetch_value(fetch, &file, 0, file.size, value, error);
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct file_list *list = CONTAINER_OF(source, struct file_list, source);
    struct source_file file = file_of(list, entry_of(list->index, id));
    source_file_path(&file, name->path);
}

static void invalidate(const struct source *source)
{
    index_discard(CONTAINER_OF(source, struct file_list, source)->index);
}

const struct source_format file_list_format = {
    .name = "file list",
    .size = sizeof(struct file_list),
    .recognises = recognises,
    .open = open_list,
    .free = free_list,
    .get = get,
    .describe = describe,
    .invalidate = invalidate,
};

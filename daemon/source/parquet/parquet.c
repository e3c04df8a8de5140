/*
 * Parquet files. What is small, or must be unpacked, is decoded once into an Arrow file in the disk
 * cache (convert.h), and an Arrow source reads that. Large values are read where they lie.
 */
#include <inttypes.h>

#include "cache/disk/unpack.h"
#include "common/text.h"
#include "source/arrow/arrow.h"
#include "source/formats.h"
#include "source/parquet/convert.h"
#include "source/parquet/folder.h"
#include "source/parquet/footer.h"
#include "source/parquet/place.h"
#include "source/parts.h"

/* Each column that is being decoded holds a dictionary and a page, of about 1 MiB each. */
#define COLUMNS_AT_ONCE 64

struct stored_column {
    bool is_chosen;
    const char *places; /* the name of its column of places, or NULL */
};

struct parquet {
    struct source source;
    struct strings paths;
    struct source_file *files; /* one for each path */
    struct unpacked *copies;
    struct source *table; /* of the copies */
    struct stored_column *stored;
};

static const struct parquet *parquet_of(const struct source *source)
{
    return CONTAINER_OF(source, struct parquet, source);
}

static int find_files(struct parquet *dataset, const struct source_request *request,
                      struct error *error)
{
    const char *split = NULL;
    if (request->options && json_unpack(request->options, "{s:s!}", "parquet_split", &split) < 0)
        return source_refuse_options(request, error);
    for (const struct source_file *file = request->files;
         file < request->files + request->file_count; file++) {
        if (file->is_folder || split) {
            if (parquet_folder_list(request, file, split, &dataset->paths, error) < 0)
                return error->code;
        } else if (strings_add(&dataset->paths, strdup(file->name)) < 0) {
            return fail_no_memory(error);
        }
    }
    if (!(dataset->files = calloc(dataset->paths.count + 1, sizeof(*dataset->files))))
        return fail_no_memory(error);
    for (size_t i = 0; i < dataset->paths.count; i++) {
        if (source_advance(request, 1, error) < 0 ||
            source_file_find(request->store, dataset->paths.items[i], &dataset->files[i], error) <
                0)
            return error->code;
    }
    return 0;
}

/* Whether a key, which may list alternatives as in "jpg;png", has this name. */
static bool key_names(const char *key, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = key; at; at = strchr(at, ';') ? strchr(at, ';') + 1 : NULL) {
        if (strncmp(at, name, length) == 0 && (!at[length] || at[length] == ';'))
            return true;
    }
    return false;
}

/* Whether fields may read the column. Any of their options may name one. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by the JSON parser
static bool may_read(const json_t *specs, const char *name)
{
    if (json_is_string(specs))
        return key_names(json_string_value(specs), name);
    /* Audio looks for its sample rate in columns that no option names. */
    bool is_read = strcmp(json_string_value(json_object_get(specs, "type")) ?: "", "Audio") == 0;
    const char *option;
    const json_t *value;
    json_object_foreach ((json_t *)specs, option, value) {
        bool is_only_output = strcmp(option, "name") == 0 && json_object_get(specs, "key");
        is_read |= !is_only_output && may_read(value, name);
    }
    for (size_t i = 0; i < json_array_size(specs); i++)
        is_read |= may_read(json_array_get(specs, i), name);
    return is_read;
}

static int choose_columns(const struct source_file *first, const json_t *fields,
                          struct strings *chosen, struct error *error)
{
    AUTO(parquet_file) struct parquet_file file = {0};
    if (parquet_file_open(first, &file, error) < 0)
        return error_prefix(error, "%s", first->name);
    const struct node *nodes = file.schema.nodes;
    bool takes_all = json_array_size(fields) == 0 || nodes->end == file.schema.count;
    for (size_t i = 0; i < file.schema.count; i = nodes[i].end) {
        AUTO_FREE char *name = text_escaped_name(nodes[i].name);
        if (!name || ((takes_all || may_read(fields, name)) && strings_add(chosen, TAKE(name)) < 0))
            return fail_no_memory(error);
    }
    return 0;
}

static int open_copies(struct parquet *dataset, struct conversion *conversion, struct error *error)
{
    const struct source_request *request = conversion->request;
    uint64_t columns = 0;
    for (size_t i = 0; i < conversion->columns.count; i++)
        columns = hash_text(conversion->columns.items[i], columns);
    AUTO_FREE char *kind = text_format("parquet-%d-%" PRIx64, CONVERT_VERSION, columns);
    /* Only decoding tells how large a copy is. */
    AUTO_FREE uint64_t *sizes = calloc(request->file_count, sizeof(*sizes));
    if (!kind || !sizes)
        return fail_no_memory(error);
    struct unpack_recipe recipe = {kind, sizes, convert_file, conversion};
    struct unpack_request unpack = {source_cache_request(request), request->files,
                                    request->file_count, .recipe = &recipe};
    sem_t turns;
    sem_init(&turns, 0, (unsigned)div_round_up(COLUMNS_AT_ONCE, MAX(conversion->columns.count, 1)));
    conversion->turns = &turns;
    int result = unpacked_open(&unpack, &dataset->copies, error);
    sem_destroy(TAKE(conversion->turns));
    return result;
}

static const char *find_places(const struct source *table, const char *column)
{
    const size_t length = strlen(PLACES_PREFIX);
    for (size_t i = table->column_count; i-- > 0;) {
        const char *name = table->columns[i].name;
        if (strncmp(name, PLACES_PREFIX, length) != 0)
            return NULL;
        if (strcmp(name + length, column) == 0)
            return name;
    }
    return NULL;
}

/* Takes over all that the table says of itself, but for the columns of places. */
static int adopt_table(struct parquet *dataset, const struct conversion *conversion,
                       struct error *error)
{
    struct source *source = &dataset->source;
    const struct source *table = dataset->table;
    if (source_inherit(source, table, error) < 0)
        return error->code;
    dataset->stored = calloc(table->column_count, sizeof(*dataset->stored));
    if (!dataset->stored || strings_extend(&source->classes, &table->classes) < 0)
        return fail_no_memory(error);
    for (size_t i = 0; i < source->column_count; i++) {
        const char *name = table->columns[i].name;
        dataset->stored[i] = (struct stored_column){conversion_has_column(conversion, name),
                                                    find_places(table, name)};
        source->column_count -= dataset->stored[i].places != NULL;
    }
    return 0;
}

static int open_dataset(const struct source_request *request, struct source *source,
                        struct error *error)
{
    struct parquet *dataset = CONTAINER_OF(source, struct parquet, source);
    if (find_files(dataset, request, error) < 0)
        return error->code;
    struct source_request of_files = *request;
    of_files.files = dataset->files;
    of_files.file_count = dataset->paths.count;
    AUTO(conversion) struct conversion conversion = {.request = &of_files};
    return choose_columns(dataset->files, request->fields, &conversion.columns, error)
        ?: open_copies(dataset, &conversion, error)
        ?: arrow_open_converted(&of_files, unpacked_files(dataset->copies), &dataset->table, error)
        ?: adopt_table(dataset, &conversion, error);
}

static void free_dataset(struct source *source)
{
    struct parquet *dataset = CONTAINER_OF(source, struct parquet, source);
    source_free(dataset->table);
    unpacked_free(dataset->copies);
    strings_cleanup(&dataset->paths);
    free(dataset->files);
    free(dataset->stored);
    free(dataset);
}

/* NULL unless the copies have the column's values. */
static const struct stored_column *find_chosen(const struct source *source, const char *name)
{
    const struct column *column = source_find_column(source, name);
    const struct stored_column *stored =
        column ? &parquet_of(source)->stored[column - source->columns] : NULL;
    return stored && stored->is_chosen ? stored : NULL;
}

/* Leaves `value` as it is if the sample has no place, and so is really empty. */
static int get_from_place(const struct parquet *dataset, uint64_t id, const char *places,
                          struct fetch *fetch, struct value *value, struct error *error)
{
    /* The excerpt is meant for the value, and not for its place. */
    struct excerpt excerpt = fetch->excerpt;
    fetch->excerpt = (struct excerpt){0};
    AUTO(value) struct value found = {0};
    int result = dataset->table->format->get(dataset->table, id, places, fetch, &found, error);
    fetch->excerpt = excerpt;
    struct place place;
    if (result < 0 || found.size != sizeof(place))
        return result;
    memcpy(&place, found.bytes, sizeof(place));
    size_t file = arrow_file_of(dataset->table, id);
    value_cleanup(value);
    return place_read(&place, &dataset->files[file], &unpacked_files(dataset->copies)[file], fetch,
                      value, error);
}

static int get(const struct source *source, uint64_t id, const char *name, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct parquet *dataset = parquet_of(source);
    const struct stored_column *stored = find_chosen(source, name);
    if (!stored)
        return -ENOENT;
    int result = dataset->table->format->get(dataset->table, id, name, fetch, value, error);
    if (result < 0 || !stored->places || value->size + value->omitted > 0)
        return result;
    return get_from_place(dataset, id, stored->places, fetch, value, error);
}

static bool find_records(const struct source *source, uint64_t id, const char *name,
                         struct records *records)
{
    return find_chosen(source, name) &&
           source_find_records(parquet_of(source)->table, id, name, records);
}

static const struct source_file *find_later_file(const struct source *source, uint64_t id)
{
    const struct parquet *dataset = parquet_of(source);
    for (size_t i = 0; i < source->column_count; i++) {
        if (dataset->stored[i].is_chosen && dataset->stored[i].places)
            return &dataset->files[arrow_file_of(dataset->table, id)];
    }
    return NULL;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct source *table = parquet_of(source)->table;
    table->format->describe(table, id, name);
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    if (file->is_folder)
        return parquet_folder_recognise(file, error);
    /* A page's header follows the magic, and starts with its type. Text may start with "PAR1". */
    return memcmp(head, PARQUET_MAGIC "\x15", PARQUET_MAGIC_SIZE + 1) == 0 ||
           has_extension(file->name, PARQUET_EXTENSIONS " .parquet.encrypted");
}

const struct source_format parquet_format = {
    .name = "Parquet",
    .size = sizeof(struct parquet),
    .recognises = recognises,
    .open = open_dataset,
    .free = free_dataset,
    .get = get,
    .describe = describe,
    .find_records = find_records,
    .find_later_file = find_later_file,
};

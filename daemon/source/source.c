#include "source/source.h"

#include "common/cleanup.h"
#include "common/util.h"

bool column_is_called(const struct column *column, const char *name)
{
    size_t length = strlen(name);
    if (!column->untyped)
        return strcmp(column->name, name) == 0;
    return strncasecmp(column->name, name, length) == 0 &&
           (!column->name[length] || strcmp(column->name + length, ".gz") == 0);
}

const struct column *source_find_column(const struct source *source, const char *name)
{
    for (size_t i = 0; i < source->column_count; i++) {
        if (strcmp(source->columns[i].name, name) == 0)
            return &source->columns[i];
    }
    return NULL;
}

void source_free(struct source *source)
{
    if (!source)
        return;
    AUTO_FREE struct source_file *files = source->files;
    AUTO(strings) struct strings paths = source->paths;
    strings_cleanup(&source->classes);
    strings_cleanup(&source->warnings);
    source->format->free(source);
}

void source_invalidate(const struct source *source)
{
    if (source->format->invalidate)
        source->format->invalidate(source);
}

int source_absorb(struct source *source, const struct source *part, struct error *error)
{
    source->bytes += part->bytes;
    source->names_hash = hash_number(part->names_hash, source->names_hash);
    source->sizes_hash = hash_number(part->sizes_hash, source->sizes_hash);
    source->times_hash = hash_number(part->times_hash, source->times_hash);
    source->place_hash = hash_number(part->place_hash, source->place_hash);
    source->version = hash_number(part->version, source->version);
    source->full_version = hash_number(part->full_version, source->full_version);
    source->has_unchecked_listing |= part->has_unchecked_listing;
    source->order_version = MAX(source->order_version, part->order_version);
    return strings_extend(&source->warnings, &part->warnings) < 0 ? fail_no_memory(error) : 0;
}

int source_inherit(struct source *source, const struct source *whole, struct error *error)
{
    source->samples = whole->samples;
    source->columns = whole->columns;
    source->column_count = whole->column_count;
    source->has_unlisted_columns = whole->has_unlisted_columns;
    return source_absorb(source, whole, error);
}

int source_refuse_options(const struct source_request *request, struct error *error)
{
    if (request->options)
        return fail(error, EINVAL, "%s is not an image folder, and takes no options",
                    request->path);
    return 0;
}

void source_fingerprint_file(struct source *source, const struct source_file *file)
{
    source->names_hash = hash_text(source_file_base_name(file), source->names_hash);
    source->sizes_hash = hash_number(file->size, source->sizes_hash);
    source_add_file(source, file);
}

void source_add_file(struct source *source, const struct source_file *file)
{
    source->bytes += file->size;
    uint32_t written = file_version_pack(&file->version);
    source->times_hash = XXH64(&written, sizeof(written), source->times_hash);
    source->version = hash_number(file->version.key, source->version);
    source->full_version = hash_number(file->version.key, source->full_version);
}

void source_note_unchecked_listing(const struct source_request *request)
{
    if (request->has_unchecked_listing)
        *request->has_unchecked_listing = true;
}

int source_advance(const struct source_request *request, uint64_t count, struct error *error)
{
    struct cache_request progress = source_cache_request(request);
    return cache_advance(&progress, count, error);
}

int source_file_read_json(const struct source_file *file, size_t max_size, json_t **json,
                          struct error *error)
{
    if (file->size > max_size)
        return fail(error, EINVAL, "it is over %zu MiB", max_size / MIB);
    AUTO_FREE char *text = malloc(file->size + 1);
    if (!text)
        return fail_no_memory(error);
    if (source_file_read(file, text, file->size, 0, error) < 0)
        return error->code;
    json_error_t problem;
    *json = json_loadb(text, file->size, JSON_ALLOW_NUL, &problem);
    return *json ? 0 : fail(error, EBADMSG, "it is not JSON: %s", problem.text);
}

#include "source/source.h"

#include "common/util.h"
#include "source/derived/classes.h"
#include "source/derived/mixture.h"
#include "source/derived/split.h"
#include "source/tokens/tokens.h"
#include "store/patterns.h"

/* The image folder comes last, as it accepts any folder. */
static const struct source_format *const formats[] = {
    &mds_format,         &npy_format,      &webdataset_format,   &arrow_format,
    &huggingface_format, &manifest_format, &image_folder_format,
};

bool column_is_called(const struct column *column, const char *name)
{
    size_t length = strlen(name);
    if (!column->untyped)
        return strcmp(column->name, name) == 0;
    return strncasecmp(column->name, name, length) == 0 &&
           (!column->name[length] || strcmp(column->name + length, ".gz") == 0);
}

static int detect_format(const struct source_file *file, const struct source_format **format,
                         struct error *error)
{
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    if (!file->is_folder && source_file_read_head(file, head, error) < 0)
        return error_prefix(error, "%s", file->name);
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        int recognised = formats[i]->recognises(file, head, error);
        *format = formats[i];
        if (recognised)
            return MIN(recognised, 0);
    }
    return fail(error, EINVAL,
                "%s is not a dataset that feedd can read: give a folder of images, WebDataset "
                "shards, an MDS or Hugging Face folder, Arrow or .npy files, or a manifest. "
                "Tokens need feedd.Tokens, and text feedd.Text",
                file->name);
}

static int open_files(struct source_request request, const struct strings *patterns,
                      struct source **opened, struct error *error)
{
    AUTO(strings) struct strings paths = {0};
    for (size_t i = 0; i < patterns->count; i++) {
        if (pattern_expand(request.store, patterns->items[i], &paths, error) < 0)
            return error->code;
    }
    AUTO_FREE struct source_file *files = calloc(paths.count + 1, sizeof(*files));
    if (!files)
        return fail_no_memory(error);
    uint64_t bytes = 0;
    for (size_t i = 0; i < paths.count; i++) {
        if (source_advance(&request, 1, error) < 0 ||
            source_file_find(request.store, paths.items[i], &files[i], error) < 0)
            return error->code;
        bytes += files[i].size;
    }
    request.is_oversized = request.page_cache_room && bytes > request.page_cache_room;
    request.files = files;
    request.file_count = paths.count;
    request.path = files[0].name;
    bool has_unchecked_listing = false;
    request.has_unchecked_listing = &has_unchecked_listing;

    bool paired = json_is_true(json_object_get(request.options, "paired"));
    bool listed = json_object_get(request.options, "manifest") != NULL;
    const struct source_format *format = paired ? &paired_folders_format : &manifest_format;
    AUTO(source) struct source *source = NULL;
    if ((!paired && !listed && detect_format(&files[0], &format, error) < 0) ||
        format->open(&request, &source, error) < 0)
        return error->code;
    if (source->samples == 0)
        return fail(error, EINVAL, "%s%s has no samples", request.path,
                    paths.count > 1 ? ", like the other files," : "");
    for (size_t i = 0; i < paths.count; i++)
        source->place_hash = hash_text(paths.items[i], source->place_hash);
    source->has_unchecked_listing |= has_unchecked_listing;
    source->files = TAKE(files);
    source->paths = paths;
    paths = (struct strings){0};
    *opened = TAKE(source);
    return 0;
}

int source_open(struct source_request request, const struct strings *patterns,
                struct source **opened, struct error *error)
{
    if (patterns->count == 0)
        return fail(error, EINVAL, "the source must have at least one path");
    if (json_is_object(request.options) && json_object_size(request.options) == 0)
        request.options = NULL;
    if (json_object_get(request.options, "mix"))
        return mixture_open(request, patterns, opened, error);
    if (json_object_get(request.options, "classes"))
        return classes_open(request, patterns, opened, error);
    /* A token source applies the split itself, before it makes rows. */
    if (json_object_get(request.options, "tokens"))
        return tokens_open(request, patterns, opened, error);
    if (json_object_get(request.options, "split"))
        return split_open(request, patterns, opened, error);
    return open_files(request, patterns, opened, error);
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

#include "source/open.h"

#include "base/parallel.h"
#include "common/util.h"
#include "order/order.h"
#include "source/formats.h"

/* The image folder comes last, as it accepts any folder. */
static const struct source_format *const formats[] = {
    &file_list_format,   &mds_format,      &npy_format,     &webdataset_format,   &arrow_format,
    &huggingface_format, &manifest_format, &parquet_format, &image_folder_format,
};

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
    return fail(
        error, EINVAL,
        "%s is not a dataset that feedd can read: give a folder of images, WebDataset "
        "shards, an MDS or Hugging Face folder, Parquet, Arrow or .npy files, or a manifest. "
        "Tokens need feedd.Tokens, and text feedd.Text",
        file->name);
}

/* feedd.ImageFolder ignores a folder's metadata, and so does a state of order version 1. */
static bool wants_image_folder(const struct source_request *request)
{
    return request->files->is_folder &&
           (request->options || request->order_version == FIRST_ORDER_VERSION);
}

static bool wants_tar_index_files(const struct source_request *request)
{
    return json_object_get(request->options, "index_folder") ||
           json_object_get(request->options, "dali_index");
}

/* Returns NULL and sets the error if no format fits. */
static const struct source_format *choose_format(const struct source_request *request,
                                                 struct error *error)
{
    if (json_is_true(json_object_get(request->options, "paired")))
        return &paired_folders_format;
    if (json_object_get(request->options, "manifest"))
        return &manifest_format;
    if (json_object_get(request->options, "parquet_split"))
        return &parquet_format;
    const struct source_format *format = NULL;
    if (detect_format(request->files, &format, error) < 0)
        return NULL;
    if (format != &webdataset_format && wants_tar_index_files(request)) {
        fail(error, EINVAL, "%s is not a WebDataset shard: give tar files, as in 'shards/*.tar'",
             request->path);
        return NULL;
    }
    if (format == &parquet_format && json_object_get(request->options, "allow_empty"))
        return &image_folder_format;
    return format == &manifest_format && wants_image_folder(request) ? &image_folder_format
                                                                     : format;
}

struct finding {
    const struct source_request *request;
    const struct strings *paths;
    struct source_file *files;
};

static int find_file(void *context, size_t number, struct error *error)
{
    const struct finding *finding = context;
    return source_advance(finding->request, 1, error)
               ?: source_file_find(finding->request->store, finding->paths->items[number],
                                   &finding->files[number], error);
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
    if (parallel_for(paths.count, find_file, &(struct finding){&request, &paths, files}, error) < 0)
        return error->code;
    uint64_t bytes = 0;
    for (size_t i = 0; i < paths.count; i++)
        bytes += files[i].size;
    request.is_oversized = request.direct_io_threshold && bytes > request.direct_io_threshold;
    request.files = files;
    request.file_count = paths.count;
    request.path = files[0].name;
    bool has_unchecked_listing = false;
    request.has_unchecked_listing = &has_unchecked_listing;

    const struct source_format *format = choose_format(&request, error);
    if (!format)
        return error->code;
    AUTO(source) struct source *source = calloc(1, format->size);
    if (!source)
        return fail_no_memory(error);
    source->format = format;
    if (format->open(&request, source, error) < 0)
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
    request.open_inner = source_open;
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
    if (json_object_get(request.options, "rows"))
        return selection_open(request, patterns, opened, error);
    return open_files(request, patterns, opened, error);
}

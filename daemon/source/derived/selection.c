/*
 * Chosen rows of a dataset, in a chosen order, as a view of a Hugging Face Dataset has them. The
 * option is {"of": the dataset's rows}, and perhaps "range": [start, stop]. Without a range, the
 * last path is a file of the rows' numbers, each a little-endian uint64.
 */
#include <inttypes.h>

#include "common/util.h"
#include "source/formats.h"
#include "source/parts.h"

#define ROWS_AT_ONCE 65536

struct selection {
    struct source source;
    struct source *whole;
    uint64_t start;
    void *rows;     /* NULL for the range from `start` on */
    bool is_narrow; /* `rows` holds uint32_t, and otherwise uint64_t */
};

static const struct source *locate(const struct source *source, uint64_t *id)
{
    const struct selection *selection = CONTAINER_OF(source, struct selection, source);
    *id = !selection->rows       ? selection->start + *id
          : selection->is_narrow ? ((const uint32_t *)selection->rows)[*id]
                                 : ((const uint64_t *)selection->rows)[*id];
    return selection->whole;
}

static void invalidate(const struct source *source)
{
    source_invalidate(CONTAINER_OF(source, struct selection, source)->whole);
}

static void free_selection(struct source *source)
{
    struct selection *selection = CONTAINER_OF(source, struct selection, source);
    source_free(selection->whole);
    free(selection->rows);
    free(selection);
}

static const struct source_format selection_format = {
    .name = "selection of rows",
    .free = free_selection,
    .get = forward_get,
    .describe = forward_describe,
    .invalidate = invalidate,
    .locate = locate,
    .forwards_values = true,
};

static int keep_rows(struct selection *selection, const uint64_t *rows, size_t count,
                     struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (rows[i] >= selection->whole->samples)
            return fail(error, EBADMSG, "it lists row %" PRIu64 " of only %" PRIu64, rows[i],
                        selection->whole->samples);
        uint64_t id = selection->source.samples++;
        if (selection->is_narrow)
            ((uint32_t *)selection->rows)[id] = (uint32_t)rows[i];
        else
            ((uint64_t *)selection->rows)[id] = rows[i];
    }
    return 0;
}

/* Errors do not name the file. */
static int read_rows(struct selection *selection, const struct source_request *request,
                     const struct source_file *file, uint64_t *hash, struct error *error)
{
    uint64_t count = file->size / sizeof(uint64_t);
    if (count == 0 || file->size % sizeof(uint64_t))
        return fail(error, EBADMSG, "it is not a list of rows");
    selection->is_narrow = selection->whole->samples <= UINT32_MAX;
    selection->rows = calloc(count, selection->is_narrow ? sizeof(uint32_t) : sizeof(uint64_t));
    AUTO_FREE uint64_t *rows = calloc(ROWS_AT_ONCE, sizeof(*rows));
    if (!selection->rows || !rows)
        return fail_no_memory(error);
    AUTO(file_reader) struct file_reader reader = file_reader_for(file);
    for (uint64_t done = 0; done < count; done += ROWS_AT_ONCE) {
        size_t some = MIN(count - done, ROWS_AT_ONCE);
        if (file_read(&reader, rows, some * sizeof(*rows), done * sizeof(*rows), error) < 0 ||
            keep_rows(selection, rows, some, error) < 0 || source_advance(request, 1, error) < 0)
            return error->code;
        *hash = hash_numbers(rows, some, *hash);
    }
    return 0;
}

static int select_listed(struct selection *selection, const struct source_request *request,
                         const char *path, uint64_t *hash, struct error *error)
{
    struct source_file file;
    if (source_file_find(request->store, path, &file, error) < 0)
        return error->code;
    selection->source.samples = 0;
    return read_rows(selection, request, &file, hash, error) < 0 ? error_prefix(error, "%s", path)
                                                                 : 0;
}

static int select_range(struct selection *selection, json_t *range, uint64_t *hash,
                        struct error *error)
{
    json_int_t start, stop;
    if (json_unpack(range, "[II!]", &start, &stop) < 0 || start < 0 || stop <= start ||
        (uint64_t)stop > selection->whole->samples)
        return fail(error, EINVAL, "the range of rows must be a start and a stop in the dataset");
    selection->start = (uint64_t)start;
    selection->source.samples = (uint64_t)(stop - start);
    *hash = hash_number((uint64_t)stop, hash_number((uint64_t)start, 0));
    return 0;
}

int selection_open(struct source_request request, const struct strings *patterns,
                   struct source **opened, struct error *error)
{
    json_auto_t *option = json_incref(json_object_get(request.options, "rows"));
    json_int_t whole_rows;
    json_t *range = NULL;
    if (json_unpack(option, "{s:I, s?o !}", "of", &whole_rows, "range", &range) < 0)
        return fail(error, EINVAL, "rows takes \"of\", and a range or a last path that lists them");
    struct selection *selection = calloc(1, sizeof(*selection));
    if (!selection)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &selection->source;
    source->format = &selection_format;

    json_object_del(request.options, "rows");
    request.is_random |= !range;
    struct strings of_whole = {patterns->items, .count = patterns->count - !range};
    if (request.open_inner(request, &of_whole, &selection->whole, error) < 0 ||
        source_inherit(source, selection->whole, error) < 0)
        return error->code;
    const struct source *whole = selection->whole;
    if (whole->samples != (uint64_t)whole_rows)
        return fail(error, EINVAL,
                    "%s has changed: the Dataset's files had %lld rows, and have %" PRIu64
                    ". Load it again",
                    patterns->items[0], (long long)whole_rows, whole->samples);
    uint64_t hash = 0;
    if ((range ? select_range(selection, range, &hash, error)
               : select_listed(selection, &request, patterns->items[of_whole.count], &hash,
                               error)) < 0)
        return error->code;
    if (strings_extend(&source->classes, &whole->classes) < 0)
        return fail_no_memory(error);
    source->bytes = (uint64_t)((double)whole->bytes / (double)whole->samples *
                               (double)MIN(source->samples, whole->samples));
    source->names_hash = hash_number(hash, source->names_hash);
    source->place_hash = hash_number(hash, source->place_hash);
    *opened = TAKE(source);
    return 0;
}

/* NumPy .npy files side by side: each is a column, and row i of each makes sample i. */
#include "source/npy/arrays.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "source/formats.h"

struct arrays {
    struct source source;
    const struct source_file *files;
    struct npy_header *headers;
    struct column *columns;
    struct strings stems;
};

static int read_header(const struct source_file *file, struct npy_header *header,
                       struct error *error)
{
    for (size_t size = MIN(SOURCE_HEAD_SIZE, file->size);; size = header->data_offset) {
        AUTO_FREE uint8_t *bytes = malloc(size + 1);
        if (!bytes)
            return fail_no_memory(error);
        if (source_file_read(file, bytes, size, 0, error) < 0)
            return error->code;
        int result = npy_parse_header(bytes, size, header, error);
        if (result != -EAGAIN)
            return result;
        if (header->data_offset <= size || header->data_offset > file->size)
            return fail(error, EBADMSG, "it is cut short inside its header");
    }
}

static uint64_t row_size(const struct npy_header *header)
{
    return header->shape[0] ? header->data_size / (uint64_t)header->shape[0] : 0;
}

static int check_header(const struct npy_header *header, uint64_t file_size, struct error *error)
{
    if (header->fortran_order)
        return fail(error, EINVAL,
                    "it is in Fortran order, so its rows are not contiguous: save "
                    "numpy.ascontiguousarray() of it");
    if (header->ndim == 0)
        return fail(error, EINVAL, "it holds one number, not a row for each sample");
    uint64_t end = header->data_offset + header->data_size;
    if (file_size < end)
        return fail(error, EBADMSG,
                    "it is cut short in row %" PRIu64 ": its shape needs %" PRIu64
                    " bytes, and it has %" PRIu64,
                    (file_size - header->data_offset) / MAX(row_size(header), 1), end, file_size);
    /* As when a second array was appended, whose samples would be missed. */
    if (file_size > end)
        return fail(error, EBADMSG, "it has %" PRIu64 " bytes more than its shape needs",
                    file_size - end);
    return 0;
}

int arrays_read_header(const struct source_file *file, struct npy_header *header,
                       struct error *error)
{
    return read_header(file, header, error) ?: check_header(header, file->size, error);
}

static enum column_kind kind_of(const struct npy_header *header)
{
    enum dtype dtype = header->dtype;
    if (header->ndim == 1)
        return dtype_is_float(dtype) ? COLUMN_FLOAT : COLUMN_INT;
    int64_t channels = header->ndim == 3 ? 1 : header->ndim == 4 ? header->shape[3] : 0;
    bool is_image = dtype == DTYPE_UINT8 && (channels == 1 || channels == 3 || channels == 4);
    return is_image ? COLUMN_IMAGE : COLUMN_ARRAY;
}

static int add_column(struct arrays *dataset, const struct source_file *file, struct error *error)
{
    struct source *source = &dataset->source;
    struct npy_header *header = &dataset->headers[source->column_count];
    if (arrays_read_header(file, header, error) < 0)
        return error->code;
    const char *base = source_file_base_name(file);
    char *stem = strndup(base, strlen(base) - (has_extension(base, ".npy") ? strlen(".npy") : 0));
    if (strings_add(&dataset->stems, stem) < 0)
        return fail_no_memory(error);
    const struct column *twin = source_find_column(source, stem);
    if (twin)
        return fail(error, EINVAL, "it and %s would both be the column '%s'",
                    dataset->files[twin - source->columns].name, stem);
    if (header->shape[0] != dataset->headers[0].shape[0])
        return fail(error, EINVAL,
                    "it has %" PRId64 " rows, but %s has %" PRId64
                    ": each .npy file is a column of the same samples",
                    header->shape[0], dataset->files[0].name, dataset->headers[0].shape[0]);
    dataset->columns[source->column_count++] = (struct column){stem, .kind = kind_of(header)};
    source_fingerprint_file(source, file);
    return 0;
}

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return !file->is_folder &&
           (has_extension(file->name, ".npy") || npy_has_magic(head, SOURCE_HEAD_SIZE));
}

static int open_arrays(const struct source_request *request, struct source *source,
                       struct error *error)
{
    struct arrays *dataset = CONTAINER_OF(source, struct arrays, source);
    dataset->files = request->files;
    dataset->headers = calloc(request->file_count, sizeof(*dataset->headers));
    source->columns = dataset->columns = calloc(request->file_count, sizeof(*dataset->columns));
    if (!dataset->headers || !dataset->columns)
        return fail_no_memory(error);
    if (source_refuse_options(request, error) < 0)
        return error->code;
    for (size_t i = 0; i < request->file_count; i++) {
        if (add_column(dataset, &request->files[i], error) < 0)
            return error_prefix(error, "%s", request->files[i].name);
    }
    source->samples = (uint64_t)dataset->headers[0].shape[0];
    return 0;
}

static void free_arrays(struct source *source)
{
    struct arrays *dataset = CONTAINER_OF(source, struct arrays, source);
    strings_cleanup(&dataset->stems);
    free(dataset->headers);
    free(dataset->columns);
    free(dataset);
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct arrays *dataset = CONTAINER_OF(source, struct arrays, source);
    const struct column *found = source_find_column(source, column);
    if (!found)
        return -ENOENT;
    ptrdiff_t i = found - source->columns;
    const struct npy_header *header = &dataset->headers[i];
    value->dtype = header->dtype;
    value->ndim = header->ndim - 1;
    memcpy(value->shape, header->shape + 1, sizeof(value->shape));
    if (!(value->size = row_size(header)))
        return 0;
    int result = fetch_bytes(fetch, &dataset->files[i], header->data_offset + id * value->size,
                             value->size, &value->bytes, error);
    if (result < 0 || !header->swapped)
        return result;
    /* A copy, since another field may use the same bytes. */
    if (!(value->owned = malloc(value->size)))
        return fail_no_memory(error);
    value->bytes = memcpy(value->owned, value->bytes, value->size);
    npy_swap_bytes(value->owned, value->size, value->dtype);
    return 0;
}

static bool find_records(const struct source *source, uint64_t id, const char *column,
                         struct records *records)
{
    const struct arrays *dataset = CONTAINER_OF(source, struct arrays, source);
    const struct column *found = source_find_column(source, column);
    if (!found)
        return false;
    ptrdiff_t i = found - source->columns;
    const struct npy_header *header = &dataset->headers[i];
    *records = (struct records){
        .count = source->samples,
        .file = &dataset->files[i],
        .offset = header->data_offset,
        .stride = row_size(header),
        .size = row_size(header),
        .dtype = header->dtype,
        .ndim = header->ndim - 1,
    };
    memcpy(records->shape, header->shape + 1, sizeof(records->shape));
    return !header->swapped;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    source_file_path(&source->files[0], name->path);
    snprintf(name->label, sizeof(name->label), "row %" PRIu64, id);
}

const struct source_format npy_format = {
    .name = "NumPy",
    .size = sizeof(struct arrays),
    .recognises = recognises,
    .open = open_arrays,
    .free = free_arrays,
    .get = get,
    .describe = describe,
    .find_records = find_records,
};

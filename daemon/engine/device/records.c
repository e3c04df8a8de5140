#include "engine/device/records.h"

#include "engine/workers/sample.h"

static bool find_record(const struct source *source, const struct field *field, uint64_t id,
                        struct record *record)
{
    return source->format->find_record &&
           source->format->find_record(source, id, field->columns.items[0], record);
}

/* Why the field needs the CPU, or NULL if it does not. */
static const char *cpu_work_of(const struct pipeline *pipeline, const struct field *field)
{
    struct record record;
    if (field->type != &array_field)
        return "is not an Array";
    if (!find_record(pipeline->source, field, 0, &record))
        return "is not the rows of one .npy file in this machine's byte order";
    if (field->length_name)
        return "is padded or cut to a length";
    /* A stored bool may be any byte. */
    if (record.dtype != field->dtype || field->dtype == DTYPE_BOOL)
        return "has its numbers converted";
    if (field == pipeline->label)
        return "is mixed by batch_transform";
    return record.size ? NULL : "is empty";
}

uint64_t records_find_fields(const struct pipeline *pipeline, struct error *obstacle)
{
    if (pipeline->cache_table) {
        fail(obstacle, EINVAL, "cache= keeps the samples in host memory");
        return 0;
    }
    uint64_t fields = 0;
    const struct field *blamed = pipeline->fields;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        fields |= (uint64_t)!cpu_work_of(pipeline, field) << i;
        blamed = field->row_size > blamed->row_size ? field : blamed;
    }
    if (!fields)
        fail(obstacle, EINVAL, "every field needs the CPU: '%s' %s", blamed->name,
             cpu_work_of(pipeline, blamed));
    return fields;
}

struct record record_of(const struct pipeline *pipeline, const struct field *field, uint64_t id)
{
    struct record record = {0};
    find_record(pipeline->source, field, id, &record);
    return record;
}

static struct read_request request_for(const struct pipeline *pipeline, const struct record *record,
                                       char path[PATH_MAX], struct error *error)
{
    struct range range = {*record->file, record->offset, record->size};
    return read_request_for(pipeline, &range, path, error);
}

int record_open_direct(const struct pipeline *pipeline, const struct record *record,
                       struct error *error)
{
    char path[PATH_MAX];
    struct read_request request = request_for(pipeline, record, path, error);
    record->file->store->ops->prepare(record->file->store, &request);
    return read_open_direct(&request);
}

int record_read_on_host(const struct pipeline *pipeline, const struct record *record,
                        uint8_t *target, struct error *error)
{
    char path[PATH_MAX];
    struct read_request request = request_for(pipeline, record, path, error);
    request.data = target;
    return store_read(&request);
}

#include "engine/device/gds_route.h"

#include <assert.h>
#include <inttypes.h>

#include "base/log.h"
#include "common/text.h"
#include "common/util.h"
#include "engine/layout.h"
#include "engine/pipeline.h"
#include "engine/workers/sample.h"
#include "source/formats.h"
#include "source/parts.h"

static_assert(MAX_FIELDS <= GDS_MAX_FILES, "each field has a file");

struct gds_route {
    const struct pipeline *pipeline;
    struct ring *ring;
    uint64_t fields;
    _Atomic enum gds_mode mode;
    atomic_bool is_current;          /* from when it is opened until the copier ends */
    char obstacle[RING_REASON_SIZE]; /* written once, as it is turned off */

    pthread_mutex_t lock; /* guards `reader` against gds_route_interrupt() */
    struct gds_reader *reader;
};

/* Records: fields whose rows are byte ranges of a file, and so can go straight to a GPU. */

/* One sample's value in a file. */
struct record {
    const struct source_file *file; /* the same for the whole column, as are `dtype` and `size` */
    enum dtype dtype;
    uint64_t size;
    uint64_t offset;
};

/* Only there is each column sure to be the records of a single file. */
static bool is_from_npy(const struct source *source)
{
    uint64_t id = 0;
    while (source->format->locate && !source->format->list_parts)
        source = source->format->locate(source, &id);
    return source->format == &npy_format;
}

static bool find_record(const struct source *source, const struct field *field, uint64_t id,
                        struct record *record)
{
    const struct source *holder = source_holder_of(source, &id);
    AUTO(records) struct records records = {0};
    if (!source_find_records(holder, id, field->columns.items[0], &records))
        return false;
    *record =
        (struct record){records.file, records.dtype, records.size, records_offset_of(&records, id)};
    return true;
}

/* Why the field needs the CPU, or NULL if it does not. */
static const char *cpu_work_of(const struct pipeline *pipeline, const struct field *field)
{
    struct record record;
    if (field->type != &array_field)
        return "is not an Array";
    if (!is_from_npy(pipeline->source) || !find_record(pipeline->source, field, 0, &record))
        return "is not the rows of one .npy file in this machine's byte order";
    if (is_url(record.file->name))
        return "is in an object store";
    if (field->length_name)
        return "is padded or cut to a length";
    /* A stored bool may be any byte. */
    if (record.dtype != field->dtype || field->dtype == DTYPE_BOOL)
        return "has its numbers converted";
    if (field == pipeline->label)
        return "is mixed by batch_transform";
    return record.size ? NULL : "is empty";
}

/* A bit for each such field. If there is none, `obstacle` says why. */
static uint64_t records_find_fields(const struct pipeline *pipeline, struct error *obstacle)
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

/* The record of sample `id`, which must exist, for a field from records_find_fields(). */
static struct record record_of(const struct pipeline *pipeline, const struct field *field,
                               uint64_t id)
{
    struct record record = {0};
    find_record(pipeline->source, field, id, &record);
    assert(record.file);
    return record;
}

/* A request that checks the file as a worker's read does. Its errors omit the file's name. */
static struct read_request request_for(const struct pipeline *pipeline, const struct record *record,
                                       char path[PATH_MAX], struct error *error)
{
    struct range range = {*record->file, record->offset, record->size};
    return read_request_for(pipeline, &range, path, error);
}

/* Returns a descriptor opened with O_DIRECT, or a negative errno. */
static int record_open_direct(const struct pipeline *pipeline, const struct record *record,
                              struct error *error)
{
    char path[PATH_MAX];
    struct read_request request = request_for(pipeline, record, path, error);
    record->file->store->ops->prepare(record->file->store, &request);
    return read_open_direct(&request);
}

static int record_read_on_host(const struct pipeline *pipeline, const struct record *record,
                               uint8_t *target, struct error *error)
{
    char path[PATH_MAX];
    struct read_request request = request_for(pipeline, record, path, error);
    request.data = target;
    return store_read(&request);
}

/* Removes the lowest bit from `*fields`, and returns its field. */
static const struct field *next_field(const struct pipeline *pipeline, uint64_t *fields)
{
    const struct field *field = &pipeline->fields[__builtin_ctzll(*fields)];
    *fields &= *fields - 1;
    return field;
}

uint64_t gds_route_device_bytes(const struct pipeline *pipeline)
{
    uint64_t ranges = 0, bytes = 0;
    for (uint64_t left = records_find_fields(pipeline, &(struct error){0}); left;) {
        bytes += pipeline->batch_size * next_field(pipeline, &left)->row_size;
        ranges += pipeline->batch_size;
    }
    return gds_reader_buffer_size(ranges, bytes);
}

struct gds_route *gds_route_new(const struct pipeline *pipeline, struct ring *ring)
{
    struct gds_route *route = malloc(sizeof(*route));
    if (route)
        *route = (struct gds_route){pipeline, ring, .lock = PTHREAD_MUTEX_INITIALIZER};
    return route;
}

void gds_route_free(struct gds_route *route)
{
    free(route);
}

uint64_t gds_route_fields(const struct gds_route *route)
{
    return route && route->mode != GDS_OFF ? route->fields : 0;
}

void gds_route_describe(const struct gds_route *route, Wire__StreamStatus *status)
{
    if (!route->is_current)
        return;
    enum gds_mode mode = route->mode;
    status->gds = (char *)gds_mode_name(mode);
    status->gds_reason = (char *)(mode == GDS_OFF ? route->obstacle : gds_mode_reason(mode));
}

void gds_route_interrupt(struct gds_route *route)
{
    if (!route)
        return;
    pthread_mutex_lock(&route->lock);
    if (route->reader)
        gds_reader_interrupt(route->reader);
    pthread_mutex_unlock(&route->lock);
}

static struct gds_reader *swap_reader(struct gds_route *route, struct gds_reader *reader)
{
    pthread_mutex_lock(&route->lock);
    struct gds_reader *former = route->reader;
    route->reader = reader;
    pthread_mutex_unlock(&route->lock);
    return former;
}

struct gds_reader *gds_route_take_reader(struct gds_route *route)
{
    if (!route)
        return NULL;
    route->is_current = false;
    return swap_reader(route, NULL);
}

static void announce(struct gds_route *route, enum gds_mode mode)
{
    route->mode = mode;
    route->is_current = true;
    ring_set_gds_mode(route->ring, mode, route->obstacle);
}

/* Once at most. */
static void turn_off(struct gds_route *route, const struct error *cause)
{
    gds_reader_free(swap_reader(route, NULL));
    text_escape(route->obstacle, sizeof(route->obstacle), cause->text);
    announce(route, GDS_OFF);
}

static int open_reader(struct gds_route *route, const struct import *import, enum gds_mode *mode,
                       struct error *error)
{
    const struct pipeline *pipeline = route->pipeline;
    struct gds_reader *reader = NULL;
    if (!(route->fields = records_find_fields(pipeline, error)) ||
        gds_reader_new(import, gds_route_device_bytes(pipeline), &reader, mode, error) < 0)
        return error->code;
    swap_reader(route, reader);
    for (uint64_t left = route->fields; left;) {
        struct record record = record_of(pipeline, next_field(pipeline, &left), 0);
        int fd = record_open_direct(pipeline, &record, error);
        if (fd < 0 || gds_reader_add_file(reader, fd, error) < 0)
            return error_prefix(error, "%s", record.file->name);
    }
    return 0;
}

int gds_route_open(struct gds_route *route, const struct import *import, struct error *error)
{
    struct error obstacle;
    enum gds_mode mode = GDS_OFF;
    int result = open_reader(route, import, &mode, &obstacle);
    if (result == -ENOTRECOVERABLE) {
        *error = obstacle;
        return result;
    }
    if (result < 0)
        turn_off(route, &obstacle);
    else
        announce(route, mode);
    return 0;
}

/* The workers have checked the ids, but the client can write to the slot. */
static int find_row(const struct batch *batch, const struct field *field, uint32_t row,
                    uint64_t *id, struct record *record, struct error *error)
{
    const struct pipeline *pipeline = batch->pipeline;
    const volatile uint64_t *ids = (const uint64_t *)(batch->slot + pipeline->layout.ids_offset);
    *id = ids[row];
    if (*id >= pipeline->source->samples)
        return fail(error, EINVAL, "index %" PRId64 " is not in the dataset", (int64_t)*id);
    *record = record_of(pipeline, field, *id);
    return 0;
}

static void note_reading(struct batch *batch, uint64_t id, const struct record *record)
{
    char path[PATH_MAX];
    source_file_path(record->file, path);
    note_write(batch->copy_note, NOTE_READING, id, "", path);
}

/* Rows that follow each other in the file make one extent. */
static int queue_field(struct gds_reader *reader, struct batch *batch, const struct field *field,
                       unsigned file, struct error *error)
{
    struct gds_extent run = {file, .device_offset = batch->copy.device_offset + field->offset};
    for (uint32_t row = 0; row < batch->request.rows; row++) {
        uint64_t id;
        struct record record;
        if (find_row(batch, field, row, &id, &record, error) < 0)
            return error->code;
        if (row == 0 && file == 0)
            note_reading(batch, id, &record);
        if (record.offset != run.file_offset + run.size) {
            if (gds_reader_queue(reader, run, error) < 0)
                return error->code;
            run = (struct gds_extent){file, record.offset, run.device_offset + run.size, 0};
        }
        run.size += record.size;
    }
    return gds_reader_queue(reader, run, error);
}

static int read_by_cufile(struct gds_reader *reader, struct batch *batch, struct error *error)
{
    unsigned file = 0;
    for (uint64_t left = batch->gds_fields; left; file++) {
        if (queue_field(reader, batch, next_field(batch->pipeline, &left), file, error) < 0)
            return error->code;
    }
    if (gds_reader_flush(reader, error) < 0)
        return error->code;
    struct gds_totals totals = gds_reader_take_totals(reader);
    batch->copy.bytes_read_gds = totals.bytes;
    work_share(&batch->work, &(struct work){.reads = totals.reads,
                                            .bytes_read = totals.bytes,
                                            .read_ns = totals.read_ns});
    return 0;
}

/* With a failed read, `path` is set and the error is worded as a worker's would be. */
static int read_row_on_host(struct batch *batch, const struct field *field, uint32_t row,
                            char path[PATH_MAX], struct error *error)
{
    const struct pipeline *pipeline = batch->pipeline;
    uint64_t id, began = now_ns();
    struct record record;
    if (!batch_is_wanted(batch))
        return fail(error, ECANCELED, "the daemon closed the stream");
    if (find_row(batch, field, row, &id, &record, error) < 0)
        return error->code;
    note_reading(batch, id, &record);
    if (record_read_on_host(pipeline, &record, field_row(field, batch->slot, row), error) == 0) {
        work_share(
            &batch->work,
            &(struct work){.reads = 1, .bytes_read = record.size, .read_ns = now_ns() - began});
        return 0;
    }
    struct sample_name name = {0};
    pipeline->source->format->describe(pipeline->source, id, &name);
    source_file_path(record.file, path);
    return error_prefix(error, "%s", name.label);
}

/* Only for the few batches that were under way when the route was turned off. */
static bool read_on_host(struct batch *batch)
{
    struct error error;
    char path[PATH_MAX] = "";
    for (uint64_t left = batch->gds_fields; left;) {
        const struct field *field = next_field(batch->pipeline, &left);
        for (uint32_t row = 0; row < batch->request.rows; row++) {
            if (read_row_on_host(batch, field, row, path, &error) < 0) {
                report_fatal(&batch->report, row, *path ? path : NULL, &error);
                return false;
            }
        }
    }
    return true;
}

static int upload_part(struct batch *batch, uint64_t start, uint64_t end, struct import *import,
                       struct error *error)
{
    if (start == end)
        return 0;
    struct copy *copy = &batch->copy;
    uint64_t began = now_ns();
    int result =
        import_copy(import, copy->device_offset + start, batch->slot + start, end - start, error);
    copy->size += end - start;
    copy->spent_ns += now_ns() - began;
    return result;
}

/* Uploads the whole slot except `fields`, which lie in the slot in field order. */
static int upload_around(struct batch *batch, uint64_t fields, struct import *import,
                         struct error *error)
{
    const struct pipeline *pipeline = batch->pipeline;
    note_write(batch->copy_note, NOTE_COPYING, 0, "", "");
    uint64_t start = 0;
    while (fields) {
        const struct field *field = next_field(pipeline, &fields);
        if (upload_part(batch, start, field->offset, import, error) < 0)
            return error->code;
        start = align_up(field->offset + pipeline->batch_size * field->row_size, TENSOR_ALIGNMENT);
    }
    return upload_part(batch, start, pipeline->layout.payload_size, import, error);
}

int gds_route_deliver(struct gds_route *route, struct batch *batch, struct import *import,
                      struct error *error)
{
    batch->copy.size = 0;
    if (route->reader && batch_is_wanted(batch)) {
        int result = read_by_cufile(route->reader, batch, error);
        if (result == 0)
            return upload_around(batch, batch->gds_fields, import, error);
        if (result == -ECANCELED || result == -ENOTRECOVERABLE)
            return result;
        turn_off(route, error);
        log_fault(BLAME_SYSTEM, "going on without GPUDirect Storage: %s", route->obstacle);
    }
    return read_on_host(batch) ? upload_around(batch, 0, import, error) : 0;
}

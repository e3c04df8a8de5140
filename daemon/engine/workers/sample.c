#include "engine/workers/sample.h"

#include <stdio.h>

#include "field/image.h"

/* A source that needs more reads than this is looping on damaged data. */
#define MAX_READS_PER_FIELD 64

static int fail_missing(const struct sample *sample, const struct source *source,
                        const struct field *field, struct error *error)
{
    struct sample_name name = {0};
    source->format->describe(source, sample->id, &name);
    return fail(error, EBADMSG, "it has no '%s'%s%s", field->key, *name.fields ? ", only " : "",
                name.fields);
}

static int get_value(struct sample *sample, const struct source *source, const struct field *field,
                     struct value *value, struct error *error)
{
    if (field->type->gather)
        return field->type->gather(field, sample->id, &sample->fetch, value, error);
    for (size_t i = 0; i < field->columns.count; i++) {
        int result = source->format->get(source, sample->id, field->columns.items[i],
                                         &sample->fetch, value, error);
        if (value->is_null && field->takes_null)
            result = error->code = 0;
        if (result == 0)
            value->bytes = value->bytes ?: value->inline_;
        if (result == 0 && field->type->annotate)
            result = field->type->annotate(field, sample->id, &sample->fetch, value, error);
        if (result == 0)
            return 0;
        value_cleanup(value);
        if (result != -ENOENT)
            return result;
    }
    return fail_missing(sample, source, field, error);
}

/* Gets one field's value. Drops a seek table made from another file, and gets the whole value. */
static int get_field(struct sample *sample, const struct pipeline *pipeline, unsigned index,
                     struct error *error)
{
    struct value *value = &sample->values[index];
    struct seek_hint *hint = sample->hints ? &sample->hints[index] : NULL;
    sample->fetch.excerpt = hint ? hint->excerpt : (struct excerpt){0};
    int result = get_value(sample, pipeline->source, &pipeline->fields[index], value, error);
    if (result < 0 || !hint || !hint->record || seek_hint_fits(hint, value))
        return result;
    seek_hint_drop(hint);
    value_cleanup(value);
    return get_field(sample, pipeline, index, error);
}

bool sample_look_up(struct sample *sample, const struct pipeline *pipeline, struct draw_key key,
                    bool may_block)
{
    bool done = true;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        if (field->seek_store && !sample->hints)
            sample->hints = calloc(pipeline->field_count, sizeof(*sample->hints));
        if (sample->hints)
            done &= seek_hint_look_up(&sample->hints[i], field, sample->id, key, may_block);
    }
    return done;
}

/* A listed file's version has no key. */
static uint64_t identity_of(const struct source_file *file)
{
    return file_version_is_whole(&file->version) ? file->version.key + file->device : 0;
}

struct read_request read_request_for(const struct pipeline *pipeline, const struct range *range,
                                     char path[PATH_MAX], struct error *error)
{
    const struct source_file *file = &range->file;
    bool may_be_outdated =
        pipeline->source->has_unchecked_listing && !file_version_is_whole(&file->version);
    source_file_path(file, path);
    return (struct read_request){
        .store = file->is_copy ? file->store : pipeline->store,
        .path = path,
        .offset = range->offset,
        .length = range->length,
        .file_size = file->size,
        .version = file->version,
        .tolerated_before_ns = may_be_outdated ? pipeline->first_opened_ns : 0,
        .is_local = file->is_local,
        .identity = identity_of(file),
        .error = error,
    };
}

void sample_find_ranges(struct sample *sample, const struct pipeline *pipeline)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        AUTO(value) struct value value = {0};
        struct error ignored; /* the sample's own job meets it again */
        if (!image_field_first_view(field))
            get_value(sample, pipeline->source, field, &value, &ignored);
    }
}

int sample_gather(struct sample *sample, const struct pipeline *pipeline, unsigned first,
                  unsigned end, struct read_request *read, struct error *error)
{
    if (!sample->values &&
        !(sample->values = calloc(pipeline->field_count, sizeof(*sample->values))))
        return fail_no_memory(error);
    sample->fetch.wanted_count = 0;
    bool incomplete = false;
    for (unsigned i = first; i < end; i++) {
        const struct field *field = &pipeline->fields[i];
        const struct field *first_view = image_field_first_view(field);
        if (sample->omitted_fields >> i & 1 ||
            (first_view && first_view >= pipeline->fields + first))
            continue;
        int result = sample->values[i].bytes ? 0 : get_field(sample, pipeline, i, error);
        incomplete |= result == -EAGAIN;
        if (result < 0 && result != -EAGAIN)
            return field_blame(field, error);
    }
    if (!incomplete)
        return 0;
    sample->reads++;
    if (sample->fetch.wanted_count == 0 ||
        ++sample->fetch.rounds > MAX_READS_PER_FIELD * (end - first))
        return fail(error, EBADMSG, "its values cannot be found in %u reads", sample->reads);

    sample->range = fetch_next_range(&sample->fetch);
    *read = read_request_for(pipeline, &sample->range, sample->path, error);
    return -EAGAIN;
}

uint8_t *sample_read_buffer(struct sample *sample)
{
    return fetch_add_chunk(&sample->fetch, &sample->range);
}

bool sample_accept_new_size(struct sample *sample, const struct read_request *read)
{
    if (read->error->code != -EIO || !read_found_listing_outdated(read))
        return false;
    struct source_file file = sample->range.file;
    file.size = read->found_size;
    if (!fetch_correct_file(&sample->fetch, &file)) {
        fail_no_memory(read->error);
        return false;
    }
    read->error->code = 0;
    return true;
}

static int fill_field(const struct field *field, struct field_worker *worker,
                      const struct field_input *input, struct field_output output,
                      struct error *error)
{
    int64_t length = 0;
    output.data = field_row(field, output.slot, output.row);
    output.length = &length;
    if (field->type->fill(field, worker, input, output, error) < 0)
        return field_blame(field, error);
    if (field->length_name)
        memcpy(output.slot + field->lengths_offset + output.row * sizeof(length), &length,
               sizeof(length));
    return 0;
}

int sample_fill(const struct sample *sample, const struct pipeline *pipeline,
                struct field_worker *worker, struct draw_key key, uint8_t *slot,
                struct ragged_pool *pool, uint32_t row, struct error *error)
{
    struct image_size stored_sizes[MAX_FIELDS];
    /* Masks are filled in a second round, since they need the sizes of their images. */
    for (unsigned turn = 0; turn < 2 * pipeline->field_count; turn++) {
        unsigned i = turn % pipeline->field_count;
        const struct field *field = &pipeline->fields[i], *image = mask_field_image(field);
        if (sample->omitted_fields >> i & 1 || (image != NULL) != (turn != i) ||
            image_field_first_view(field))
            continue;
        struct field_input input = {&sample->values[i], key,
                                    .hint = sample->hints ? &sample->hints[i] : NULL,
                                    .id = sample->id};
        if (image)
            input.followed_size = stored_sizes[image - pipeline->fields];
        struct field_output output = {
            .pool = pool, .slot = slot, .row = row, .stored_size = &stored_sizes[i]};
        if (fill_field(field, worker, &input, output, error) < 0)
            return error->code;
    }
    return 0;
}

bool sample_drop_tables(struct sample *sample, const struct pipeline *pipeline)
{
    bool dropped = false;
    for (unsigned i = 0; sample->hints && i < pipeline->field_count; i++) {
        if (!sample->hints[i].record)
            continue;
        seek_hint_drop(&sample->hints[i]);
        value_cleanup(&sample->values[i]);
        dropped = true;
    }
    return dropped;
}

void sample_reset(struct sample *sample, const struct pipeline *pipeline)
{
    for (unsigned i = 0; sample->values && i < pipeline->field_count; i++)
        value_cleanup(&sample->values[i]);
    for (unsigned i = 0; sample->hints && i < pipeline->field_count; i++)
        seek_hint_drop(&sample->hints[i]);
    free(TAKE(sample->values));
    free(TAKE(sample->hints));
    fetch_cleanup(&sample->fetch);
    sample->reads = 0;
}

void sample_blame(const struct sample *sample, const struct pipeline *pipeline, char path[PATH_MAX],
                  struct error *error)
{
    struct sample_name name = {0};
    pipeline->source->format->describe(pipeline->source, sample->id, &name);
    if (*name.label)
        error_prefix(error, "%s", name.label);
    /* A sample may span files, and one that cannot be read is the one to name. */
    bool read_failed = (error->code == -EIO || error->code == -ECOMM) && sample->reads > 0;
    if (read_failed && error->code == -EIO)
        source_invalidate(pipeline->source);
    snprintf(path, PATH_MAX, "%s", read_failed ? sample->path : sample->fetch.blamed_path ?: name.path);
}

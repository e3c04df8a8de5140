#include "field/field.h"

#include <string.h>

#include "cache/disk/seek_store.h"
#include "common/util.h"
#include "decode/audio/audio.h"
#include "source/formats.h"
#include "source/parts.h"

int field_worker_init(struct field_worker *worker, struct budget *large_images)
{
    *worker = (struct field_worker){decoder_new(), transformer_new(), .large_images = large_images};
    return worker->decoder && worker->transformer ? 0 : -ENOMEM;
}

void field_worker_cleanup(struct field_worker *worker)
{
    decoder_free(TAKE(worker->decoder));
    transformer_free(TAKE(worker->transformer));
    vorbis_setup_free(TAKE(worker->vorbis_setup));
    free(TAKE(worker->held));
}

int field_open_seek_store(struct field *field, struct source *source, struct disk_cache *cache,
                          struct error *error)
{
    if (!cache || !field->type->open_seek_store)
        return 0;
    return field->type->open_seek_store(field, source, cache, error);
}

void field_cleanup(struct field *field)
{
    if (field->state && field->type->cleanup)
        field->type->cleanup(field);
    seek_store_free(field->seek_store);
    free(field->state);
    free(field->name);
    free(field->key);
    strings_cleanup(&field->columns);
    free(field->measured_on);
    free(field->length_name);
}

const struct column *field_column_of(const struct field *field, uint64_t id)
{
    const struct source *part = source_part_of(field->source, &id);
    if (part == field->source)
        return field->column;
    for (size_t i = 0; i < field->columns.count; i++) {
        const struct column *column = source_find_column(part, field->columns.items[i]);
        if (column)
            return column;
    }
    return NULL;
}

uint64_t field_hash(const struct field *field, uint64_t seed)
{
    uint64_t hash = hash_number(field->columns.count, seed);
    for (size_t i = 0; i < field->columns.count; i++)
        hash = hash_text(field->columns.items[i], hash);
    return field->type->hash_options ? field->type->hash_options(field, hash) : hash;
}

bool field_copy_takes(const struct field_copy *copy, const struct records *records)
{
    bool fits =
        records->ndim == copy->ndim && !(copy->refuses_floats && dtype_is_float(records->dtype));
    for (unsigned dim = 0; fits && dim < copy->ndim; dim++)
        fits = records->shape[dim] == copy->shape[dim];
    return fits;
}

int field_blame(const struct field *field, struct error *error)
{
    bool is_whole_file = field->source->format == &image_folder_format;
    return is_whole_file ? error->code : error_prefix(error, "field '%s'", field->name);
}

size_t field_count_copies(const struct field *field)
{
    struct field_copy copy;
    unsigned count = 0;
    while (field->type->describe_copy && field->type->describe_copy(field, count, &copy))
        count++;
    return count;
}

#include "field/baseline_copy.h"

#include <xxhash.h>

#include "base/large_buffer.h"
#include "cache/disk/seek_store.h"
#include "common/util.h"

/* Reading the original's end shows its version, and nearly any change that left that alone. */
#define TAIL_SIZE KIB

/* Stored in place of a seek table. The copy itself is in a store of its own. */
struct copy_record {
    uint32_t zero;       /* where a seek table has its size */
    uint32_t table_size; /* 0 if the file can have no copy, so that later reads do not try again */
    uint64_t original_size, tail_checksum;
    uint8_t table[];
};

bool baseline_copy_take_record(struct seek_hint *hint)
{
    const struct copy_record *record = (const void *)hint->record->table;
    size_t size = hint->record->table_size;
    if (size < sizeof(*record) || record->zero != 0 || record->table_size != size - sizeof(*record))
        return false;
    hint->copy = record;
    hint->table = seek_table_from(record->table, record->table_size);
    return true;
}

void baseline_copy_plan(struct seek_hint *hint, struct byte_span span)
{
    uint64_t size = hint->copy->original_size, tail = MIN(size, TAIL_SIZE);
    hint->copy_span = span;
    hint->excerpt = (struct excerpt){size, size - tail, tail};
}

static uint64_t tail_checksum(const struct value *original)
{
    size_t tail = MIN(original->size, TAIL_SIZE);
    return XXH3_64bits(original->bytes + original->size - tail, tail);
}

int baseline_copy_read(struct seek_store *copies, const struct field_input *original,
                       struct value *copy, struct error *error)
{
    const struct seek_hint *hint = original->hint;
    struct byte_span span = hint->copy_span;
    uint8_t *bytes = large_buffer_new(span.size);
    if (!bytes)
        return fail_no_memory(error);
    *copy = (struct value){bytes, span.size, .excerpt_offset = span.offset, .owned = bytes};
    if (tail_checksum(original->value) != hint->copy->tail_checksum ||
        !seek_store_read_part(copies, hint->id, span.offset, span.size, bytes))
        return fail(error, ESTALE, "its baseline copy does not fit it");
    return 0;
}

static void keep_record(const struct field *field, const struct field_input *original,
                        const struct seek_table *table)
{
    size_t table_size = table ? seek_table_size(table) : 0;
    AUTO_FREE struct copy_record *record = malloc(sizeof(*record) + table_size);
    if (!record)
        return;
    *record = (struct copy_record){.table_size = (uint32_t)table_size,
                                   .original_size = original->value->size,
                                   .tail_checksum = tail_checksum(original->value)};
    if (table)
        memcpy(record->table, table, table_size);
    seek_hint_keep(field->seek_store, original, record, sizeof(*record) + table_size);
}

bool baseline_copy_make(const struct field *field, struct seek_store *copies,
                        const struct picture *picture, struct field_worker *worker,
                        const struct field_input *original, struct value *copy)
{
    size_t size = MIN(picture->header.copy_bytes, SEEK_STORE_MAX_TABLE);
    if (!size || !seek_hint_can_keep(copies, original) ||
        !seek_hint_can_keep(field->seek_store, original) || original->hint->copy)
        return false;
    size_t claim = picture_claim_memory(worker, picture->header.scratch_bytes + size);
    AUTO_FREE uint8_t *bytes = malloc(size);
    const struct value *file = original->value;
    int result = bytes ? jpeg_copy_as_baseline(file->bytes, file->size, bytes, &size) : -ENOMEM;
    budget_release(worker->large_images, claim);
    if (result == -ENOTSUP)
        keep_record(field, original, NULL);
    if (result < 0)
        return false;
    *copy = (struct value){bytes, .size = size};
    copy->owned = TAKE(bytes);
    return true;
}

void baseline_copy_keep(const struct field *field, struct seek_store *copies,
                        const struct field_input *original, const struct value *copy,
                        const struct seek_table *table)
{
    if (table)
        seek_hint_keep(copies, original, copy->bytes, copy->size);
    if (!seek_store_is_paused(copies))
        keep_record(field, original, table);
}

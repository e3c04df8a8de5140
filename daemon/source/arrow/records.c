#include "source/arrow/records.h"

/* The buffer of a number's array that follows its validity bits. */
#define VALUES 1

static bool has_all_items(const struct batch *batch, size_t field, uint64_t count)
{
    struct batch_array array = batch_array(batch->record, field);
    return array.nulls == 0 && array.length >= count && !batch->schema->fields[field].key_dtype;
}

static bool take_tensor_shape(const struct tensor_type *tensor, struct records *records)
{
    if (tensor->is_permuted || records->ndim != 1)
        return false;
    records->ndim = tensor->ndim;
    for (unsigned dim = 0; dim < tensor->ndim; dim++)
        records->shape[dim] = tensor->shape[dim];
    return true;
}

/* Moves `*field` down to the numbers, and sets the shape of a value and the count of all items. */
static bool find_numbers(const struct batch *batch, size_t *field, uint64_t *items,
                         struct records *records)
{
    const struct arrow_field *fields = batch->schema->fields;
    const struct tensor_type *tensor = NULL;
    for (; has_all_items(batch, *field, *items); ++*field) {
        const struct arrow_field *level = &fields[*field];
        if (level->layout == LAYOUT_NUMBER)
            return !tensor || !tensor->ndim || take_tensor_shape(tensor, records);
        if (level->layout != LAYOUT_FIXED_LIST || records->ndim == VALUE_MAX_DIMS ||
            __builtin_mul_overflow(*items, level->width, items))
            return false;
        records->shape[records->ndim++] = level->width;
        tensor = &level->tensor;
    }
    return false;
}

bool batch_find_records(const struct batch *batch, size_t field, struct records *records)
{
    uint64_t items = records->count = batch_array(batch->record, field).length, size;
    if (items == 0 || !find_numbers(batch, &field, &items, records))
        return false;
    records->dtype = batch->schema->fields[field].dtype;
    if (records->dtype == DTYPE_BOOL || /* stored as bits */
        __builtin_mul_overflow(items, dtype_size(records->dtype), &size))
        return false;
    records->size = records->stride = size / records->count;
    return buffer_place_records(&batch->reader, batch_array(batch->record, field).buffers[VALUES],
                                size, records);
}

/*
 * The Offsets field: where the documents of a batch of tokens end, as one vector. Each row first
 * gets its own ends after one spare element, and join() then compacts the rows in place.
 */
#include "common/util.h"
#include "field/value.h"

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    if (!field->column || field->column->kind != COLUMN_OFFSETS)
        return fail(error, EINVAL, "field '%s': Offsets takes only the cu_seqlens of tokens",
                    field->name);
    field->dtype = DTYPE_INT32;
    field->ndim = 1;
    field->shape[0] = (int64_t)field->column->length + 1;
    field->strides[0] = 1;
    return field_refuse_options(field, options, error);
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    const struct value *ends = input->value;
    if (ends->dtype != DTYPE_INT32 || ends->size >= field->row_size)
        return field_refuse_value(field, ends, "the cu_seqlens of tokens", error);
    memcpy(output.data + sizeof(int32_t), ends->bytes, ends->size);
    return 0;
}

/* The client can write to the slot, so no loop may depend on its content to end. */
static uint64_t join(const struct field *field, uint8_t *slot, uint32_t rows)
{
    uint32_t seq_len = (uint32_t)field->shape[0] - 1;
    uint32_t *joined = (uint32_t *)field_row(field, slot, 0);
    uint64_t count = 1;
    joined[0] = 0;
    for (uint32_t row = 0; row < rows; row++) {
        const uint32_t *ends = (const uint32_t *)field_row(field, slot, row);
        for (uint32_t i = 1, end = 0; i <= seq_len && end < seq_len; i++) {
            end = ends[i];
            joined[count++] = row * seq_len + end;
        }
    }
    return count;
}

const struct field_type offsets_field = {"Offsets", COLUMN_OFFSETS, .configure = configure,
                                         .fill = fill, .join = join};

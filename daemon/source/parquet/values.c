#include "source/parquet/values.h"

#include <inttypes.h>

/* Larger values go to the copy at once, so that no dictionary and no batch holds them in memory. */
#define MAX_HELD_VALUE (16 * KIB)

struct entry {
    uint32_t offset, size;
    bool is_place;
};

static int fail_damaged(struct error *error)
{
    return fail(error, EBADMSG, "a page's values are damaged");
}

void values_start_page(struct values *values, uint64_t encoding)
{
    values->encoding = encoding == ENCODING_OLD_DICTIONARY ? ENCODING_DICTIONARY : encoding;
    values->is_started = false;
    values->taken = values->joined.size = 0;
}

static bool suits(uint64_t encoding, enum physical_type type)
{
    switch (encoding) {
    case ENCODING_RLE:
        return type == PHYSICAL_BOOLEAN;
    case ENCODING_DELTA:
        return type == PHYSICAL_INT32 || type == PHYSICAL_INT64;
    case ENCODING_DELTA_LENGTHS:
        return type == PHYSICAL_BYTES;
    case ENCODING_DELTA_BYTES:
        return type == PHYSICAL_BYTES || type == PHYSICAL_FIXED_BYTES;
    case ENCODING_SPLIT:
        return type != PHYSICAL_BYTES && type != PHYSICAL_BOOLEAN;
    default:
        return encoding == ENCODING_PLAIN || encoding == ENCODING_DICTIONARY;
    }
}

/* Plain values are taken from the body as they are needed. Other encodings need all the page. */
static int start(struct values *values, struct error *error)
{
    struct cursor *input = &values->input;
    if (!suits(values->encoding, values->leaf->physical))
        return fail(error, EINVAL,
                    "it has the encoding %" PRIu64 ", which feedd cannot read for its type",
                    values->encoding);
    values->is_started = true;
    if (values->encoding == ENCODING_PLAIN && values->leaf->physical != PHYSICAL_BOOLEAN)
        return 0;
    if (body_take(values->body, body_left(values->body), input, error) < 0)
        return error->code;
    switch (values->encoding) {
    case ENCODING_PLAIN:
        values->flags = (struct packed_bits){*input, 0, 1};
        break;
    case ENCODING_RLE:
        values->runs = (struct runs){cursor_take(input, cursor_number(input, 4)), .width = 1};
        break;
    case ENCODING_DICTIONARY:
        values->runs = (struct runs){.width = (unsigned)cursor_number(input, 1)};
        values->runs.input = *input;
        break;
    case ENCODING_SPLIT:
        return cursor_left(input) % values->leaf->stored_width ? fail_damaged(error) : 0;
    case ENCODING_DELTA_BYTES:
        values->prefixes = deltas_over(*input);
        *input = deltas_rest(values->prefixes);
        __attribute__((fallthrough));
    default:
        values->numbers = deltas_over(*input);
        *input = deltas_rest(values->numbers);
    }
    return 0;
}

static struct cursor as_bytes(struct values *values, uint64_t number, bool is_damaged)
{
    values->number = number;
    struct cursor bytes = cursor_over((const uint8_t *)&values->number, values->leaf->stored_width);
    bytes.damaged = is_damaged;
    return bytes;
}

static void set_place(const struct values *values, struct stored_value *value)
{
    *value = (struct stored_value){
        cursor_over((const uint8_t *)&values->place, sizeof(values->place)), true};
}

static int next_plain(struct values *values, struct stored_value *value, struct error *error)
{
    if (values->leaf->physical == PHYSICAL_BOOLEAN) {
        uint64_t flag = packed_bits_next(&values->flags, &values->input.damaged);
        value->bytes = as_bytes(values, flag, values->input.damaged);
        return 0;
    }
    if (values->leaf->physical != PHYSICAL_BYTES)
        return body_take(values->body, values->leaf->stored_width, &value->bytes, error);
    if (body_take(values->body, 4, &value->bytes, error) < 0)
        return error->code;
    size_t size = cursor_number(&value->bytes, 4);
    if (body_take(values->body, size, &value->bytes, error) < 0)
        return error->code;
    if (values->copy && body_locate(values->body, size, &values->place)) {
        set_place(values, value);
        values->body->reader->request.is_read_once = false; /* samples will read the file too */
    }
    return 0;
}

static struct stored_value next_from_dictionary(struct values *values)
{
    uint64_t key = runs_next(&values->runs);
    if (key >= values->dictionary_count || values->runs.input.damaged)
        return (struct stored_value){.bytes.damaged = true};
    uint32_t width = values->leaf->stored_width;
    struct entry entry = {(uint32_t)key * width, width, false};
    if (width == 0)
        memcpy(&entry, values->entries.bytes + key * sizeof(entry), sizeof(entry));
    return (struct stored_value){cursor_over(values->dictionary.bytes + entry.offset, entry.size),
                                 entry.is_place};
}

static struct cursor next_with_length(struct values *values)
{
    struct cursor bytes = cursor_take(&values->input, (uint32_t)deltas_next(&values->numbers));
    bytes.damaged |= values->numbers.input.damaged;
    return bytes;
}

/* The start of the previous value, and then bytes of its own. */
static struct cursor next_with_prefix(struct values *values)
{
    size_t prefix = (uint32_t)deltas_next(&values->prefixes), width = values->leaf->stored_width;
    struct cursor suffix = next_with_length(values);
    if (suffix.damaged || values->prefixes.input.damaged || prefix > values->joined.size ||
        (width && prefix + cursor_left(&suffix) != width))
        return (struct cursor){.damaged = true};
    values->joined.size = prefix;
    buffer_add(&values->joined, suffix.at, cursor_left(&suffix));
    return cursor_over(values->joined.bytes, values->joined.size);
}

/* The page has every value's first byte, then every value's second, and so on. */
static struct cursor next_split(struct values *values)
{
    size_t width = values->leaf->stored_width, count = cursor_left(&values->input) / width;
    values->joined.size = 0;
    uint8_t *bytes = values->taken < count ? buffer_extend(&values->joined, width) : NULL;
    if (!bytes)
        return (struct cursor){.damaged = true};
    for (size_t i = 0; i < width; i++)
        bytes[i] = values->input.at[i * count + values->taken];
    values->taken++;
    return cursor_over(bytes, width);
}

static int move_to_copy(struct values *values, struct stored_value *value, struct error *error)
{
    values->place = (struct place){values->copy->size, PLACE_COPY,
                                   .size = (uint32_t)cursor_left(&value->bytes)};
    if (ipc_write(values->copy, value->bytes.at, values->place.size, error) < 0)
        return error->code;
    set_place(values, value);
    return 0;
}

int values_next(struct values *values, struct stored_value *value, struct error *error)
{
    if (!values->is_started && start(values, error) < 0)
        return error->code;
    *value = (struct stored_value){0};
    uint64_t number;
    switch (values->encoding) {
    case ENCODING_PLAIN:
        if (next_plain(values, value, error) < 0)
            return error->code;
        break;
    case ENCODING_DICTIONARY:
        *value = next_from_dictionary(values);
        break;
    case ENCODING_RLE:
        number = runs_next(&values->runs);
        value->bytes = as_bytes(values, number, values->runs.input.damaged);
        break;
    case ENCODING_DELTA:
        number = deltas_next(&values->numbers);
        value->bytes = as_bytes(values, number, values->numbers.input.damaged);
        break;
    case ENCODING_DELTA_LENGTHS:
        value->bytes = next_with_length(values);
        break;
    case ENCODING_DELTA_BYTES:
        value->bytes = next_with_prefix(values);
        break;
    default:
        value->bytes = next_split(values);
    }
    if (values->joined.failed)
        return fail_buffer(error);
    if (value->bytes.damaged)
        return fail_damaged(error);
    return values->copy && cursor_left(&value->bytes) > MAX_HELD_VALUE
               ? move_to_copy(values, value, error)
               : 0;
}

int values_load_dictionary(struct values *values, uint64_t count, struct error *error)
{
    values_start_page(values, ENCODING_PLAIN);
    values->dictionary.size = values->entries.size = 0;
    for (values->dictionary_count = 0; values->dictionary_count < count;
         values->dictionary_count++) {
        struct stored_value value = {0};
        if (values_next(values, &value, error) < 0)
            return error->code;
        struct entry entry = {(uint32_t)values->dictionary.size,
                              (uint32_t)cursor_left(&value.bytes), value.is_place};
        buffer_add(&values->dictionary, value.bytes.at, entry.size);
        if (values->leaf->stored_width == 0)
            buffer_add(&values->entries, &entry, sizeof(entry));
        if (values->dictionary.failed || values->entries.failed)
            return fail_buffer(error);
    }
    return 0;
}

void values_cleanup(struct values *values)
{
    buffer_cleanup(&values->joined);
    buffer_cleanup(&values->dictionary);
    buffer_cleanup(&values->entries);
}

#include "base/npy.h"

#include <inttypes.h>

#include "common/util.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
#define LENGTH_OFFSET 8
#define MAX_HEADER_SIZE MIB
#define MAX_DATA_SIZE (UINT64_C(1) << 62)
#define WORD_SIZE 32

/* The unread part of the header, which is a Python dict literal. */
struct cursor {
    const uint8_t *at, *end;
};

static void skip_spaces(struct cursor *text)
{
    while (text->at < text->end && *text->at && strchr(" \t\r\n", *text->at))
        text->at++;
}

static bool take(struct cursor *text, const char *token)
{
    skip_spaces(text);
    size_t size = strlen(token);
    if ((size_t)(text->end - text->at) < size || memcmp(text->at, token, size) != 0)
        return false;
    text->at += size;
    return true;
}

static bool take_word(struct cursor *text, char word[WORD_SIZE])
{
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const uint8_t *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close || close - text->at >= WORD_SIZE)
        return false;
    memset(word, 0, WORD_SIZE);
    memcpy(word, text->at, (size_t)(close - text->at));
    text->at = close + 1;
    return true;
}

static bool take_count(struct cursor *text, int64_t *count)
{
    skip_spaces(text);
    const uint8_t *start = text->at;
    for (*count = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++) {
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *text->at - '0', count))
            return false;
    }
    if (text->at == start)
        return false;
    take(text, "L"); /* Python 2 */
    return true;
}

static int fail_malformed(struct error *error)
{
    return fail(error, EBADMSG, "its .npy header is malformed");
}

static int parse_shape(struct cursor *text, struct npy_header *header, struct error *error)
{
    if (!take(text, "("))
        return fail_malformed(error);
    for (header->ndim = 0; !take(text, ")");) {
        if (header->ndim == NPY_MAX_DIMS)
            return fail(error, EINVAL, "the array has more than %d dimensions", NPY_MAX_DIMS);
        if (!take_count(text, &header->shape[header->ndim++]))
            return fail_malformed(error);
        if (!take(text, ","))
            return take(text, ")") ? 0 : fail_malformed(error);
    }
    return 0;
}

static int parse_dtype(struct cursor *text, struct npy_header *header, struct error *error)
{
    static const char codes[][3] = {
        [DTYPE_BOOL] = "b1",    [DTYPE_INT8] = "i1",    [DTYPE_INT16] = "i2",
        [DTYPE_INT32] = "i4",   [DTYPE_INT64] = "i8",   [DTYPE_UINT8] = "u1",
        [DTYPE_UINT16] = "u2",  [DTYPE_UINT32] = "u4",  [DTYPE_UINT64] = "u8",
        [DTYPE_FLOAT16] = "f2", [DTYPE_FLOAT32] = "f4", [DTYPE_FLOAT64] = "f8",
    };
    char word[WORD_SIZE];
    if (take(text, "["))
        return fail(error, EINVAL, "the array has a structured dtype: save each column by itself");
    if (!take_word(text, word) || !*word)
        return fail_malformed(error);
    const char *code = word + (strchr("<>|=", *word) != NULL);
    if (*code == 'O')
        return fail(error, EINVAL, "the array has dtype object, and feedd never loads a pickle");
    char foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<';
    for (enum dtype dtype = 1; dtype < ARRAY_SIZE(codes); dtype++) {
        if (*code && strcmp(codes[dtype], code) == 0) {
            header->dtype = dtype;
            header->swapped = *word == foreign && dtype_size(dtype) > 1;
            return 0;
        }
    }
    return fail(error, EINVAL,
                "the array has dtype '%s', and feedd reads bools, and integers and floats of up to "
                "64 bits",
                word);
}

static int parse_order(struct cursor *text, struct npy_header *header, struct error *error)
{
    header->fortran_order = take(text, "True");
    return header->fortran_order || take(text, "False") ? 0 : fail_malformed(error);
}

static int parse_dict(struct cursor text, struct npy_header *header, struct error *error)
{
    static const struct {
        const char *key;
        int (*parse)(struct cursor *text, struct npy_header *header, struct error *error);
    } entries[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    unsigned seen = 0;
    if (!take(&text, "{"))
        return fail_malformed(error);
    for (size_t count = 0; count < ARRAY_SIZE(entries); count++) {
        char key[WORD_SIZE];
        if ((count && !take(&text, ",")) || !take_word(&text, key) || !take(&text, ":"))
            return fail_malformed(error);
        size_t i = 0;
        while (i < ARRAY_SIZE(entries) && strcmp(entries[i].key, key) != 0)
            i++;
        if (i == ARRAY_SIZE(entries) || seen >> i & 1)
            return fail_malformed(error);
        seen |= 1U << i;
        int result = entries[i].parse(&text, header, error);
        if (result < 0)
            return result;
    }
    take(&text, ",");
    return take(&text, "}") ? 0 : fail_malformed(error);
}

/* Empty dimensions count as 1 for the limit, so that no product of the others can overflow. */
static int size_data(struct npy_header *header, struct error *error)
{
    uint64_t size = dtype_size(header->dtype);
    unsigned long_dims = 0;
    bool empty = false;
    for (unsigned dim = 0; dim < header->ndim; dim++) {
        if (__builtin_mul_overflow(size, MAX(header->shape[dim], 1), &size) || size > MAX_DATA_SIZE)
            return fail(error, EBADMSG, "its .npy header gives an impossible shape");
        long_dims += header->shape[dim] > 1;
        empty |= header->shape[dim] == 0;
    }
    header->data_size = empty ? 0 : size;
    header->fortran_order &= !empty && long_dims > 1;
    return 0;
}

bool npy_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(bytes, MAGIC, MAGIC_SIZE) == 0;
}

int npy_parse_header(const uint8_t *bytes, size_t size, struct npy_header *header,
                     struct error *error)
{
    *header = (struct npy_header){.data_offset = LENGTH_OFFSET + sizeof(uint32_t)};
    if (size >= MAGIC_SIZE && !npy_has_magic(bytes, size))
        return fail(error, EBADMSG, "it is not a .npy file");
    if (size < header->data_offset)
        return fail(error, EAGAIN, "its .npy header is cut short");
    unsigned version = bytes[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail(error, EBADMSG, "its .npy version is %u, and feedd reads 1 to 3", version);

    size_t start = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    uint64_t length = 0;
    for (size_t i = start; i-- > LENGTH_OFFSET;)
        length = length << 8 | bytes[i];
    if (length > MAX_HEADER_SIZE)
        return fail_malformed(error);
    header->data_offset = start + length;
    if (size < header->data_offset)
        return fail(error, EAGAIN, "its .npy header is cut short");
    int result = parse_dict((struct cursor){bytes + start, bytes + start + length}, header, error);
    return result < 0 ? result : size_data(header, error);
}

void npy_swap_bytes(uint8_t *data, size_t size, enum dtype dtype)
{
    size_t width = dtype_size(dtype);
    for (size_t at = 0; width > 1 && at + width <= size; at += width) {
        for (size_t low = at, high = at + width - 1; low < high; low++, high--) {
            uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

static void copy_from_fortran_order(uint8_t *out, const uint8_t *in,
                                    const struct npy_header *header)
{
    size_t width = dtype_size(header->dtype);
    for (size_t i = 0; i * width < header->data_size; i++) {
        size_t rest = i, from = 0;
        for (unsigned dim = header->ndim; dim-- > 0;) {
            size_t extent = (size_t)header->shape[dim];
            from = from * extent + rest % extent;
            rest /= extent;
        }
        memcpy(out + i * width, in + from * width, width);
    }
}

static int make_native(const struct npy_header *header, struct value *value, struct error *error)
{
    uint8_t *copy = malloc(value->size);
    if (!copy)
        return fail_no_memory(error);
    if (header->fortran_order)
        copy_from_fortran_order(copy, value->bytes, header);
    else
        memcpy(copy, value->bytes, value->size);
    if (header->swapped)
        npy_swap_bytes(copy, value->size, header->dtype);
    value->bytes = value->owned = copy;
    return 0;
}

int npy_load(const uint8_t *bytes, size_t size, struct value *value, struct error *error)
{
    struct npy_header header;
    int result = npy_parse_header(bytes, size, &header, error);
    if (result < 0)
        return error->code = result == -EAGAIN ? -EBADMSG : result;
    if (header.ndim > VALUE_MAX_DIMS)
        return fail(error, EINVAL, "the array has more than %d dimensions", VALUE_MAX_DIMS);
    if (header.data_size > size - header.data_offset)
        return fail(error, EBADMSG,
                    "the array is cut short: it has %" PRIu64 " of %" PRIu64 " bytes",
                    size - header.data_offset, header.data_size);
    value->bytes = bytes + header.data_offset;
    value->size = header.data_size;
    value->dtype = header.dtype;
    value->ndim = header.ndim;
    memcpy(value->shape, header.shape, sizeof(value->shape));
    bool is_native = !value->size || (!header.swapped && !header.fortran_order);
    return is_native ? 0 : make_native(&header, value, error);
}

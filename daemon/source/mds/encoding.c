#include "source/mds/encoding.h"

#include "common/util.h"

static const struct number_type {
    const char *name;
    uint8_t code;
    enum dtype dtype;
    enum column_kind kind;
} number_types[] = {
    {"uint8", 8, DTYPE_UINT8, COLUMN_INT},        {"int8", 9, DTYPE_INT8, COLUMN_INT},
    {"uint16", 16, DTYPE_UINT16, COLUMN_INT},     {"int16", 17, DTYPE_INT16, COLUMN_INT},
    {"uint32", 32, DTYPE_UINT32, COLUMN_INT},     {"int32", 33, DTYPE_INT32, COLUMN_INT},
    {"uint64", 64, DTYPE_UINT64, COLUMN_INT},     {"int64", 65, DTYPE_INT64, COLUMN_INT},
    {"int", 65, DTYPE_INT64, COLUMN_INT},         {"float16", 18, DTYPE_FLOAT16, COLUMN_FLOAT},
    {"float32", 34, DTYPE_FLOAT32, COLUMN_FLOAT}, {"float64", 66, DTYPE_FLOAT64, COLUMN_FLOAT},
};

static const char list_refusal[] = "it is a list of images, and a field holds one";

/* Each is named for its encoding. */
static const struct column blobs[] = {
    {"bytes", COLUMN_BYTES, .untyped = true},
    {"str", COLUMN_TEXT, .untyped = false},
    {"json", COLUMN_TEXT, .untyped = false},
    {"str_int", COLUMN_INT, .untyped = false},
    {"str_float", COLUMN_FLOAT, .untyped = false},
    {"str_decimal", COLUMN_FLOAT, .untyped = false},
    {"jpeg", COLUMN_IMAGE, .untyped = false},
    {"png", COLUMN_IMAGE, .untyped = false},
    {"pil", COLUMN_IMAGE, .untyped = false},
    {"pkl", .refusal = "it is a pickle, and reading one can run any code"},
    {"list[pil]", .refusal = list_refusal},
    {"list[jpeg]", .refusal = list_refusal},
    {"list[png]", .refusal = list_refusal},
    {"jpeg_array", .refusal = list_refusal},
    {"jpegarray", .refusal = list_refusal},
};

static const struct number_type *number_type_named(const char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(number_types); i++) {
        if (strlen(number_types[i].name) == length &&
            strncmp(number_types[i].name, name, length) == 0)
            return &number_types[i];
    }
    return NULL;
}

/* `text` is what follows "ndarray": "", ":uint8" or ":uint8:2,3". */
static bool parse_ndarray(const char *text, struct mds_encoding *encoding)
{
    encoding->form = MDS_NDARRAY;
    if (*text != ':')
        return !*text;
    size_t length = strcspn(++text, ":");
    const struct number_type *type = number_type_named(text, length);
    if (!type)
        return false;
    encoding->dtype = type->dtype;
    for (text += length; *text;) {
        char *end;
        long long extent = strtoll(text + 1, &end, 10);
        if (extent < 1 || (*end && *end != ',') || encoding->ndim == VALUE_MAX_DIMS)
            return false;
        encoding->shape[encoding->ndim++] = extent;
        text = end;
    }
    return true;
}

static bool looks_like_pixels(const struct mds_encoding *encoding)
{
    int64_t channels = encoding->shape[2];
    return encoding->dtype == DTYPE_UINT8 && encoding->ndim == 3 &&
           (channels == 1 || channels == 3 || channels == 4);
}

struct column mds_parse_encoding(const char *text, struct mds_encoding *encoding)
{
    *encoding = (struct mds_encoding){.form = MDS_AS_IS};
    for (size_t i = 0; i < ARRAY_SIZE(blobs); i++) {
        if (strcmp(text, blobs[i].name) == 0)
            return blobs[i];
    }
    const struct number_type *type = number_type_named(text, strlen(text));
    if (type) {
        *encoding = (struct mds_encoding){MDS_NUMBER, .dtype = type->dtype};
        return (struct column){.kind = type->kind};
    }
    size_t length = strlen("ndarray");
    if (strncmp(text, "ndarray", length) == 0 && parse_ndarray(text + length, encoding))
        return (struct column){.kind = looks_like_pixels(encoding) ? COLUMN_IMAGE : COLUMN_ARRAY};
    return (struct column){.refusal = "feedd does not know its MDS encoding"};
}

static const uint8_t *take(struct value *value, size_t size)
{
    if (value->size < size)
        return NULL;
    value->bytes += size;
    value->size -= size;
    return value->bytes - size;
}

static int take_dtype(struct value *value, struct error *error)
{
    const uint8_t *code = take(value, 1);
    for (size_t i = 0; code && i < ARRAY_SIZE(number_types); i++) {
        if (number_types[i].code == *code) {
            value->dtype = number_types[i].dtype;
            return 0;
        }
    }
    return fail(error, EBADMSG, "the array does not start with a known dtype");
}

static int take_shape(struct value *value, struct error *error)
{
    const uint8_t *code = take(value, 1);
    if (!code || *code >> 2 > VALUE_MAX_DIMS)
        return fail(error, EBADMSG, "the array has no shape of up to %d dimensions",
                    VALUE_MAX_DIMS);
    value->ndim = *code >> 2;
    size_t width = (size_t)1 << (*code & 3);
    for (unsigned i = 0; i < value->ndim; i++) {
        const uint8_t *bytes = take(value, width);
        if (!bytes)
            return fail(error, EBADMSG, "the array's shape is cut short");
        uint64_t extent = 0;
        memcpy(&extent, bytes, width);
        value->shape[i] = (int64_t)le64toh(extent);
    }
    return 0;
}

static int check_size(const struct value *value, struct error *error)
{
    uint64_t size = dtype_size(value->dtype);
    bool absurd = false;
    for (unsigned i = 0; i < value->ndim; i++)
        absurd |= value->shape[i] < 0 || __builtin_mul_overflow(size, value->shape[i], &size);
    if (absurd || size != value->size)
        return fail(error, EBADMSG, "its %zu bytes do not match its type and shape", value->size);
    return 0;
}

int mds_decode(const struct mds_encoding *encoding, const uint8_t *bytes, size_t size,
               struct value *value, struct error *error)
{
    value->bytes = bytes;
    value->size = size;
    if (encoding->form == MDS_AS_IS)
        return 0;
    value->dtype = encoding->dtype;
    value->ndim = encoding->ndim;
    memcpy(value->shape, encoding->shape, sizeof(value->shape));
    if (encoding->form == MDS_NDARRAY && ((!encoding->dtype && take_dtype(value, error) < 0) ||
                                          (!encoding->ndim && take_shape(value, error) < 0)))
        return error->code;
    return check_size(value, error);
}

#include "source/json_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "common/cleanup.h"
#include "common/list.h"
#include "common/util.h"

/* Nulls take no room in a file, so a small file can describe an enormous cell. */
#define MAX_SIZE (64 * MIB)

#define NUMBER_SIZE 32

int json_text_put_bytes(struct json_text *json, const uint8_t *bytes, size_t size,
                        struct error *error)
{
    if (size == 0)
        return 0;
    if (size > MAX_SIZE - json->size)
        return fail(error, EBADMSG, "it is over %zu MiB as JSON", MAX_SIZE / MIB);
    if (array_reserve(&json->bytes, &json->capacity, json->size + size, 1) < 0)
        return fail_no_memory(error);
    memcpy(json->bytes + json->size, bytes, size);
    json->size += size;
    return 0;
}

int json_text_put(struct json_text *json, const char *text, struct error *error)
{
    return json_text_put_bytes(json, (const uint8_t *)text, strlen(text), error);
}

static int put_escaped(struct json_text *json, uint8_t byte, struct error *error)
{
    char escape[sizeof("\\u0000")] = {'\\', byte == '\n' ? 'n' : (char)byte};
    if (byte < ' ' && byte != '\n')
        snprintf(escape, sizeof(escape), "\\u%04x", byte);
    return json_text_put(json, escape, error);
}

int json_text_put_string(struct json_text *json, const uint8_t *bytes, size_t size,
                         struct error *error)
{
    int result = json_text_put(json, "\"", error);
    size_t done = 0;
    for (size_t i = 0; result == 0 && i < size; i++) {
        if (bytes[i] >= ' ' && bytes[i] != '"' && bytes[i] != '\\')
            continue;
        result = json_text_put_bytes(json, bytes + done, i - done, error)
                     ?: put_escaped(json, bytes[i], error);
        done = i + 1;
    }
    return result ?: json_text_put_bytes(json, bytes + done, size - done, error)
                  ?: json_text_put(json, "\"", error);
}

int json_text_put_key(struct json_text *json, const char *key, bool is_first, struct error *error)
{
    return json_text_put(json, is_first ? "" : ",", error)
        ?: json_text_put_string(json, (const uint8_t *)key, strlen(key), error)
        ?: json_text_put(json, ":", error);
}

static int put_real(struct json_text *json, double real, struct error *error)
{
    if (isnan(real))
        return json_text_put(json, "NaN", error);
    if (isinf(real))
        return json_text_put(json, real < 0 ? "-Infinity" : "Infinity", error);
    char text[NUMBER_SIZE];
    int digits = DBL_DIG;
    do
        snprintf(text, sizeof(text), "%.*g", digits, real);
    while (digits++ < DBL_DECIMAL_DIG && strtod(text, NULL) != real);
    /* A whole number must still be read as a float. */
    return json_text_put(json, text, error)
               ?: json_text_put(json, strpbrk(text, ".e") ? "" : ".0", error);
}

int json_text_put_number(struct json_text *json, const struct value *number, struct error *error)
{
    if (number->dtype == DTYPE_BOOL)
        return json_text_put(json, *number->bytes ? "true" : "false", error);
    union {
        double real;
        int64_t integer;
        uint64_t natural;
    } wide = {0};
    enum dtype dtype = dtype_is_float(number->dtype)   ? DTYPE_FLOAT64
                       : number->dtype == DTYPE_UINT64 ? DTYPE_UINT64
                                                       : DTYPE_INT64;
    if (numbers_convert(number, 1, dtype, ROUND_NOTHING, (uint8_t *)&wide, error) < 0)
        return error->code;
    if (dtype == DTYPE_FLOAT64)
        return put_real(json, wide.real, error);
    char text[NUMBER_SIZE];
    if (dtype == DTYPE_UINT64)
        snprintf(text, sizeof(text), "%" PRIu64, wide.natural);
    else
        snprintf(text, sizeof(text), "%" PRId64, wide.integer);
    return json_text_put(json, text, error);
}

void json_text_finish(struct json_text *json, struct value *value)
{
    value->bytes = value->owned = json->bytes;
    value->size = json->size;
    *json = (struct json_text){0};
}

void json_text_cleanup(struct json_text *json)
{
    free(json->bytes);
}

#include "base/numbers.h"

#include <math.h>

#include "common/util.h"

#define MAX_TEXT_SIZE 128

#define FLOAT16_FRACTION_BITS 10
#define BFLOAT16_FRACTION_BITS 7
#define SIGN_BIT 0x8000

/* Holds every value of every dtype exactly. */
struct number {
    bool is_float;
    double real;
    __int128 integer;
};

#define LOAD(type, bytes)                      \
    ({                                         \
        type loaded_;                          \
        memcpy(&loaded_, bytes, sizeof(type)); \
        loaded_;                               \
    })

#define STORE(type, bytes, number) memcpy(bytes, &(type){(type)(number)}, sizeof(type))

static int fraction_bits(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT16 ? FLOAT16_FRACTION_BITS : BFLOAT16_FRACTION_BITS;
}

static double from_16_bits(uint16_t bits, int fraction)
{
    int bias = (1 << (14 - fraction)) - 1, exponent = (bits & ~SIGN_BIT) >> fraction;
    int units = bits & ((1 << fraction) - 1);
    double size = exponent > 2 * bias ? (units ? NAN : INFINITY)
                  : exponent          ? ldexp(units + (1 << fraction), exponent - bias - fraction)
                                      : ldexp(units, 1 - bias - fraction);
    return bits & SIGN_BIT ? -size : size;
}

/* To the nearest, ties to even. */
static uint16_t to_16_bits(double real, int fraction)
{
    int bias = (1 << (14 - fraction)) - 1, infinity = (2 * bias + 1) << fraction;
    int sign = signbit(real) ? SIGN_BIT : 0;
    double size = fabs(real);
    if (isnan(real))
        return (uint16_t)(infinity | 1 << (fraction - 1));
    if (size >= ldexp(1, bias + 1))
        return (uint16_t)(sign | infinity);
    int exponent = size < ldexp(1, 1 - bias) ? 1 - bias : ilogb(size);
    /* The leading bit, and any carry from rounding, add to the exponent. */
    int units = (int)rint(ldexp(size, fraction - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction) + units));
}

static inline struct number load(enum dtype dtype, const uint8_t *bytes)
{
    switch (dtype) {
    case DTYPE_BOOL:
        return (struct number){.integer = *bytes != 0};
    case DTYPE_UINT8:
        return (struct number){.integer = *bytes};
    case DTYPE_INT8:
        return (struct number){.integer = *bytes - (*bytes > INT8_MAX ? 256 : 0)};
    case DTYPE_UINT16:
        return (struct number){.integer = LOAD(uint16_t, bytes)};
    case DTYPE_INT16:
        return (struct number){.integer = LOAD(int16_t, bytes)};
    case DTYPE_UINT32:
        return (struct number){.integer = LOAD(uint32_t, bytes)};
    case DTYPE_INT32:
        return (struct number){.integer = LOAD(int32_t, bytes)};
    case DTYPE_UINT64:
        return (struct number){.integer = LOAD(uint64_t, bytes)};
    case DTYPE_INT64:
        return (struct number){.integer = LOAD(int64_t, bytes)};
    case DTYPE_FLOAT32:
        return (struct number){true, .real = LOAD(float, bytes)};
    case DTYPE_FLOAT64:
        return (struct number){true, .real = LOAD(double, bytes)};
    default:
        return (struct number){true,
                               .real = from_16_bits(LOAD(uint16_t, bytes), fraction_bits(dtype))};
    }
}

static bool store_integer(struct number number, enum dtype dtype, uint8_t *out)
{
    if (number.is_float && !(fabs(number.real) <= 0x1p64 && number.real == trunc(number.real)))
        return false;
    __int128 integer = number.is_float ? (__int128)number.real : number.integer;
    switch (dtype_size(dtype)) {
    case 1:
        STORE(uint8_t, out, integer);
        break;
    case 2:
        STORE(uint16_t, out, integer);
        break;
    case 4:
        STORE(uint32_t, out, integer);
        break;
    default:
        STORE(uint64_t, out, integer);
    }
    return load(dtype, out).integer == integer;
}

static double real_of(struct number number)
{
    return number.is_float ? number.real : (double)number.integer;
}

static bool store_float(struct number number, enum dtype dtype, enum rounding rounding,
                        uint8_t *out)
{
    double real = real_of(number);
    if (dtype == DTYPE_FLOAT64)
        STORE(double, out, real);
    else if (dtype == DTYPE_FLOAT32)
        STORE(float, out, real);
    else
        STORE(uint16_t, out, to_16_bits(real, fraction_bits(dtype)));
    double stored = load(dtype, out).real;
    if (!isfinite(stored))
        return !isfinite(real);
    if (number.is_float)
        return rounding != ROUND_NOTHING || stored == real;
    return rounding == ROUND_ALL || (__int128)stored == number.integer;
}

static int fail_lossy(struct number number, enum dtype from, enum dtype to, struct error *error)
{
    if (number.is_float)
        return fail(error, EINVAL, "its %s value %.17g does not fit %s", dtype_text(from),
                    number.real, dtype_text(to));
    bool negative = number.integer < 0;
    return fail(error, EINVAL, "its %s value %s%llu does not fit %s", dtype_text(from),
                negative ? "-" : "",
                (unsigned long long)(negative ? -number.integer : number.integer), dtype_text(to));
}

#define WIDEN(from_type, to_type)      \
    for (size_t i = 0; i < count; i++) \
    STORE(to_type, out + i * sizeof(to_type), LOAD(from_type, in + i * sizeof(from_type)))

/* The commonest conversions that can lose nothing, without a check for each element. */
static bool widen(enum dtype from, enum dtype to, const uint8_t *restrict in, size_t count,
                  uint8_t *restrict out)
{
    if (from == DTYPE_UINT8 && to == DTYPE_INT64)
        WIDEN(uint8_t, int64_t);
    else if (from == DTYPE_UINT8 && to == DTYPE_FLOAT32)
        WIDEN(uint8_t, float);
    else if (from == DTYPE_UINT16 && to == DTYPE_INT32)
        WIDEN(uint16_t, int32_t);
    else if (from == DTYPE_UINT16 && to == DTYPE_INT64)
        WIDEN(uint16_t, int64_t);
    else if (from == DTYPE_UINT16 && to == DTYPE_FLOAT32)
        WIDEN(uint16_t, float);
    else if (from == DTYPE_UINT32 && to == DTYPE_INT64)
        WIDEN(uint32_t, int64_t);
    else if (from == DTYPE_INT32 && to == DTYPE_INT64)
        WIDEN(int32_t, int64_t);
    else
        return false;
    return true;
}

int numbers_convert(const struct value *from, size_t count, enum dtype to, enum rounding rounding,
                    uint8_t *out, struct error *error)
{
    size_t from_size = dtype_size(from->dtype), to_size = dtype_size(to);
    /* A stored bool may be any byte. */
    if (from->dtype == to && to != DTYPE_BOOL) {
        memcpy(out, from->bytes, count * to_size);
        return 0;
    }
    if (widen(from->dtype, to, from->bytes, count, out))
        return 0;
    bool to_float = dtype_is_float(to);
    for (size_t i = 0; i < count; i++, out += to_size) {
        struct number number = load(from->dtype, from->bytes + i * from_size);
        if (!(to_float ? store_float(number, to, rounding, out) : store_integer(number, to, out)))
            return fail_lossy(number, from->dtype, to, error);
    }
    return 0;
}

/* Without a branch for each element, so that the loop is vectorised. */
#define ALL_AT_MOST(type, limit)                           \
    ({                                                     \
        type most_ = (type)(limit), is_over_ = 0;          \
        for (size_t at = 0; at < size; at += sizeof(type)) \
            is_over_ |= LOAD(type, bytes + at) > most_;    \
        !is_over_;                                         \
    })

bool numbers_are_within(const struct value *integers, int64_t largest)
{
    const uint8_t *bytes = integers->bytes;
    size_t size = integers->size, width = dtype_size(integers->dtype);
    bool is_signed = dtype_is_signed_integer(integers->dtype);
    uint64_t ceiling = UINT64_MAX >> (64 - 8 * width + is_signed);
    if (!is_signed && ceiling <= (uint64_t)largest)
        return true;
    /* Read as unsigned, a negative number is above the ceiling. */
    uint64_t limit = MIN(ceiling, (uint64_t)largest);
    switch (width) {
    case 1:
        return ALL_AT_MOST(uint8_t, limit);
    case 2:
        return ALL_AT_MOST(uint16_t, limit);
    case 4:
        return ALL_AT_MOST(uint32_t, limit);
    default:
        return ALL_AT_MOST(uint64_t, limit);
    }
}

bool numbers_parse(struct value *value, bool is_float)
{
    char text[MAX_TEXT_SIZE] = "", *end;
    if (value->size >= sizeof(text))
        return false;
    memcpy(text, value->bytes, value->size);
    size_t size = value->size;
    errno = 0;
    if (is_float) {
        double real = strtod(text, &end);
        errno = isinf(real) ? errno : 0; /* an underflow is only rounding */
        value_set_number(value, DTYPE_FLOAT64, &real);
    } else {
        int64_t integer = strtoll(text, &end, 10);
        value_set_number(value, DTYPE_INT64, &integer);
    }
    return !errno && end != text && (size_t)(end - text) + strspn(end, " \t\r\n") == size;
}

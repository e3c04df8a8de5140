#include "source/manifest/cell.h"

#include <math.h>
#include <stdio.h>

#include "common/cleanup.h"
#include "source/manifest/json_lines.h"

#define MAX_NUMBER_SIZE 128

/* As in "1.2E+07", which is how a spreadsheet writes a number that it has rounded. */
static bool is_exponent(const char *text)
{
    return (*text == 'E' || *text == 'e') && (text[1] == '+' || text[1] == '-') && text[2] &&
           !text[2 + strspn(text + 2, DIGITS)];
}

static const char *skip_sign(const char *text)
{
    return text + (*text == '-' || *text == '+');
}

enum number_kind cell_number_kind(const char *text, int64_t *integer)
{
    const char *digits = skip_sign(text), *end = digits + strspn(digits, DIGITS);
    size_t decimals = *end == '.' || *end == ',' ? strspn(end + 1, DIGITS) : 0;
    const char *rest = end + (decimals || *end == '.' ? decimals + 1 : 0);
    if ((end == digits && !decimals) || (*rest && !is_exponent(rest)))
        return NOT_A_NUMBER;
    errno = 0;
    *integer = strtoll(text, NULL, 10);
    return errno || *rest || decimals == 3 || (decimals && strspn(end + 1, "0") != decimals)
               ? OTHER_NUMBER
               : PLAIN_INTEGER;
}

bool cell_has_decimal_comma(const char *text)
{
    const char *digits = skip_sign(text), *comma = digits + strspn(digits, DIGITS);
    if (*comma != ',' || cell_number_kind(text, &(int64_t){0}) == NOT_A_NUMBER)
        return false;
    return strlen(comma + 1) != 3 || *digits == '0' || comma - digits > 3;
}

static bool parse_truth(const char *text, int64_t *integer)
{
    *integer = strcasecmp(text, "true") == 0;
    return *integer || strcasecmp(text, "false") == 0;
}

int cell_to_integer(const char *text, struct value *value, struct error *error)
{
    int64_t integer;
    enum number_kind kind = cell_number_kind(text, &integer);
    if (kind != PLAIN_INTEGER && !parse_truth(text, &integer))
        return fail(
            error, EBADMSG, "'%.200s' is not a plain 64-bit integer%s", text,
            kind == NOT_A_NUMBER && *text
                ? ": to number a column's names, pass feedd.Manifest(path, label_column=...)"
                : "");
    value_set_number(value, DTYPE_INT64, &integer);
    return 0;
}

static bool parse_float(const char *text, double *real)
{
    char *end;
    errno = 0;
    *real = strtod(text, &end);
    return end > text && !*end && !(errno && isinf(*real)) && !strpbrk(text, "xX");
}

int cell_to_float(const char *text, bool has_decimal_comma, struct value *value,
                  struct error *error)
{
    if (has_decimal_comma && strchr(text, '.'))
        return fail(error, EBADMSG,
                    "'%.200s' has a point, and its column has decimal commas: write all alike",
                    text);
    char copy[MAX_NUMBER_SIZE];
    const char *comma = has_decimal_comma ? strchr(text, ',') : NULL, *number = text;
    if (comma && strlen(text) < sizeof(copy)) {
        number = memcpy(copy, text, strlen(text) + 1);
        copy[comma - text] = '.';
    }
    double real;
    int64_t truth;
    if (!parse_float(number, &real)) {
        if (!parse_truth(text, &truth))
            return fail(error, EBADMSG, "'%.200s' is not a plain number, such as 1234.5", text);
        real = (double)truth;
    }
    value_set_number(value, DTYPE_FLOAT64, &real);
    return 0;
}

/* Parses a string as Python's repr() writes it. NULL for an escape that no label would contain. */
static char *take_single_quoted(char **cursor)
{
    char *text = *cursor, *out = text, *in = text + 1;
    for (; *in != '\''; *out++ = *in++) {
        bool is_escaped = *in == '\\';
        in += is_escaped;
        if (!*in || (is_escaped && *in != '\\' && *in != '\''))
            return NULL;
    }
    *out = '\0';
    *cursor = in + 1;
    return text;
}

static char *take_item(char **cursor, const char *end)
{
    if (**cursor == '"')
        return json_take_string(cursor, end);
    if (**cursor == '\'')
        return take_single_quoted(cursor);
    char *item = *cursor;
    *cursor += strcspn(item, BLANKS ",\n");
    if (**cursor)
        *(*cursor)++ = '\0';
    return parse_float(item, &(double){0}) ? item : NULL;
}

int cell_split_list(char *text, struct cells *items, struct error *error)
{
    static const char opening[] = "[({", closing[] = "])}";
    const char *bracket = *text ? strchr(opening, *text) : NULL;
    char *end = bracket ? text + strlen(text) - 1 : NULL;
    if (!bracket || *end != closing[bracket - opening])
        return 0;
    *end = '\0';
    for (char *cursor = text + 1; *(cursor += strspn(cursor, BLANKS ",\n"));) {
        char *item = take_item(&cursor, end);
        if (!item)
            return 0;
        if (cells_add(items, item, error) < 0)
            return error->code;
    }
    return 1;
}

static bool parse_numbers(const struct cells *items, enum dtype dtype, void *numbers)
{
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i];
        if (dtype == DTYPE_FLOAT64
                ? !parse_float(item, (double *)numbers + i)
                : strpbrk(item, ".,") ||
                      cell_number_kind(item, (int64_t *)numbers + i) != PLAIN_INTEGER)
            return false;
    }
    return true;
}

int cell_to_array(const char *text, struct value *value, struct error *error)
{
    AUTO(cells) struct cells items = {0};
    AUTO_FREE char *copy = strdup(text);
    int is_list = copy ? cell_split_list(copy, &items, error) : fail_no_memory(error);
    if (is_list < 0)
        return is_list;
    const struct cells *numbers = is_list ? &items : &(struct cells){(char **)&text, 1, 1};
    if (!(value->bytes = value->owned = calloc(numbers->count + 1, sizeof(int64_t))))
        return fail_no_memory(error);
    value->dtype = parse_numbers(numbers, DTYPE_INT64, value->owned) ? DTYPE_INT64 : DTYPE_FLOAT64;
    if (value->dtype == DTYPE_FLOAT64 && !parse_numbers(numbers, DTYPE_FLOAT64, value->owned))
        return fail(error, EBADMSG, "'%.200s' is neither a number nor a list such as [1, 2]", text);
    value->ndim = (unsigned)is_list;
    value->shape[0] = is_list ? (int64_t)items.count : 0;
    value->size = numbers->count * sizeof(int64_t);
    return 0;
}

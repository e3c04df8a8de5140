/* Parses a cell's text as a number or a list. */
#pragma once

#include "base/value.h"
#include "source/manifest/text.h"

enum number_kind {
    NOT_A_NUMBER,
    PLAIN_INTEGER, /* within 64 bits, even if it is written "3.0" */
    OTHER_NUMBER,  /* such as "1.000", which is a thousand in some locales */
};

/* Sets `integer` for a PLAIN_INTEGER. */
enum number_kind cell_number_kind(const char *text, int64_t *integer);

/* True for "0,5", and false for "1,234", whose comma may separate thousands. */
bool cell_has_decimal_comma(const char *text);

/* These three fail with -EBADMSG. */
int cell_to_integer(const char *text, struct value *value, struct error *error);
int cell_to_float(const char *text, bool has_decimal_comma, struct value *value,
                  struct error *error);

/* Parses a number, or a list in brackets, as int64 if all items are integers and else float64. */
int cell_to_array(const char *text, struct value *value, struct error *error);

/*
 * Splits a JSON, Python or NumPy list of strings or numbers in place, and appends the items.
 * Returns 1, a negative errno, or 0 if the text is no such list; the text and `items` are then
 * invalid.
 */
int cell_split_list(char *text, struct cells *items, struct error *error);

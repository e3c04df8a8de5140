/* The numbers and the lists that a cell's text can spell. */
#pragma once

#include "source/manifest/text.h"
#include "value.h"

enum number_kind {
    NOT_A_NUMBER,
    PLAIN_INTEGER, /* within 64 bits, even if it is written "3.0" */
    OTHER_NUMBER,  /* such as "1.000", which is a thousand in half the world */
};

/* Sets `integer` for a PLAIN_INTEGER. */
enum number_kind cell_number_kind(const char *text, int64_t *integer);

/* True for "0,5", and false for "1,234", whose comma may set off thousands. */
bool cell_has_decimal_comma(const char *text);

/* These three fail with -EBADMSG. */
int cell_to_integer(const char *text, struct value *value, struct error *error);
int cell_to_float(const char *text, bool has_decimal_comma, struct value *value,
                  struct error *error);

/* Takes a number, or a list in brackets. Gives int64 if all are integers, and float64 if not. */
int cell_to_array(const char *text, struct value *value, struct error *error);

/*
 * Adds the items of a list of strings or numbers, as JSON, Python or NumPy writes it, cutting the
 * text in place. 1 if it is such a list. With 0, the text and `items` are not to be used.
 */
int cell_split_list(char *text, struct cells *items, struct error *error);

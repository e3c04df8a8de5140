/* Helpers that field types use to check values and options. */
#pragma once

#include "field/field.h"

#define SHAPE_TEXT_SIZE 192

/*
 * Makes the zeroed `view` show `value`, or the array in it if it is a .npy file. The view needs
 * value_cleanup(), and must not outlive the value.
 */
int field_view_value(const struct value *value, struct value *view, struct error *error);

/* Fails, saying what the value is, and that the field's type takes `wanted` instead. */
int field_refuse_value(const struct field *field, const struct value *value, const char *wanted,
                       struct error *error);

/* Converts a value that is one number, or spells one. Rounds only if `dtype` is a float. */
int field_convert_number(const struct field *field, const struct value *value, enum dtype dtype,
                         uint8_t *out, struct error *error);

/* Writes a shape as Python prints a tuple. */
const char *shape_text(const int64_t *shape, unsigned ndim, char text[SHAPE_TEXT_SIZE]);

int field_refuse_options(const struct field *field, json_t *options, struct error *error);

/* Sets the field's dtype from NumPy's name for it. */
int field_set_dtype(struct field *field, const char *name, struct error *error);

/* Pads or cuts the first dimension to `length`, and adds the output NAME_length. */
int field_set_length(struct field *field, json_int_t length, struct error *error);

/* What field_convert_number() does, from the field's `index`th column to that element of its row.
 */
static inline struct field_copy field_copy_of_number(const struct field *field, unsigned index)
{
    return (struct field_copy){field->columns.items[index], .first = index, .count = 1,
                               .rounding = ROUND_ALL,
                               .refuses_floats = !dtype_is_float(field->dtype)};
}

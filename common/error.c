#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof(error->text), format, args);
    va_end(args);
    error->code = code;
}

int error_prefix(struct error *error, const char *format, ...)
{
    /* At most half of the text, so that a long path cannot crowd out the cause. */
    char prefix[sizeof(error->text) / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(prefix, sizeof(prefix), format, args);
    va_end(args);

    struct error cause = *error;
    error_format(error, cause.code, "%s: %s", prefix, cause.text);
    return error->code;
}

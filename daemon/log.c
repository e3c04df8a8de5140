#include "log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"

void log_line(const char *format, ...)
{
    char raw[2048], text[2 * sizeof(raw)];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);
    fprintf(stderr, "feedd: %s\n", text_escape(text, sizeof(text), raw));
}

bool log_is_due(uint64_t *last_ns)
{
    uint64_t now = now_ns();
    if (*last_ns && now - *last_ns < NS_PER_S)
        return false;
    *last_ns = now;
    return true;
}

/*
 * Functions return a negative errno and describe the failure in a `struct error`. Only the layer
 * that decides what happens next logs it. Four codes say whose fault it is:
 *
 *   -EINVAL   the request: the user must change an option, a path or a transform
 *   -EBADMSG  damaged data, judged from the bytes and the crop alone: the one kind ever skipped
 *   -EIO      data that could not be read, as a file that has gone or changed
 *   -ECOMM    shared storage that keeps failing: the same request may succeed later
 *
 * -EUCLEAN is a damaged copy in the cache, which opening the stream again replaces.
 * Any other code is a fault of feedd or of the machine.
 */
#pragma once

#include <errno.h>

struct error {
    int code; /* negative errno */
    char text[1020];
};

void error_format(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts "<prefix>: " before the text, and returns the error's code. */
int error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * `return fail(error, EINVAL, "...")`. The format may use %m. A macro, so that compilers and
 * analysers can see that the result is negative.
 */
#define fail(error, errnum, ...)                   \
    ({                                             \
        int errnum_ = (errnum);                    \
        int code_ = errnum_ > 0 ? -errnum_ : -EIO; \
        error_format((error), code_, __VA_ARGS__); \
        code_;                                     \
    })

#define fail_no_memory(error) fail(error, ENOMEM, "out of memory")

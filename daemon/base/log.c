#include "base/log.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "common/text.h"
#include "common/util.h"

#define BURST_LINES 20
#define LINE_INTERVAL_NS NS_PER_S
#define MAX_RAW_SIZE 2048

static struct kind {
    const char *label;
    int priority;
    _Atomic uint64_t paid_until_ns; /* token bucket: each line adds LINE_INTERVAL_NS */
    _Atomic uint64_t left_out;
} kinds[] = {
    [BLAME_CLIENT] = {"client fault: ", .priority = LOG_NOTICE},
    [BLAME_DATA] = {"data fault: ", .priority = LOG_NOTICE},
    [BLAME_SYSTEM] = {"system fault: ", .priority = LOG_WARNING},
    [BLAME_FEEDD] = {"feedd fault: ", .priority = LOG_ERR},
};

static char line_start[64];
static bool omits_user_errors;

void log_set_speaker(const char *speaker)
{
    snprintf(line_start, sizeof(line_start), "%s: ", speaker);
}

void log_omit_user_errors(void)
{
    omits_user_errors = true;
}

/* Compares stderr with $JOURNAL_STREAM, since a shell may inherit the variable and redirect. */
static bool writes_to_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!journal || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(journal, ours) == 0;
}

/* One write of at most PIPE_BUF, so that the lines of several engines never mix. */
static bool write_line(int priority, const char *label, const char *raw, const char *note)
{
    char line[PIPE_BUF], text[sizeof(line) - 256], tag[16] = "feedd: ";
    if (writes_to_journal())
        snprintf(tag, sizeof(tag), "<%d>", priority);
    int length = snprintf(line, sizeof(line), "%s%s%s%s%s\n", tag, line_start, label,
                          text_escape(text, sizeof(text), raw), note);
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    return TEMP_FAILURE_RETRY(poll(&output, 1, 0)) > 0 &&
           write(STDERR_FILENO, line, (size_t)length) == length;
}

void log_line(const char *format, ...)
{
    char raw[MAX_RAW_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);
    write_line(LOG_INFO, "", raw, "");
}

void log_fatal(const struct error *error)
{
    write_line(LOG_ERR, "", error->text, "");
}

static bool take_token(struct kind *kind)
{
    uint64_t now = now_ns(), paid = kind->paid_until_ns, next;
    do {
        next = MAX(paid, now) + LINE_INTERVAL_NS;
        if (next > now + BURST_LINES * LINE_INTERVAL_NS)
            return false;
    } while (!atomic_compare_exchange_weak(&kind->paid_until_ns, &paid, next));
    return true;
}

void log_fault(enum blame blame, const char *format, ...)
{
    struct kind *kind = &kinds[blame];
    if (!take_token(kind)) {
        kind->left_out++;
        return;
    }
    char raw[MAX_RAW_SIZE], note[64] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);
    uint64_t left_out = atomic_exchange(&kind->left_out, 0);
    if (left_out)
        snprintf(note, sizeof(note), " (and %" PRIu64 " more that were not logged)", left_out);
    if (!write_line(kind->priority, kind->label, raw, note))
        kind->left_out += left_out + 1;
}

static enum blame blame_for(int errnum)
{
    switch (errnum) {
    case EINVAL:
    case EPROTO:
    case EACCES:
    case EBUSY: /* over a budget */
        return BLAME_CLIENT;
    case EBADMSG:
    case EIO:
    case ECOMM:
        return BLAME_DATA;
    default:
        return BLAME_SYSTEM;
    }
}

void log_error(const struct error *error, const char *format, ...)
{
    enum blame blame = blame_for(-error->code);
    if (omits_user_errors && (blame == BLAME_DATA || error->code == -EINVAL))
        return;
    char context[MAX_RAW_SIZE - sizeof(error->text)];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof(context), format, args);
    va_end(args);
    log_fault(blame, "%s: %s", context, error->text);
}

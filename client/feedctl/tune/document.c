#include "client/feedctl/tune/document.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/io.h"
#include "common/text.h"
#include "common/util.h"

/* Files that are read whole, and replaced whole or not at all. */

#define MAX_SIZE (64 * MIB) /* as for a request, with its list of paths */

int whole_file_read(const char *path, char **text, size_t *size, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(error, errno, "cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > MAX_SIZE)
        return fail(error, EINVAL, "%s: it is not a regular file of up to 64 MiB", path);
    size_t wanted = (size_t)status.st_size, done = 0;
    AUTO_FREE char *bytes = calloc(wanted + 1, 1);
    if (!bytes)
        return fail_no_memory(error);
    for (ssize_t count; (count = read(fd, bytes + done, wanted - done)); done += (size_t)count) {
        if (count < 0)
            return fail(error, errno, "cannot read %s: %m", path);
    }
    *text = TAKE(bytes);
    *size = done;
    return 0;
}

int whole_file_draft(const char *path, const char *text, size_t size, struct draft *draft,
                     struct error *error)
{
    char suffix[32];
    snprintf(suffix, sizeof(suffix), ".%" PRIx64 ".tmp", now_ns());
    if (draft_create(draft, path, suffix, 0666, error) < 0)
        return error->code;
    /* Flushed already, so that a full disk shows before the caller replaces any other file. */
    if (pwrite_all(draft->fd, text, size, 0) < 0 || fdatasync(draft->fd) < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    return 0;
}

int whole_file_publish(struct draft *draft, struct error *error)
{
    if (draft_publish(draft, error) < 0)
        return error->code;
    AUTO_CLOSE int folder = open(dirname(draft->path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    return 0;
}

int whole_file_write(const char *path, const char *text, size_t size, struct error *error)
{
    AUTO(draft) struct draft draft = {0};
    return whole_file_draft(path, text, size, &draft, error) ?: whole_file_publish(&draft, error);
}

int whole_file_check_writable(const char *path, struct error *error)
{
    if (!*path)
        return fail(error, EINVAL, "the name of a file to write is empty");
    AUTO(draft) struct draft draft = {0};
    return whole_file_draft(path, "", 0, &draft, error);
}

/* JSON documents. */

int document_load(const char *path, json_t **document, struct error *error)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    if (whole_file_read(path, &text, &size, error) < 0)
        return error->code;
    if (text_utf8_prefix((const unsigned char *)text, size) < size || memchr(text, 0, size))
        return fail(error, EINVAL, "%s: it is not text in UTF-8", path);
    size_t start = text_bom_size(text, size);
    json_error_t problem;
    json_auto_t *parsed = json_loads(text + start, JSON_REJECT_DUPLICATES, &problem);
    if (!parsed)
        return fail(error, EINVAL, "%s: bad JSON at line %d, column %d: %s", path, problem.line,
                    problem.column, problem.text);
    if (!json_is_object(parsed))
        return fail(error, EINVAL, "%s: it must hold one JSON object", path);
    *document = TAKE(parsed);
    return 0;
}

int document_refuse(const json_t *object, const char *key, const char *wanted, struct error *error)
{
    const json_t *value = json_object_get(object, key);
    if (!value)
        return fail(error, EINVAL, "\"%s\" is missing: it must be %s", key, wanted);
    AUTO_FREE char *found = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    return fail(error, EINVAL, "\"%s\" must be %s, not %.80s", key, wanted, found ?: "that");
}

int document_check_format(const json_t *document, const char *format, int newest,
                          struct error *error)
{
    unsigned known, version;
    if (document_choice(document, "format", (const char *[]){format, NULL}, &known, error) < 0 ||
        document_count(document, "version", 1, UINT32_MAX, &version, error) < 0)
        return error->code;
    if (version > (unsigned)newest)
        return fail(error, EINVAL, "it has version %u, and this feedd reads up to %d: upgrade it",
                    version, newest);
    return 0;
}

static int read_number(const json_t *object, const char *key, double least, double most,
                       bool is_whole, double *number, struct error *error)
{
    const json_t *value = json_object_get(object, key);
    double found = json_number_value(value);
    if (json_is_number(value) && found >= least && found <= most &&
        (!is_whole || found == floor(found))) {
        *number = found;
        return 0;
    }
    char wanted[96];
    snprintf(wanted, sizeof(wanted), "a %snumber from %.16g to %.16g", is_whole ? "whole " : "",
             least, most);
    document_refuse(object, key, wanted, error);
    return -EINVAL;
}

int document_number(const json_t *object, const char *key, double least, double most,
                    double *number, struct error *error)
{
    return read_number(object, key, least, most, false, number, error);
}

int document_count(const json_t *object, const char *key, double least, double most,
                   unsigned *count, struct error *error)
{
    double number;
    int result = read_number(object, key, least, most, true, &number, error);
    if (result == 0)
        *count = (unsigned)number;
    return result;
}

int document_choice(const json_t *object, const char *key, const char *const *names,
                    unsigned *choice, struct error *error)
{
    const char *found = json_string_value(json_object_get(object, key));
    char wanted[128] = "";
    for (unsigned i = 0; names[i]; i++) {
        if (found && strcmp(found, names[i]) == 0) {
            *choice = i;
            return 0;
        }
        size_t used = strlen(wanted);
        snprintf(wanted + used, sizeof(wanted) - used, "%s\"%s\"", i ? " or " : "", names[i]);
    }
    return document_refuse(object, key, wanted, error);
}

json_t *document_text(const char *text)
{
    AUTO_FREE char *printable = text ? text_escaped(text) : NULL;
    return json_string(printable);
}

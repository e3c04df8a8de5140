#include "source/json_file.h"

#include "common/cleanup.h"
#include "common/util.h"

int source_file_read_json(const struct source_file *file, size_t max_size, json_t **json,
                          struct error *error)
{
    if (file->size > max_size)
        return fail(error, EINVAL, "it is over %zu MiB", max_size / MIB);
    AUTO_FREE char *text = malloc(file->size + 1);
    if (!text)
        return fail_no_memory(error);
    if (source_file_read(file, text, file->size, 0, error) < 0)
        return error->code;
    json_error_t problem;
    *json = json_loadb(text, file->size, JSON_ALLOW_NUL, &problem);
    return *json ? 0 : fail(error, EBADMSG, "it is not JSON: %s", problem.text);
}

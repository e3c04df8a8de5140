#include "store/store.h"

static _Thread_local struct error last_failure;

int store_note_failure(const struct error *error)
{
    last_failure = *error;
    return error->code;
}

const char *store_strerror(const char *path, int result)
{
    return is_url(path) && last_failure.code == result ? last_failure.text : strerror(-result);
}

/* One set of credentials. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* All zero for anonymous access. Google's have only a token. */
struct keys {
    char *access_key, *secret_key, *token;
    char *region;            /* that came with them; may be NULL */
    uint64_t expiry_seconds; /* since 1970; 0 for never */
};

/* Copies the strings, which may be NULL. `origin` names their source in an error. */
int keys_set(struct keys *keys, const char *access_key, const char *secret_key, const char *token,
             const char *origin, struct error *error);

/* Reads what a command printed: AWS's credential_process format, or a "Token" for Google. */
int keys_parse(struct keys *keys, const char *json, size_t size, struct error *error);

void keys_cleanup(struct keys *keys);

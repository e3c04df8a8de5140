/* The queries and passwords of http(s) sources, which the engine is not told. */
#pragma once

#include "common/error.h"

/* Takes a source as the user wrote it, perhaps with braces. */
int secrets_add(const char *source, struct error *error);

/* A web URL in parts. The last two are NULL if it has none. Starts zeroed. */
struct web_url {
    char *bare;  /* without the others */
    char *login; /* user:password */
    char *query;
};

/* Splits the URL. One with no secrets gets those of the nearest source that it is, or lies beneath.
 */
int secrets_restore(const char *url, struct web_url *parts, struct error *error);

void web_url_cleanup(struct web_url *parts);

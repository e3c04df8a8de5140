/*
 * The parts of an http or https URL that may be secret: user:password@, the query and the fragment.
 * Only the fetcher gets them. The engine, and whatever is shown or saved, gets the rest.
 */
#pragma once

#include <stdbool.h>

/* A copy of `path` without those parts, for the caller to free. NULL if memory is short. */
char *url_without_secret(const char *path);

/*
 * Whether a URL holds a password that feedd cannot use: before a bucket, or with a character that
 * should have been percent-encoded. url_without_secret() cuts that off too.
 */
bool url_has_stray_password(const char *path);

/* Removes passwords and queries from the URLs in a message, as a manifest's cells may have. */
void url_hide_secrets(char *text);

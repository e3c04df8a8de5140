/*
 * What the verbs that open a dataset share. Descriptions are JSON, as `inspect --json` prints them.
 */
#pragma once

#include "client/feedctl/feedctl.h"
#include "common/error.h"
#include "feedd/feedd.h"

/* For the command's paths, with progress shown on standard error. */
struct feedd_options dataset_options(const struct command *command);

/* For feedd_options.detailed_progress. */
void show_progress(void *context, const struct feedd_progress *progress);

/* Returns the description, whose strings are all printable. On failure complains, and is NULL. */
json_t *dataset_describe(const struct command *command);

const char *text_at(const json_t *object, const char *key);

/* Whether the field is of that type and can be delivered. */
bool field_is(const json_t *field, const char *type);

/* The field's name and its alternatives, as in "jpg;png", for the caller to free. May be NULL. */
char *field_key(const json_t *fields, const json_t *field);

/* Opens a loader for one field. Takes ownership of `spec`. Fails as libfeedd does. */
int dataset_open_field(struct feedd_options options, json_t *spec, struct feedd_loader **loader);

/* True at most every 2 s, and not in the first 2 s after the first call. */
bool progress_is_due(void);

/* feedctl never writes into a dataset. Fails if the folder of `path` is missing or inside
 * `sources`. The error suggests `flag`. */
int output_check_place(const char *path, const char *const *sources, const char *flag,
                       struct error *error);

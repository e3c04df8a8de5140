/* The files that tune reads and writes. */
#pragma once

#include <jansson.h>

#include "common/error.h"

/* Reads a JSON object. Errors name the file. */
int document_load(const char *path, json_t **document, struct error *error);

/* Fails unless the document declares `format`, in a version up to `newest`. */
int document_check_format(const json_t *document, const char *format, int newest,
                          struct error *error);

/* These read a required member, which must be from `least` to `most`. */
int document_number(const json_t *object, const char *key, double least, double most,
                    double *number, struct error *error);
int document_count(const json_t *object, const char *key, double least, double most,
                   unsigned *count, struct error *error);

/* Reads a required member as an index into `names`, which ends with NULL. */
int document_choice(const json_t *object, const char *key, const char *const *names,
                    unsigned *choice, struct error *error);

/* Fails with an error that says `key` must be `wanted`, and shows its actual value. */
int document_refuse(const json_t *object, const char *key, const char *wanted, struct error *error);

/* Users' bytes as a printable string. */
json_t *document_text(const char *text);

/* The files that tune reads whole, and replaces whole or not at all. Most are JSON. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "common/draft.h"
#include "common/error.h"

/* `*text` is the caller's to free, and has a NUL after its `*size` bytes. */
int whole_file_read(const char *path, char **text, size_t *size, struct error *error);

/* Writes a new file beside `path`. The caller cleans `draft` up. */
int whole_file_draft(const char *path, const char *text, size_t size, struct draft *draft,
                     struct error *error);

/* Like draft_publish(), and also syncs the folder so that the name survives a power cut. */
int whole_file_publish(struct draft *draft, struct error *error);

/* whole_file_draft(), then whole_file_publish(). */
int whole_file_write(const char *path, const char *text, size_t size, struct error *error);

/* Checks that `path` can be written, before a long measurement depends on it. */
int whole_file_check_writable(const char *path, struct error *error);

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

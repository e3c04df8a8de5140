#include "client/feedctl/dataset.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/internal.h"
#include "common/text.h"
#include "common/util.h"

/* What inspect and preview share. Descriptions are JSON, as `inspect --json` prints them. */

#define PROGRESS_INTERVAL_NS (2 * NS_PER_S)

bool progress_is_due(void)
{
    static uint64_t last_ns;
    uint64_t now = now_ns();
    bool due = last_ns && now - last_ns >= PROGRESS_INTERVAL_NS;
    if (due || !last_ns)
        last_ns = now;
    return due;
}

void show_progress(void *context, const struct feedd_progress *progress)
{
    if (!progress_is_due())
        return;
    if (*progress->summary)
        fprintf(stderr, "feedctl: %s: %s\n", progress->activity, progress->summary);
    else
        fprintf(stderr, "feedctl: %s: %" PRIu64 " entries so far\n", progress->activity,
                progress->count);
}

struct feedd_options dataset_options(const struct command *command)
{
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.sources = command->paths;
    options.name = "feedctl";
    options.batch_size = 1;
    options.detailed_progress = show_progress;
    return options;
}

static json_t *printable(ProtobufCBinaryData bytes, char *(*escaped)(const char *text))
{
    AUTO_FREE char *raw = strndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
    AUTO_FREE char *text = raw ? escaped(raw) : NULL;
    return json_string(text);
}

static json_t *column_json(const Wire__Column *column)
{
    return json_pack("{s:o, s:s, s:b, s:b, s:o}", "name",
                     printable(column->name, text_escaped_name), "type", column->type, "hidden",
                     column->hidden, "type_is_guessed", column->untyped, "unsupported",
                     column->refusal.len ? printable(column->refusal, text_escaped) : json_null());
}

static json_t *opened_json(const Wire__Opened *opened)
{
    const Wire__Dataset *dataset = opened->dataset;
    json_auto_t *fields = json_array();
    json_auto_t *classes = json_array();
    json_auto_t *warnings = json_array();
    int failed = 0;
    for (size_t i = 0; i < dataset->n_columns; i++)
        failed |= json_array_append_new(fields, column_json(dataset->columns[i]));
    for (size_t i = 0; i < dataset->n_classes; i++)
        failed |= json_array_append_new(classes, printable(dataset->classes[i], text_escaped_name));
    for (size_t i = 0; i < opened->n_warnings; i++)
        failed |= json_array_append_new(warnings, json_string(opened->warnings[i]));
    return failed
               ? NULL
               : json_pack("{s:s, s:I, s:O, s:b, s:O, s:O}", "format", dataset->format, "samples",
                           (json_int_t)dataset->samples, "fields", fields, "has_unlisted_fields",
                           dataset->has_unlisted_columns, "classes", classes, "warnings", warnings);
}

json_t *dataset_describe(const struct command *command)
{
    struct feedd_options options = dataset_options(command);
    AUTO(wire_message) Wire__Message *reply = NULL;
    struct error error;
    json_t *description = NULL;
    if (client_describe(&options, &reply, &error) < 0)
        complain("", error.text, EXIT_FAILURE);
    else if (!(description = opened_json(reply->opened)))
        complain("out of memory", "", EXIT_FAILURE);
    return description;
}

const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool field_is(const json_t *field, const char *type)
{
    return !text_at(field, "unsupported") && strcmp(text_at(field, "type"), type) == 0;
}

/* Of the members of a tar file, "png" stands in for "jpg", but "mask.png" does not. */
static bool are_alternatives(const json_t *one, const json_t *other)
{
    const char *type = text_at(one, "type");
    return one != other && json_is_true(json_object_get(one, "type_is_guessed")) &&
           (strcmp(type, "Image") == 0 || strcmp(type, "Audio") == 0) && field_is(other, type) &&
           !strchr(text_at(one, "name"), '.') && !strchr(text_at(other, "name"), '.');
}

char *field_key(const json_t *fields, const json_t *field)
{
    char *key = strdup(text_at(field, "name"));
    for (size_t i = 0; key && i < json_array_size(fields); i++) {
        const json_t *other = json_array_get(fields, i);
        if (!are_alternatives(field, other))
            continue;
        AUTO_FREE char *shorter = key;
        key = text_format("%s;%s", shorter, text_at(other, "name"));
    }
    return key;
}

int dataset_open_field(struct feedd_options options, json_t *spec, struct feedd_loader **loader)
{
    json_auto_t *specs = json_pack("[o]", spec);
    AUTO_FREE char *text = json_dumps(specs, JSON_COMPACT);
    if (!(options.fields = text)) {
        struct error error;
        fail_no_memory(&error);
        return client_set_error(&error);
    }
    return feedd_loader_open(&options, loader);
}

/* feedctl never writes into a dataset. */

static bool is_within(const char *folder, const char *source)
{
    char root[PATH_MAX];
    if (!realpath(source, root))
        return false;
    size_t length = strlen(root);
    return strncmp(folder, root, length) == 0 && (!folder[length] || folder[length] == '/');
}

int output_check_place(const char *path, const char *const *sources, const char *flag,
                       struct error *error)
{
    char copy[PATH_MAX], folder[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    if (!realpath(dirname(copy), folder))
        return fail(error, errno, "cannot write %s: %m", path);
    for (; *sources; sources++) {
        if (is_within(folder, *sources))
            return fail(error, EINVAL, "%s would be inside the dataset: give another %s", path,
                        flag);
    }
    return 0;
}

/* feedctl inspect. */
#include <stdio.h>

#include "client/feedctl/dataset.h"
#include "common/util.h"

#define MAX_CLASSES_SHOWN 20

static void print_fields(const json_t *description)
{
    const json_t *fields = json_object_get(description, "fields");
    puts("fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const char *refusal = text_at(field, "unsupported");
        bool hidden = json_is_true(json_object_get(field, "hidden"));
        printf("  %-16s %s%s%s\n", text_at(field, "name"), refusal ? "unsupported: " : "",
               refusal ?: text_at(field, "type"), hidden ? ", only if asked for" : "");
    }
    if (json_is_true(json_object_get(description, "has_unlisted_fields")))
        puts("  and more than can be listed");
}

static void print_classes(const json_t *classes)
{
    size_t count = json_array_size(classes);
    printf("classes  %zu\n", count);
    for (size_t i = 0; i < MIN(count, MAX_CLASSES_SHOWN); i++)
        printf("  %-4zu %s\n", i, json_string_value(json_array_get(classes, i)));
    if (count > MAX_CLASSES_SHOWN)
        printf("  and %zu more, which --json lists\n", count - MAX_CLASSES_SHOWN);
}

static void print_description(const json_t *description)
{
    printf("format   %s\nsamples  %" JSON_INTEGER_FORMAT "\n", text_at(description, "format"),
           json_integer_value(json_object_get(description, "samples")));
    print_fields(description);
    print_classes(json_object_get(description, "classes"));
    const json_t *warnings = json_object_get(description, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        printf("warning  %s\n", json_string_value(json_array_get(warnings, i)));
    fflush(stdout);
}

static void print_findings(const json_t *bad, const json_t *unchecked)
{
    printf("problems %zu\n", json_array_size(bad) + json_array_size(unchecked));
    for (size_t i = 0; i < json_array_size(bad); i++) {
        const json_t *sample = json_array_get(bad, i);
        printf("  sample %" JSON_INTEGER_FORMAT ": %s\n",
               json_integer_value(json_object_get(sample, "id")), text_at(sample, "error"));
    }
    for (size_t i = 0; i < json_array_size(unchecked); i++) {
        const json_t *field = json_array_get(unchecked, i);
        printf("  could not check '%s': %s\n", text_at(field, "field"), text_at(field, "error"));
    }
}

int inspect(const struct command *command)
{
    json_auto_t *description = dataset_describe(command);
    if (!description)
        return EXIT_FAILURE;
    if (!command->as_json)
        print_description(description);
    if (command->check && dataset_check(command, description) < 0)
        return complain("out of memory", "", EXIT_FAILURE);
    const json_t *bad = json_object_get(description, "bad_samples");
    const json_t *unchecked = json_object_get(description, "unchecked");
    int status = command->as_json ? print_json(json_incref(description)) : EXIT_SUCCESS;
    if (command->check && !command->as_json)
        print_findings(bad, unchecked);
    return json_array_size(bad) || json_array_size(unchecked) ? EXIT_FAILURE : status;
}

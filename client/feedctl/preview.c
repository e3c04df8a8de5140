/* feedctl preview. */
#include <stdio.h>
#include <string.h>

#include "client/feedctl/dataset.h"
#include "client/feedctl/sheet.h"
#include "common/text.h"
#include "common/util.h"

#define THUMBNAILS "[{\"op\": \"Resize\", \"size\": 128}, {\"op\": \"CenterCrop\", \"size\": 128}]"

static const char *output_of(const struct command *command)
{
    return command->output ?: "preview.png";
}

static const json_t *first_image_field(const json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        if (field_is(json_array_get(fields, i), "Image"))
            return json_array_get(fields, i);
    }
    return NULL;
}

static int write_batch(const struct command *command, const struct feedd_batch *batch)
{
    for (size_t i = 0; feedd_batch_skipped(batch, i); i++)
        complain("skipped ", feedd_batch_skipped(batch, i), 0);
    struct error error;
    if (sheet_write(output_of(command), feedd_batch_field(batch, 0), &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    char path[4096];
    text_escape(path, sizeof(path), output_of(command));
    if (command->as_json)
        return print_json(
            json_pack("{s:s, s:i}", "output", path, "images", (int)feedd_batch_rows(batch)));
    printf("wrote %u images to %s\n", feedd_batch_rows(batch), path);
    return EXIT_SUCCESS;
}

/* `to_8_bits` may be NULL. The caller closes the loader, also after a failure. */
static int take_batch(const struct command *command, const char *key, const char *to_8_bits,
                      struct feedd_loader **loader, struct feedd_batch **batch)
{
    struct feedd_options options = dataset_options(command);
    options.transform = command->transform ?: THUMBNAILS;
    options.batch_size = command->batch_size;
    options.prefetch = 1;
    options.shuffle = true;
    options.skip_damaged = true;
    options.normalize_on_device = true; /* so that pixels arrive unnormalised */
    json_t *spec = json_pack("{s:s, s:s, s:s, s:s*}", "name", "image", "type", "Image", "key", key,
                             "to_8_bits", to_8_bits);
    int result = dataset_open_field(options, spec, loader);
    return result < 0 ? result : feedd_loader_next(*loader, -1, batch);
}

/* Images of over 8 bits are shown scaled if they can be, and otherwise clipped. */
static int preview_field(const struct command *command, const char *key)
{
    static const char *const choices[] = {NULL, "scale", "clip"};
    int status = EXIT_FAILURE;
    bool needs_choice = true;
    for (size_t i = 0; needs_choice && i < ARRAY_SIZE(choices); i++) {
        struct feedd_loader *loader = NULL;
        struct feedd_batch *batch = NULL;
        int result = take_batch(command, key, choices[i], &loader, &batch);
        needs_choice = result == -EINVAL && i + 1 < ARRAY_SIZE(choices) &&
                       strstr(feedd_error_message(), "to_8_bits");
        if (result >= 0 && choices[i])
            complain("warning: some images have over 8 bits, and are shown with to_8_bits=",
                     choices[i], 0);
        if (!needs_choice)
            status = result < 0 ? complain("", feedd_error_message(), EXIT_FAILURE)
                                : write_batch(command, batch);
        feedd_batch_release(batch);
        feedd_loader_close(loader);
    }
    return status;
}

int preview(const struct command *command)
{
    struct error error;
    if (sheet_check_path(output_of(command), command->paths, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    json_auto_t *description = dataset_describe(command);
    if (!description)
        return EXIT_FAILURE;
    const json_t *warnings = json_object_get(description, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        complain("warning: ", json_string_value(json_array_get(warnings, i)), 0);
    const json_t *fields = json_object_get(description, "fields");
    const json_t *field = first_image_field(fields);
    if (!field)
        return complain("the dataset has no Image field: see feedctl inspect", "", EXIT_FAILURE);
    AUTO_FREE char *key = field_key(fields, field);
    return preview_field(command, key);
}

/* feedctl inspect: describes a dataset, and finds its bad samples. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/feedctl/dataset.h"
#include "common/util.h"

/*
 * feedctl inspect --check. Each field has a pass of its own, in batches of one sample, so that no
 * failure hides another.
 */

#define SAMPLES_IN_FLIGHT 60

/* Audio is decoded only as far as it is delivered: this is an hour, at the lowest rate there is. */
#define AUDIO_RATE 1000
#define AUDIO_LENGTH (3600 * AUDIO_RATE)
#define AUDIO_IN_FLIGHT 4

struct findings {
    json_t *bad_samples, *unchecked;
    json_t *seen; /* alternative keys such as "jpg" and "png" reach the same samples */
};

/* Options under which samples of any size and depth fit, and are still decoded whole. */
static json_t *lenient_options(const json_t *field)
{
    if (field_is(field, "Image"))
        return json_pack("{s:s, s:[{s:s, s:[i, i]}]}", "to_8_bits", "clip", "transform", "op",
                         "Resize", "size", 32, 32);
    if (field_is(field, "Audio"))
        return json_pack("{s:i, s:i}", "sample_rate", AUDIO_RATE, "length", AUDIO_LENGTH);
    if (field_is(field, "Array"))
        return json_pack("{s:i}", "length", 1);
    if (field_is(field, "Float"))
        return json_pack("{s:s}", "dtype", "float64");
    return json_object();
}

/* Takes ownership of `options`. */
static json_t *spec_for(const json_t *field, const char *key, json_t *options)
{
    const char *type = text_at(field, "type");
    json_auto_t *spec = json_pack("{s:s, s:s, s:s}", "name", strchr(key, ';') ? type : key, "type",
                                  type, "key", key);
    return json_object_update_new(spec, options) < 0 ? NULL : json_incref(spec);
}

static int note_bad_sample(struct findings *findings, const char *field, uint64_t id)
{
    json_auto_t *identity = json_sprintf("%" PRIu64 " %s", id, feedd_error_message());
    if (!identity)
        return -ENOMEM;
    if (json_object_get(findings->seen, json_string_value(identity)))
        return 0;
    if (json_object_set_new(findings->seen, json_string_value(identity), json_true()) < 0)
        return -ENOMEM;
    return json_array_append_new(findings->bad_samples,
                                 json_pack("{s:I, s:s, s:s}", "id", (json_int_t)id, "field", field,
                                           "error", feedd_error_message()));
}

static int note_unchecked(struct findings *findings, const char *field)
{
    return json_array_append_new(findings->unchecked, json_pack("{s:s, s:s}", "field", field,
                                                                "error", feedd_error_message()));
}

static int check_samples(struct feedd_loader *loader, const char *field, struct findings *findings)
{
    uint64_t samples = feedd_loader_dataset_size(loader);
    for (uint64_t id = 0; id < samples; id++) {
        struct feedd_batch *batch = NULL;
        int result = feedd_loader_next(loader, -1, &batch);
        feedd_batch_release(batch);
        bool blames_sample = result == -EBADMSG || result == -EIO || result == -EINVAL;
        if (result < 0 && !blames_sample)
            return note_unchecked(findings, field);
        if (result < 0 && note_bad_sample(findings, field, id) < 0)
            return -ENOMEM;
        if (progress_is_due())
            fprintf(stderr, "feedctl: checking '%s': %" PRIu64 " of %" PRIu64 "\n", field, id + 1,
                    samples);
    }
    return 0;
}

static int check_field(const struct command *command, const json_t *fields, const json_t *field,
                       struct findings *findings)
{
    AUTO_FREE char *key = field_key(fields, field);
    if (!key)
        return -ENOMEM;
    struct feedd_options options = dataset_options(command);
    options.prefetch = field_is(field, "Audio") ? AUDIO_IN_FLIGHT : SAMPLES_IN_FLIGHT;
    struct feedd_loader *loader = NULL;
    int result = dataset_open_field(options, spec_for(field, key, lenient_options(field)), &loader);
    /* A scalar array refuses `length`, so retry without it. */
    if (result < 0 && field_is(field, "Array"))
        result = dataset_open_field(options, spec_for(field, key, json_object()), &loader);
    const char *name = text_at(field, "name");
    result = result < 0 ? note_unchecked(findings, name) : check_samples(loader, name, findings);
    feedd_loader_close(loader);
    return result;
}

/* Decodes everything. Adds "bad_samples" and "unchecked" to the description. */
static int dataset_check(const struct command *command, json_t *description)
{
    json_auto_t *bad_samples = json_array();
    json_auto_t *unchecked = json_array();
    json_auto_t *seen = json_object();
    struct findings findings = {bad_samples, unchecked, seen};
    if (!seen || json_object_set(description, "bad_samples", bad_samples) < 0 ||
        json_object_set(description, "unchecked", unchecked) < 0)
        return -ENOMEM;
    const json_t *fields = json_object_get(description, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        if (!text_at(field, "unsupported") && !json_is_true(json_object_get(field, "hidden")) &&
            check_field(command, fields, field, &findings) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The description as text. */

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

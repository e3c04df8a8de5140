#include "client/feedctl/tune/spec.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "client/feedctl/tune/document.h"
#include "common/cleanup.h"
#include "common/text.h"
#include "common/url_secret.h"
#include "common/util.h"

#define NEWEST_VERSION 1

#define OPTION(member) #member, offsetof(struct spec, options.member)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* libfeedd and the daemon check what these mean. Here they need only fit their members. */
static const struct key {
    const char *name;
    size_t offset;
    enum {
        FLAG,    /* bool */
        COUNT,   /* uint32_t, from `least` to `most` */
        ORDINAL, /* int32_t */
        WIDE,    /* uint64_t */
        REAL,    /* double, likewise */
        NAMED,   /* uint32_t: `least` plus a place among `names` */
        TEXT,
        NESTED, /* JSON, which C takes as text */
        READ_APART
    } kind;
    double least, most;
    const char *const *names;
} keys[] = {
    {"format", .kind = READ_APART},
    {"version", .kind = READ_APART},
    {"saved_by", .kind = READ_APART},
    {"left_out", .kind = READ_APART},
    {"source", .kind = READ_APART},
    {"sources", .kind = READ_APART},
    {"local_ranks", offsetof(struct spec, local_ranks), COUNT, .least = 1, .most = MAX_RANKS},
    {OPTION(source_options), .kind = NESTED},
    {OPTION(fields), .kind = NESTED},
    {OPTION(transform), .kind = NESTED},
    {OPTION(batch_transform), .kind = NESTED},
    {OPTION(name), .kind = TEXT},
    {OPTION(seed), .kind = WIDE},
    {OPTION(epoch_size), .kind = WIDE},
    {OPTION(batch_size), COUNT, .least = 1, .most = UINT32_MAX},
    {OPTION(rank), COUNT, .most = UINT32_MAX},
    {OPTION(world_size), COUNT, .least = 1, .most = UINT32_MAX},
    {OPTION(prefetch), COUNT, .least = 1, .most = MAX_PREFETCH},
    {OPTION(max_errors), COUNT, .most = UINT32_MAX},
    {OPTION(shuffle_block), COUNT, .least = 1, .most = UINT32_MAX},
    {OPTION(device_id), .kind = ORDINAL},
    {OPTION(last_step), NAMED, .names = NAMES("split", "drop", "pad")},
    {OPTION(device_type), NAMED, .least = FEEDD_DEVICE_CPU, .names = NAMES("cpu", "cuda")},
    {OPTION(handoff), NAMED, .names = NAMES("auto", "ipc", "upload", "gds")},
    {OPTION(cache), NAMED, .names = NAMES("none", "encoded", "decoded")},
    {OPTION(shuffle), .kind = FLAG},
    {OPTION(own_indices), .kind = FLAG},
    {OPTION(channels_last), .kind = FLAG},
    {OPTION(ragged), .kind = FLAG},
    {OPTION(skip_damaged), .kind = FLAG},
    {OPTION(pin_memory), .kind = FLAG},
    {OPTION(normalize_on_device), .kind = FLAG},
    {OPTION(staging), .kind = FLAG},
    {OPTION(timeout_seconds), REAL, .most = 1e15},
    {OPTION(repeats), REAL, .least = 1, .most = UINT32_MAX},
};

/* jansson has no integers above 2^63, so accept a string of digits too. */
static bool read_wide(const json_t *value, uint64_t *number)
{
    const char *digits = json_string_value(value);
    errno = 0;
    *number = digits ? strtoull(digits, NULL, 10) : (uint64_t)json_integer_value(value);
    return digits ? *digits && !digits[strspn(digits, "0123456789")] && errno == 0
                  : json_is_integer(value) && json_integer_value(value) >= 0;
}

static int read_text(struct spec *spec, const struct key *key, const char **text,
                     struct error *error)
{
    const json_t *value = json_object_get(spec->json, key->name);
    if ((*text = json_string_value(value)))
        return 0;
    if (key->kind == TEXT || !(json_is_array(value) || json_is_object(value)))
        return document_refuse(spec->json, key->name,
                               key->kind == TEXT ? "a string" : "an array or an object", error);
    char *dumped = json_dumps(value, JSON_COMPACT);
    *text = dumped;
    return strings_add(&spec->texts, dumped) < 0 ? fail_no_memory(error) : 0;
}

static int read_key(struct spec *spec, const struct key *key, struct error *error)
{
    const json_t *json = spec->json, *value = json_object_get(json, key->name);
    void *member = (char *)spec + key->offset;
    switch (key->kind) {
    case FLAG:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) ? 0
                                      : document_refuse(json, key->name, "true or false", error);
    case COUNT:
        return document_count(json, key->name, key->least, key->most, member, error);
    case ORDINAL:
        *(int32_t *)member = -1;
        return json_number_value(value) == -1
                   ? 0
                   : document_count(json, key->name, 0, INT32_MAX, member, error);
    case WIDE:
        return read_wide(value, member)
                   ? 0
                   : document_refuse(json, key->name, "a whole number from 0 to 2^64 - 1", error);
    case REAL:
        return document_number(json, key->name, key->least, key->most, member, error);
    case NAMED:
        if (document_choice(json, key->name, key->names, member, error) < 0)
            return error->code;
        *(uint32_t *)member += (uint32_t)key->least;
        return 0;
    case READ_APART:
        return 0;
    default:
        return read_text(spec, key, member, error);
    }
}

static int read_keys(struct spec *spec, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach (spec->json, name, value) {
        const struct key *key = keys;
        while (key < keys + ARRAY_SIZE(keys) && strcmp(key->name, name) != 0)
            key++;
        if (key == keys + ARRAY_SIZE(keys))
            return fail(error, EINVAL, "\"%.80s\" is no option of a spec", name);
        if (!json_is_null(value) && read_key(spec, key, error) < 0)
            return error->code;
    }
    return document_count(spec->json, "batch_size", 1, UINT32_MAX, &spec->options.batch_size,
                          error);
}

/* A string; or {"hex": "2fff"} for a name that is not UTF-8. NULL for anything else. */
static char *path_from_json(const json_t *value)
{
    if (json_string_length(value))
        return strdup(json_string_value(value));
    const char *hex = json_string_value(json_object_get(value, "hex")) ?: "";
    size_t digits = strlen(hex);
    if (!digits || digits % 2 || hex[strspn(hex, "0123456789abcdefABCDEF")])
        return NULL;
    AUTO_FREE char *path = calloc(digits / 2 + 1, 1);
    for (size_t i = 0; path && i < digits / 2; i++)
        path[i] = (char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return path && strlen(path) == digits / 2 ? TAKE(path) : NULL;
}

static json_t *path_to_json(const char *path)
{
    size_t length = strlen(path);
    if (text_utf8_prefix((const unsigned char *)path, length) == length)
        return json_string(path);
    AUTO_FREE char *hex = malloc(2 * length + 1);
    for (size_t i = 0; hex && i < length; i++)
        sprintf(hex + 2 * i, "%02x", (unsigned char)path[i]);
    return json_pack("{s:s}", "hex", hex);
}

static int add_source(struct spec *spec, const json_t *value, const char *file, struct error *error)
{
    AUTO_FREE char *path = path_from_json(value);
    if (!path)
        return fail(error, EINVAL, "source %zu is no path", spec->sources.count + 1);
    char copy[PATH_MAX], folder[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", file);
    bool is_relative = *path != '/' && !strstr(path, "://"); /* the daemon judges any URL */
    if (is_relative && !realpath(dirname(copy), folder))
        return fail(error, errno, "cannot find its folder: %m");
    char *absolute = is_relative ? text_format("%s/%s", folder, path) : TAKE(path);
    return strings_add(&spec->sources, absolute) < 0 ? fail_no_memory(error) : 0;
}

static int read_sources(struct spec *spec, const char *file, struct error *error)
{
    const json_t *one = json_object_get(spec->json, "source");
    const json_t *several = json_object_get(spec->json, "sources");
    bool has_one = one && !json_is_null(one);
    if (has_one && several && !json_is_null(several))
        return fail(error, EINVAL, "set \"source\" or \"sources\", not both");
    size_t count = has_one ? 1 : json_array_size(several);
    if (count == 0)
        return document_refuse(spec->json, "sources", "an array of paths", error);
    json_auto_t *absolute = json_array();
    struct strings *sources = &spec->sources;
    for (size_t i = 0; i < count; i++) {
        if (add_source(spec, has_one ? one : json_array_get(several, i), file, error) < 0)
            return error->code;
        /* The JSON goes into reports and baselines. */
        AUTO_FREE char *plain = url_without_secret(sources->items[i]);
        if (!plain || json_array_append_new(absolute, path_to_json(plain)) < 0)
            return fail_no_memory(error);
    }
    json_object_del(spec->json, "source");
    if (json_object_set(spec->json, "sources", absolute) < 0 ||
        array_reserve(&sources->items, &sources->capacity, count + 1, sizeof(char *)) < 0)
        return fail_no_memory(error);
    sources->items[count] = NULL;
    spec->options.sources = (const char *const *)sources->items;
    return 0;
}

int spec_parse(struct spec *spec, const json_t *json, const char *path, struct error *error)
{
    feedd_options_init(&spec->options, sizeof(spec->options));
    spec->local_ranks = 1;
    if (document_check_format(json, "feedd-spec", NEWEST_VERSION, error) < 0)
        return error->code;
    if (!(spec->json = json_deep_copy(json)))
        return fail_no_memory(error);
    const char *saver = json_string_value(json_object_get(json, "saved_by"));
    spec->is_drop_in = saver && strcmp(saver, "feedd.torch.DataLoader") == 0;
    return read_keys(spec, error) ?: read_sources(spec, path, error);
}

int spec_load(struct spec *spec, const char *path, struct error *error)
{
    json_auto_t *json = NULL;
    if (document_load(path, &json, error) < 0)
        return error->code;
    return spec_parse(spec, json, path, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

void spec_cleanup(struct spec *spec)
{
    json_decref(spec->json);
    strings_cleanup(&spec->sources);
    strings_cleanup(&spec->texts);
}

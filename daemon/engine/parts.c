#include "engine/parts.h"

#include "common/text.h"
#include "order/order.h"
#include "source/mixture.h"

uint64_t parts_sample_at(const struct pipeline *pipeline, struct draw_key key)
{
    const struct mixture *mixture = mixture_of(pipeline->source);
    if (mixture && !mixture->restarts)
        key.position += key.epoch * (pipeline->epoch_size ?: pipeline->source->samples);
    key.position = order_unrepeated(key.position, pipeline->repeats);
    return mixture ? blend_sample(&mixture->blend, key.seed, key.position, pipeline->shuffle_block)
                   : order_in_blocks(key, pipeline->source->samples, pipeline->shuffle_block);
}

uint64_t parts_substitute(const struct source *source, uint64_t id, struct draw_key key,
                          uint32_t failures)
{
    const struct mixture *mixture = mixture_of(source);
    if (!mixture)
        return order_substitute(key, source->samples, failures);
    size_t part = blend_part_of(&mixture->blend, id);
    return mixture->blend.first_id[part] +
           order_substitute(key, mixture->parts[part]->samples, failures);
}

static const char *member(const json_t *spec, const char *name)
{
    return json_string_value(json_object_get(spec, name));
}

static bool lists(const char *alternatives, const char *key)
{
    for (const char *at = alternatives; (at = strstr(at, key)); at++) {
        if ((at == alternatives || at[-1] == ';') && strchr(";", at[strlen(key)]))
            return true;
    }
    return false;
}

static int add_key(json_t *spec, const json_t *other, struct error *error)
{
    const char *known = member(spec, "key") ?: member(spec, "name");
    const char *key = member(other, "key") ?: member(other, "name");
    if (lists(known, key))
        return 0;
    AUTO_FREE char *both = text_format("%s;%s", known, key);
    if (!both || json_object_set_new(spec, "key", json_string(both)) < 0)
        return fail_no_memory(error);
    return 0;
}

static const char *list_names(const json_t *specs, char *list, size_t size)
{
    *list = '\0';
    for (size_t i = 0, used = 0; i < json_array_size(specs); i++, used = strlen(list))
        snprintf(list + used, size - used, "%s%s", i ? ", " : "",
                 member(json_array_get(specs, i), "name"));
    return list;
}

static int merge_specs(json_t *specs, const json_t *others, struct error *error)
{
    bool alike = json_array_size(specs) == json_array_size(others);
    for (size_t i = 0; alike && i < json_array_size(specs); i++) {
        json_t *spec = json_array_get(specs, i), *other = json_array_get(others, i);
        alike = strcmp(member(spec, "name"), member(other, "name")) == 0 &&
                strcmp(member(spec, "type"), member(other, "type")) == 0;
        if (alike && add_key(spec, other, error) < 0)
            return error->code;
    }
    char ours[300], theirs[300];
    return alike ? 0
                 : fail(error, EINVAL,
                        "it gives %s, and the first gives %s: make them alike, or choose fields=",
                        list_names(others, theirs, sizeof(theirs)),
                        list_names(specs, ours, sizeof(ours)));
}

int parts_default_specs(const struct source *source, json_t **specs, struct error *error)
{
    const struct mixture *mixture = mixture_of(source);
    if (!mixture)
        return field_default_specs(source, specs, error);
    for (size_t i = 0; i < mixture->blend.count; i++) {
        json_auto_t *own = NULL;
        if (field_default_specs(mixture->parts[i], i ? &own : specs, error) < 0 ||
            (own && merge_specs(*specs, own, error) < 0))
            return error_prefix(error, "source %zu of the mix", i);
    }
    return 0;
}

int parts_check_field(struct source *source, struct field *field, struct error *error)
{
    const struct mixture *mixture = field->mixture = mixture_of(source);
    for (size_t i = 0; mixture && i < mixture->blend.count; i++) {
        AUTO(field) struct field trial = {.type = field->type};
        if (field_find_columns(&trial, mixture->parts[i], field->key, error) < 0)
            return error_prefix(error, "source %zu of the mix: field '%s'", i, field->name);
    }
    return 0;
}

const struct column *parts_column_of(const struct field *field, uint64_t id)
{
    if (!field->mixture)
        return field->column;
    const struct source *part = field->mixture->parts[blend_part_of(&field->mixture->blend, id)];
    for (size_t i = 0; i < field->columns.count; i++) {
        for (size_t j = 0; j < part->column_count; j++) {
            if (strcmp(part->columns[j].name, field->columns.items[i]) == 0)
                return &part->columns[j];
        }
    }
    return NULL;
}

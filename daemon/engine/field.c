#include "engine/field.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

/* The first of each kind is the default for its columns. */
static const struct field_type *const types[] = {&image_field, &int_field, &str_field};

int tools_init(struct tools *tools, struct budget *large_images)
{
    *tools = (struct tools){decoder_new(), transformer_new(), .large_images = large_images};
    return tools->decoder && tools->transformer ? 0 : -ENOMEM;
}

void tools_cleanup(struct tools *tools)
{
    decoder_free(TAKE(tools->decoder));
    transformer_free(TAKE(tools->transformer));
}

static const struct field_type *type_for(const struct column *column)
{
    size_t i = 0;
    while (i + 1 < ARRAY_SIZE(types) && types[i]->kind != column->kind)
        i++;
    return types[i];
}

static int find_type(struct field *field, const char *name, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (strcmp(types[i]->name, name) == 0) {
            field->type = types[i];
            return 0;
        }
    }
    return fail(error, EINVAL, "there is no field type %s: use Image, Int or Str", name);
}

static int find_column(struct field *field, const struct source *source, const char *key,
                       struct error *error)
{
    char found[512] = "";
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (strcmp(column->name, key) == 0 && column->kind == field->type->kind) {
            field->column = i;
            return 0;
        }
        size_t used = strlen(found);
        snprintf(found + used, sizeof(found) - used, "%s%s (%s)", i ? ", " : "", column->name,
                 type_for(column)->name);
    }
    return fail(error, EINVAL, "the dataset has no %s called '%s': set key= to one of %s",
                field->type->name, key, found);
}

int field_init(struct field *field, json_t *spec, const struct source *source,
               const struct field_context *context, struct error *error)
{
    const char *name, *type, *key = NULL;
    json_error_t problem;
    if (json_unpack_ex(spec, &problem, 0, "{s:s, s:s, s?s}", "name", &name, "type", &type, "key",
                       &key) < 0)
        return fail(error, EINVAL, "each field needs a name and a type: %s", problem.text);
    if (!(field->name = text_escaped(name)))
        return fail_no_memory(error);

    int result = find_type(field, type, error);
    if (result == 0)
        result = find_column(field, source, key ? key : name, error);
    if (result < 0)
        return error_prefix(error, "field '%s'", field->name);
    json_object_del(spec, "name");
    json_object_del(spec, "type");
    json_object_del(spec, "key");
    return field->type->configure(field, spec, context, error);
}

void field_cleanup(struct field *field)
{
    free(field->name);
    free(field->measured_on);
    transform_free(field->transform);
}

json_t *field_default_specs(const struct source *source)
{
    json_t *specs = json_array();
    for (size_t i = 0; specs && i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (!column->by_default)
            continue;
        json_t *spec =
            json_pack("{s:s, s:s}", "name", column->name, "type", type_for(column)->name);
        if (json_array_append_new(specs, spec) < 0)
            json_decref(TAKE(specs));
    }
    return specs;
}

#include "field/field.h"

#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "field/columns.h"

/* The first type of each kind is the default for columns of that kind. */
static const struct field_type *const types[] = {
    &image_field, &mask_field,  &int_field,   &float_field,   &array_field,
    &str_field,   &bytes_field, &audio_field, &offsets_field, &multi_hot_field};

int field_worker_init(struct field_worker *worker, struct budget *large_images)
{
    *worker = (struct field_worker){decoder_new(), transformer_new(), .large_images = large_images};
    return worker->decoder && worker->transformer ? 0 : -ENOMEM;
}

void field_worker_cleanup(struct field_worker *worker)
{
    decoder_free(TAKE(worker->decoder));
    transformer_free(TAKE(worker->transformer));
    free(TAKE(worker->held));
}

const struct field_type *field_type_for(const struct column *column)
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
    return fail(error, EINVAL,
                "there is no field type %s: use Image, Mask, Int, Float, MultiHot, Array, Str, "
                "Bytes, Audio or Offsets",
                name);
}

int field_init(struct field *field, json_t *spec, const struct field_context *context,
               struct error *error)
{
    const char *name, *type, *key = NULL;
    json_error_t problem;
    if (json_unpack_ex(spec, &problem, 0, "{s:s, s:s, s?s}", "name", &name, "type", &type, "key",
                       &key) < 0)
        return fail(error, EINVAL, "each field needs a name and a type: %s", problem.text);
    if (!(field->name = text_escaped(name)))
        return fail_no_memory(error);

    field->source = context->source;
    int result = find_type(field, type, error);
    if (result == 0)
        result = field_find_columns(field, key ?: name, error);
    if (result < 0)
        return error_prefix(error, "field '%s'", field->name);
    if (field->type->state_size && !(field->state = calloc(1, field->type->state_size)))
        return fail_no_memory(error);
    json_object_del(spec, "name");
    json_object_del(spec, "type");
    json_object_del(spec, "key");
    return field->type->configure(field, spec, context, error);
}

void field_cleanup(struct field *field)
{
    if (field->state && field->type->cleanup)
        field->type->cleanup(field);
    free(field->state);
    free(field->name);
    free(field->key);
    strings_cleanup(&field->columns);
    free(field->measured_on);
    free(field->length_name);
}

uint64_t field_hash(const struct field *field, uint64_t seed)
{
    uint64_t hash = hash_number(field->columns.count, seed);
    for (size_t i = 0; i < field->columns.count; i++)
        hash = hash_text(field->columns.items[i], hash);
    return field->type->hash_options ? field->type->hash_options(field, hash) : hash;
}

int field_blame(const struct field *field, struct error *error)
{
    bool is_whole_file = field->source->format == &image_folder_format;
    return is_whole_file ? error->code : error_prefix(error, "field '%s'", field->name);
}

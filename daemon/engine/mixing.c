#include "engine/mixing.h"

#include <inttypes.h>

#include "common/util.h"
#include "field/image.h"

int mixing_parse(struct pipeline *pipeline, const json_t *steps, struct error *error)
{
    if (!json_is_array(steps) || json_array_size(steps) > 1)
        return fail(error, EINVAL,
                    "batch_transform must be an array of one step, such as [{\"op\": \"MixUp\"}]: "
                    "for one of several, use RandomChoice");
    if (json_array_size(steps) && mixer_new(json_array_get(steps, 0), &pipeline->mixer, error) < 0)
        return error_prefix(error, "batch_transform");
    return 0;
}

static int check_images(const struct pipeline *pipeline, struct error *error)
{
    const struct field *first = NULL;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        if (field->type == &mask_field)
            return fail(error, EINVAL, "field '%s' is a Mask, which cannot be mixed", field->name);
        if (field->type != &image_field)
            continue;
        if (field->ragged)
            return fail(error, EINVAL,
                        "field '%s' is ragged: images must have one size to be mixed", field->name);
        first = first ?: field;
        if (mixer_needs(pipeline->mixer).one_size &&
            !same_size(field_image_size(field), field_image_size(first)))
            return fail(error, EINVAL, "fields '%s' and '%s' differ in size, so no box fits both",
                        first->name, field->name);
    }
    return first ? 0 : fail(error, EINVAL, "there is no Image field to mix");
}

/* The field called label or labels, or else the only Int field. */
static struct field *find_label(const struct pipeline *pipeline)
{
    struct field *integer = NULL;
    unsigned integers = 0;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        struct field *field = &pipeline->fields[i];
        if (strcmp(field->name, "label") == 0 || strcmp(field->name, "labels") == 0)
            return field;
        if (field->type == &int_field) {
            integer = field;
            integers++;
        }
    }
    return integers == 1 ? integer : NULL;
}

static int prepare_label(struct field *label, struct mixer_needs needs, const struct source *source,
                         struct error *error)
{
    if (label->type == &int_field && !needs.multi_label) {
        uint32_t classes = needs.classes ?: (uint32_t)source->classes.count;
        if (classes == 0)
            return fail(error, EINVAL, "the dataset does not list its classes: give num_classes");
        field_make_one_hot(label, classes);
        return 0;
    }
    bool is_vector = label->type == &array_field || label->type == &multi_hot_field;
    if (!is_vector || label->dtype != DTYPE_FLOAT32 || label->ndim != 1 || label->shape[0] < 1 ||
        label->shape[0] > UINT32_MAX)
        return fail(error, EINVAL,
                    "field '%s' must be %san Array of float32 with one number for each class",
                    label->name, needs.multi_label ? "" : "an Int, or ");
    if (needs.classes && label->shape[0] != needs.classes)
        return fail(error, EINVAL, "num_classes is %u, but field '%s' has %" PRId64 " numbers",
                    needs.classes, label->name, label->shape[0]);
    return 0;
}

static int prepare(struct pipeline *pipeline, struct error *error)
{
    if (check_images(pipeline, error) < 0)
        return error->code;
    for (unsigned i = 0; mixer_needs(pipeline->mixer).erasing_last && i < pipeline->field_count;
         i++) {
        if (pipeline->fields[i].type == &image_field)
            image_field_defer_erasing(&pipeline->fields[i]);
    }
    if (!(pipeline->label = find_label(pipeline)))
        return fail(error, EINVAL, "cannot tell which field has the labels: call it 'label'");
    return prepare_label(pipeline->label, mixer_needs(pipeline->mixer), pipeline->source, error);
}

int mixing_prepare(struct pipeline *pipeline, struct error *error)
{
    if (pipeline->mixer && prepare(pipeline, error) < 0)
        return error_prefix(error, "batch_transform");
    return 0;
}

void mixing_run(const struct pipeline *pipeline, const struct ring_request *request, uint8_t *slot)
{
    struct mixed_images images[MAX_FIELDS];
    struct mixed_batch batch = {
        .key = {pipeline->seed, request->epoch, request->position},
        .stride = request->stride,
        .rows = request->rows,
        .mixed_rows =
            request->flags & RING_REQUEST_UNMIXED ? 0 : MIN(request->real_rows, request->rows),
        .images = images,
        .labels = (float *)(slot + pipeline->label->offset),
        .classes = (uint32_t)pipeline->label->shape[0],
    };
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        if (field->type == &image_field)
            images[batch.image_count++] = image_field_rows(field, slot);
    }
    mixer_run(pipeline->mixer, &batch);
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        if (pipeline->fields[i].type == &image_field)
            image_field_erase(&pipeline->fields[i], &batch, slot);
    }
}

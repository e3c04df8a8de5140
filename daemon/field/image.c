/* The Image field. */
#include "field/image.h"

#include "cache/disk/seek_store.h"
#include "common/text.h"
#include "common/util.h"
#include "field/baseline_copy.h"
#include "field/picture.h"
#include "field/seek_hint.h"

struct image_state {
    struct picture_options decoding;
    struct transform *transform;
    struct split_transform halves;  /* zeroed unless decoded pixels are cached */
    struct normalization deferred;  /* its dtype is 0 if nothing is left to the client */
    struct seek_store *copies;      /* of progressive JPEGs; NULL if seek tables are not kept */
    const struct field *first_view; /* NULL in the first view itself */
    const struct field *next_view;
    bool channels_last, erases_after_mixing;
};

static struct image_state *state_of(const struct field *field)
{
    return field->state;
}

/* Fields of other types count as images that use none of the features. */
static const struct image_state *state_or_empty(const struct field *field)
{
    static const struct image_state empty;
    return field->type == &image_field ? field->state : &empty;
}

static struct pixel_layout layout_of(const struct field *field)
{
    const struct image_state *image = state_of(field);
    return (struct pixel_layout){transform_channels(image->transform), image->channels_last};
}

static int set_to_8_bits(struct field *field, const char *choice, struct error *error)
{
    if (strcmp(choice, "scale") == 0)
        state_of(field)->decoding.to_8_bits = TO_8_BITS_SCALE;
    else if (strcmp(choice, "clip") == 0)
        state_of(field)->decoding.to_8_bits = TO_8_BITS_CLIP;
    else
        return fail(error, EINVAL, "field '%s': to_8_bits must be 'scale' or 'clip', not '%s'",
                    field->name, choice);
    return 0;
}

static int configure(struct field *field, json_t *options, const struct field_context *context,
                     struct error *error)
{
    struct image_state *image = state_of(field);
    image->decoding = (struct picture_options){field, ROWS_RGB, .exif_transpose = EXIF_AS_FORMAT};
    json_t *own_steps = NULL;
    const char *to_8_bits = NULL;
    int may_vary = context->ragged;
    json_error_t problem;
    if (json_unpack_ex(options, &problem, JSON_STRICT, "{s?b, s?o, s?s, s?b}", "exif_transpose",
                       &image->decoding.exif_transpose, "transform", &own_steps, "to_8_bits",
                       &to_8_bits, "ragged", &may_vary) < 0)
        return fail(
            error, EINVAL,
            "field '%s': Image takes key, transform, exif_transpose, to_8_bits and ragged: %s",
            field->name, problem.text);
    if (to_8_bits && set_to_8_bits(field, to_8_bits, error) < 0)
        return error->code;
    image->channels_last = context->channels_last;
    if (picture_new_chain(context, context->index, &image->transform, error) < 0)
        return error_prefix(error, "field '%s'", field->name);

    if (context->defer_normalization && transform_can_defer_normalization(image->transform))
        image->deferred = transform_take_normalization(image->transform);
    field->dtype = transform_dtype(image->transform);
    picture_choose_shape(field, layout_of(field), image->transform, may_vary);
    return 0;
}

static void cleanup(struct field *field)
{
    struct image_state *image = state_of(field);
    transform_free(image->halves.early);
    transform_free(image->halves.late);
    transform_free(image->transform);
    seek_store_free(image->copies);
}

static int link_views(struct field *field, struct field *fields,
                      const struct field_context *context, struct error *error)
{
    struct image_state *image = state_of(field);
    for (unsigned i = context->index; i-- > 0 && !image->first_view;) {
        const struct field *earlier = &fields[i];
        if (earlier->type == &image_field && strcmp(earlier->key, field->key) == 0 &&
            picture_options_hash(&state_of(earlier)->decoding) ==
                picture_options_hash(&image->decoding)) {
            state_of(earlier)->next_view = field;
            image->first_view = state_of(earlier)->first_view ?: earlier;
        }
    }
    return 0;
}

const struct field *image_field_first_view(const struct field *field)
{
    return state_or_empty(field)->first_view;
}

static bool is_first_view(const struct field *field)
{
    return field->type == &image_field && !state_of(field)->first_view;
}

static int measure(struct field *field, struct field_worker *worker,
                   const struct field_input *input, struct error *error)
{
    const struct image_state *image = state_of(field);
    struct image_size size;
    int result = picture_measure(&image->decoding, image->transform, worker, input, &size, error);
    if (result == 0)
        picture_set_shape(field, layout_of(field), size);
    return result;
}

/* Pixels from the decoded cache have been through the early steps already. */
static int plan_view(const struct field *view, const struct picture *picture,
                     struct field_worker *worker, struct draw_key key, struct transform_plan *plan,
                     struct error *error)
{
    const struct image_state *image = state_of(view);
    const struct transform *chain =
        picture->value.is_prepared && image->halves.late ? image->halves.late : image->transform;
    return picture_plan(picture, view, chain, worker, key, plan, error);
}

static int fill_only_view(const struct field *field, const struct picture *picture,
                          struct field_worker *worker, struct draw_key key,
                          struct field_output output, struct error *error)
{
    struct transform_plan plan;
    AUTO(row_memory) struct row_memory row = {0};
    return plan_view(field, picture, worker, key, &plan, error)
               ?: picture_place_row(field, layout_of(field), plan.output, output, &row, error)
               ?: picture_render(picture, worker, &plan, row.data, error);
}

static int fill_views(const struct field *first, const struct picture *picture,
                      struct field_worker *worker, struct draw_key key, struct field_output output,
                      struct error *error)
{
    struct transform_plan plan;
    struct held_part part = {0};
    size_t scratch_bytes = 0;
    for (const struct field *view = first; view; view = state_of(view)->next_view) {
        if (plan_view(view, picture, worker, key, &plan, error) != 0)
            return error_prefix(error, "view '%s'", view->name);
        part.rect = view == first ? plan.crop : rect_around(part.rect, plan.crop);
        scratch_bytes = MAX(scratch_bytes, plan.scratch_bytes);
    }
    size_t claim = picture_claim_memory(worker, picture->header.scratch_bytes + scratch_bytes +
                                                    held_part_bytes(part.rect));
    int result =
        held_part_place(&part, worker, error) ?: picture_decode(picture, worker, &part, error);
    for (const struct field *view = first; result == 0 && view; view = state_of(view)->next_view) {
        AUTO(row_memory) struct row_memory row = {0};
        result = plan_view(view, picture, worker, key, &plan, error)
                     ?: picture_place_row(view, layout_of(view), plan.output, output, &row, error)
                     ?: held_part_render(&part, worker, plan.crop, row.data, error);
    }
    held_part_drop(worker);
    budget_release(worker->large_images, claim);
    return result;
}

/* Opens the input's image or, with its bytes in `copy`, a stored or new baseline copy of it. */
static int open_image_or_copy(const struct field *field, struct field_worker *worker,
                              const struct field_input *input, struct picture *picture,
                              struct value *copy, struct error *error)
{
    const struct image_state *image = state_of(field);
    if (input->hint && input->hint->copy && input->hint->table) {
        if (baseline_copy_read(image->copies, input, copy, error) < 0)
            return error->code;
    } else {
        int result = picture_open(picture, &image->decoding, worker, input, error);
        if (result != 0 || !baseline_copy_make(field, image->copies, picture, worker, input, copy))
            return result;
    }
    struct field_input of_copy = *input;
    of_copy.value = copy;
    return picture_open(picture, &image->decoding, worker, &of_copy, error);
}

static int fill(const struct field *field, struct field_worker *worker,
                const struct field_input *input, struct field_output output, struct error *error)
{
    const struct image_state *image = state_of(field);
    AUTO(picture) struct picture picture = {0};
    AUTO(value) struct value copy = {0};
    int result = open_image_or_copy(field, worker, input, &picture, &copy, error);
    if (result != 0)
        return result;
    *output.stored_size = picture.header.size;
    result = image->next_view ? fill_views(field, &picture, worker, input->key, output, error)
                              : fill_only_view(field, &picture, worker, input->key, output, error);
    const struct seek_table *table = picture.raw.pixels ? NULL : decoder_new_table(worker->decoder);
    if (result == 0 && copy.bytes && !input->hint->table)
        baseline_copy_keep(field, image->copies, input, &copy, table);
    else if (result == 0 && table && seek_table_is_worth_keeping(table))
        seek_hint_keep(field->seek_store, input, table, seek_table_size(table));
    return result;
}

/* Seek tables */

static int warn_of_remote_cache(struct source *source, const char *cache_dir, struct error *error)
{
    char *warning = text_format(
        "the cache folder %s is not on a local disk, so it keeps no seek tables, which make later "
        "epochs of JPEGs nearly twice as fast: set FEEDD_CACHE_DIR, or the daemon's cache_dir",
        cache_dir);
    struct strings *warnings = &source->warnings;
    if (warning && warnings->count > 0 &&
        strcmp(warnings->items[warnings->count - 1], warning) == 0) {
        free(warning); /* another field has already warned */
        return 0;
    }
    return strings_add(warnings, warning) < 0 ? fail_no_memory(error) : 0;
}

static int open_seek_store(struct field *field, struct source *source, struct disk_cache *cache,
                           struct error *error)
{
    if (!is_first_view(field) || !decoder_has_seek_tables())
        return 0;
    const char *cache_dir = disk_cache_dir(cache);
    if (!seek_store_suits(cache_dir))
        return warn_of_remote_cache(source, cache_dir, error);
    /* Entries are held by their keys, so the two stores must not share one. */
    uint64_t copies_format = hash_text("copies", SEEK_TABLE_VERSION);
    return seek_hints_open_store(field, cache, CACHE_SEEK_TABLES, SEEK_TABLE_VERSION,
                                 &field->seek_store, error)
               ?: seek_hints_open_store(field, cache, CACHE_JPEG_COPIES, copies_format,
                                        &state_of(field)->copies, error);
}

/* Sets the hint's excerpt to the bytes that the crops of all views need. */
static bool plan_excerpt(const struct field *first, struct seek_hint *hint, struct draw_key key)
{
    if (!baseline_copy_take_record(hint))
        hint->table = seek_table_from(hint->record->table, hint->record->table_size);
    if (!hint->table)
        return hint->copy != NULL;
    bool is_turned = picture_is_turned(&state_of(first)->decoding, hint->id);
    struct image_size size = seek_table_image_size(hint->table, is_turned);
    struct image_rect crop = {0}, own;
    for (const struct field *view = first; view; view = state_of(view)->next_view) {
        if (!transform_crop(state_of(view)->transform, key, size, &own))
            return false;
        crop = view == first ? own : rect_around(crop, own);
    }
    struct byte_span span = seek_table_span(hint->table, is_turned, crop);
    if (hint->copy)
        baseline_copy_plan(hint, span);
    else
        hint->excerpt = (struct excerpt){seek_table_file_size(hint->table), span.offset, span.size};
    return true;
}

/* The decoded cache */

int image_field_split_chain(struct field *field, bool is_followed_by_mask)
{
    if (!is_first_view(field))
        return 0;
    struct image_state *image = state_of(field);
    /* Other views and masks need the image as it is stored. */
    bool may_have_early_steps = !image->next_view && !is_followed_by_mask;
    return transform_split(image->transform, may_have_early_steps, &image->halves);
}

bool image_field_is_split(const struct field *field)
{
    return state_or_empty(field)->halves.early != NULL;
}

/* A first view that is not split keeps the stored bytes, as a field of any type does. */
static uint64_t hash_options(const struct field *field, uint64_t seed)
{
    const struct image_state *image = state_of(field);
    if (!image->first_view && !image->halves.early)
        return seed;
    const uint64_t options[] = {image->first_view != NULL,
                                image->halves.early ? picture_options_hash(&image->decoding) : 0,
                                image->halves.early_hash};
    return hash_numbers(options, ARRAY_SIZE(options), seed);
}

/* Errors are left for fill() to report, since its crop may avoid the damage. */
bool image_field_prepare(const struct field *field, struct field_worker *worker,
                         const struct field_input *input, void *(*allocate)(void *, size_t),
                         void *allocator, struct value *prepared)
{
    const struct image_state *image = state_of(field);
    struct error ignored;
    struct transform_plan plan;
    AUTO(picture) struct picture picture = {0};
    if (picture_open(&picture, &image->decoding, worker, input, &ignored) != 0 ||
        transformer_plan(worker->transformer, image->halves.early, (struct draw_key){0},
                         picture.header.size, &plan, &ignored) != 0 ||
        MAX(plan.output.width, plan.output.height) > RAW_MAX_SIDE)
        return false;
    size_t size = (size_t)plan.output.width * plan.output.height * IMAGE_CHANNELS;
    uint8_t *pixels = allocate(allocator, size + IMAGE_ROW_SLACK);
    *prepared = (struct value){pixels,
                               size,
                               DTYPE_UINT8,
                               3,
                               {plan.output.height, plan.output.width, IMAGE_CHANNELS},
                               .is_prepared = true};
    return pixels && picture_render(&picture, worker, &plan, pixels, &ignored) == 0;
}

/* Normalisation and mixing */

const struct normalization *image_field_deferred(const struct field *field)
{
    const struct normalization *deferred = &state_or_empty(field)->deferred;
    return deferred->dtype ? deferred : NULL;
}

struct normalization image_field_normalization(const struct field *field)
{
    const struct image_state *image = state_of(field);
    return image->deferred.dtype ? image->deferred : transform_normalization(image->transform);
}

bool image_field_is_random(const struct field *field)
{
    return transform_is_random(state_of(field)->transform);
}

struct mixed_images image_field_rows(const struct field *field, uint8_t *slot)
{
    return (struct mixed_images){field_row(field, slot, 0), field->dtype, field_image_size(field),
                                 layout_of(field).channels, state_of(field)->channels_last};
}

void image_field_defer_erasing(struct field *field)
{
    struct image_state *image = state_of(field);
    image->erases_after_mixing = transform_defer_erasing(image->transform);
}

void image_field_erase(const struct field *field, const struct mixed_batch *batch, uint8_t *slot)
{
    const struct image_state *image = state_of(field);
    if (!image->erases_after_mixing)
        return;
    struct draw_key key = batch->key;
    for (uint32_t row = 0; row < batch->rows; row++, key.position += batch->stride)
        transform_erase(image->transform, key, field_image_size(field),
                        field_row(field, slot, row));
}

const struct field_type image_field = {
    .name = "Image",
    .kind = COLUMN_IMAGE,
    .other_kinds = 1 << COLUMN_BYTES | 1 << COLUMN_ARRAY | 1 << COLUMN_MASK,
    .state_size = sizeof(struct image_state),
    .configure = configure,
    .link = link_views,
    .measure = measure,
    .open_seek_store = open_seek_store,
    .plan_excerpt = plan_excerpt,
    .fill = fill,
    .hash_options = hash_options,
    .cleanup = cleanup,
};

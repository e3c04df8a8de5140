#include "engine/recall.h"

#include "engine/memory_caches.h"
#include "engine/picture.h"

/* As Open has them. */
enum {
    CACHE_NONE,
    CACHE_ENCODED,
    CACHE_DECODED,
};

/* Of what is kept for a given dataset and steps. */
#define CONTENT_VERSION 1

/*
 * A file that a folder or a manifest lists may be rewritten without its dataset's version changing.
 * So a loader trusts a sample only if its files have been checked since the loader opened.
 */
struct cached_file {
    struct cached_file *next;
    uint64_t size;
    struct file_version listed, read;
    bool is_local;
    char path[];
};

struct content {
    struct cached_file *files;
    _Atomic uint64_t checked_ns;
    struct value values[];
};

static bool is_followed(const struct pipeline *pipeline, const struct field *image)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *followed = pipeline->fields[i].follows;
        if (followed && (followed->first_view ?: followed) == image)
            return true;
    }
    return false;
}

static int split_chains(struct pipeline *pipeline, struct error *error)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        struct field *field = &pipeline->fields[i];
        /* Views and masks need the image as it is stored. */
        bool is_alone = !field->next_view && !is_followed(pipeline, field);
        if (field->type == &image_field && !field->first_view &&
            transform_split(field->transform, is_alone, &field->halves) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static uint64_t key_of(const struct pipeline *pipeline, const Wire__Open *request)
{
    const struct source *source = pipeline->source;
    const uint64_t data[] = {CONTENT_VERSION,      request->cache,     source->place_hash,
                             source->full_version, source->times_hash, source->names_hash,
                             source->sizes_hash,   source->samples};
    uint64_t key = hash_text(request->source_options, hash_numbers(data, ARRAY_SIZE(data), 0));
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        bool is_decoded = field->halves.early != NULL;
        const uint64_t form[] = {field->first_view != NULL, is_decoded,
                                 is_decoded ? picture_options_hash(field) : 0,
                                 field->halves.early_hash};
        key = hash_numbers(form, ARRAY_SIZE(form), key);
        for (size_t j = 0; j < field->columns.count; j++)
            key = hash_text(field->columns.items[j], key);
        for (unsigned j = 0; j < field->stored_rate.column_count; j++)
            key = hash_text(field->stored_rate.columns[j], key + 1);
    }
    return key;
}

int sample_cache_enable(struct pipeline *pipeline, const Wire__Open *request, const char *label,
                        struct error *error)
{
    if (request->cache == CACHE_NONE)
        return 0;
    if (request->cache > CACHE_DECODED)
        return fail(error, EINVAL, "this feedd has no cache of kind %u", request->cache);
    pipeline->caches_pixels = request->cache == CACHE_DECODED;
    if (pipeline->caches_pixels && split_chains(pipeline, error) < 0)
        return error->code;
    return memory_cache_open(key_of(pipeline, request),
                             pipeline->caches_pixels ? "decoded" : "encoded", label,
                             &pipeline->shelf, error);
}

void cache_lookup_end(struct cache_lookup *lookup)
{
    if (lookup->state == LOOKUP_FILLING)
        shelf_withdraw(lookup->entry);
    shelf_release(lookup->entry);
    *lookup = (struct cache_lookup){0};
}

static void bypass(struct cache_lookup *lookup)
{
    cache_lookup_end(lookup);
    lookup->state = LOOKUP_BYPASSED;
}

/* A loader that was open when a file was rewritten must be told, and not given the new bytes. */
static bool was_rewritten_under(const struct content *content, const struct pipeline *pipeline)
{
    for (const struct cached_file *file = content->files; file; file = file->next) {
        if (file_version_is_rewritten(&file->listed, &file->read) &&
            !file_version_predates(&file->read, pipeline->first_opened_ns))
            return true;
    }
    return false;
}

static void ask(struct cache_lookup *lookup, const struct pipeline *pipeline, uint64_t id)
{
    static const enum cache_lookup_state states[] = {[SHELF_FOUND] = LOOKUP_HIT,
                                                     [SHELF_CLAIMED] = LOOKUP_FILLING,
                                                     [SHELF_PENDING] = LOOKUP_WAITING,
                                                     [SHELF_DECLINED] = LOOKUP_BYPASSED};
    cache_lookup_end(lookup);
    lookup->state = states[shelf_find(pipeline->shelf, id, &lookup->entry)];
    lookup->checked_ns = now_ns();
    struct content *content = lookup->state == LOOKUP_HIT ? shelf_content(lookup->entry) : NULL;
    if (content && was_rewritten_under(content, pipeline)) {
        bypass(lookup);
    } else if (content && content->files && content->checked_ns < pipeline->opened_ns) {
        lookup->state = LOOKUP_CHECKING;
        lookup->files = content->files;
    }
}

enum cache_lookup_state cache_lookup_advance(struct cache_lookup *lookup,
                                             const struct pipeline *pipeline, struct sample *sample,
                                             struct read_request *read)
{
    if (!pipeline->shelf)
        return LOOKUP_BYPASSED;
    if (lookup->state == LOOKUP_NOT_BEGUN || lookup->state == LOOKUP_WAITING)
        ask(lookup, pipeline, sample->id);
    if (lookup->state == LOOKUP_CHECKING) {
        const struct cached_file *file = lookup->files;
        snprintf(sample->path, sizeof(sample->path), "%s", file->path);
        read->store = pipeline->store;
        read->is_check = true;
        read->path = sample->path;
        read->file_size = file->size;
        read->version = file->read;
        read->is_local = file->is_local;
    }
    return lookup->state;
}

void cache_lookup_note_check(struct cache_lookup *lookup, const struct read_request *read)
{
    if (read->error->code || read->found.key != lookup->files->read.key) {
        shelf_withdraw(lookup->entry);
        cache_lookup_end(lookup);
    } else if (!(lookup->files = lookup->files->next)) {
        struct content *content = shelf_content(lookup->entry);
        content->checked_ns =
            lookup->checked_ns; /* one that is lost in a race costs another check */
        lookup->state = LOOKUP_HIT;
    }
}

bool cache_lookup_wants_tables(const struct cache_lookup *lookup, const struct pipeline *pipeline)
{
    return !pipeline->caches_pixels || lookup->state == LOOKUP_BYPASSED;
}

static void take_values(const struct content *content, const struct pipeline *pipeline,
                        struct sample *sample)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        value_cleanup(&sample->values[i]);
        sample->values[i] = content->values[i];
        struct seek_hint *hint = sample->hints ? &sample->hints[i] : NULL;
        if (hint && hint->table && !seek_hint_fits(hint, &sample->values[i]))
            seek_hint_drop(hint);
    }
}

void cache_lookup_apply(struct cache_lookup *lookup, const struct pipeline *pipeline,
                        struct sample *sample)
{
    for (unsigned i = 0;
         lookup->state == LOOKUP_FILLING && sample->hints && i < pipeline->field_count; i++)
        sample->hints[i].excerpt = (struct excerpt){0};
    if (lookup->state != LOOKUP_HIT)
        return;
    sample->values = sample->values ?: calloc(pipeline->field_count, sizeof(*sample->values));
    if (sample->values)
        take_values(shelf_content(lookup->entry), pipeline, sample);
    else
        bypass(lookup);
}

void cache_lookup_note_read(struct cache_lookup *lookup, const struct sample *sample,
                            const struct file_version *version, uint64_t checked_ns)
{
    const struct source_file *file = &sample->range.file;
    if (lookup->state != LOOKUP_FILLING || file_version_is_whole(&file->version))
        return;
    size_t size = strlen(sample->path) + 1;
    struct cached_file *cached = file_version_is_cacheable(version)
                                     ? shelf_allocate(lookup->entry, sizeof(*cached) + size)
                                     : NULL;
    if (!cached) {
        bypass(lookup);
        return;
    }
    *cached =
        (struct cached_file){lookup->files, file->size, file->version, *version, file->is_local};
    memcpy(cached->path, sample->path, size);
    lookup->files = cached;
    lookup->checked_ns = MIN(lookup->checked_ns, checked_ns);
}

static bool keep_bytes(struct shelf_entry *entry, const struct value *value, struct value *kept)
{
    *kept = *value;
    kept->owned = NULL;
    if (!value->bytes) /* a later view's */
        return true;
    bool is_tiny = value->size <= sizeof(kept->inline_);
    uint8_t *bytes = is_tiny ? kept->inline_ : shelf_allocate(entry, value->size);
    if (bytes)
        kept->bytes = memcpy(bytes, value->bytes, value->size);
    return bytes != NULL;
}

/* Errors are left to the ordinary way, where the crop may yet avoid the damage. */
static bool keep_pixels(struct shelf_entry *entry, const struct field *field, struct tools *tools,
                        const struct field_input *input, struct value *kept)
{
    struct error ignored;
    struct transform_plan plan;
    AUTO(picture) struct picture picture = {0};
    if (picture_open(&picture, field, tools, input, &ignored) != 0 ||
        transformer_plan(tools->transformer, field->halves.early, (struct draw_key){0},
                         picture.header.size, &plan, &ignored) != 0 ||
        MAX(plan.output.width, plan.output.height) > RAW_MAX_SIDE)
        return false;
    size_t size = (size_t)plan.output.width * plan.output.height * IMAGE_CHANNELS;
    uint8_t *pixels = shelf_allocate(entry, size + IMAGE_ROW_SLACK);
    if (!pixels)
        return false;
    size_t claim = picture_claim_memory(tools, picture.header.scratch_bytes + plan.scratch_bytes);
    int result = picture_render(&picture, tools, plan.crop, pixels, &ignored);
    budget_release(tools->large_images, claim);
    *kept = (struct value){pixels,
                           size,
                           DTYPE_UINT8,
                           3,
                           {plan.output.height, plan.output.width, IMAGE_CHANNELS},
                           .is_prepared = true};
    return result == 0;
}

void cache_lookup_keep(struct cache_lookup *lookup, const struct pipeline *pipeline,
                       struct sample *sample, struct tools *tools)
{
    if (lookup->state != LOOKUP_FILLING)
        return;
    struct content *content = shelf_allocate(
        lookup->entry, sizeof(*content) + pipeline->field_count * sizeof(struct value));
    bool kept = content != NULL;
    for (unsigned i = 0; kept && i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        const struct value *value = &sample->values[i];
        kept = field->halves.early ? keep_pixels(lookup->entry, field, tools,
                                                 &(struct field_input){value, .id = sample->id},
                                                 &content->values[i])
                                   : keep_bytes(lookup->entry, value, &content->values[i]);
    }
    if (!kept) {
        bypass(lookup);
        return;
    }
    content->files = lookup->files;
    atomic_init(&content->checked_ns, lookup->checked_ns);
    shelf_publish(lookup->entry, content);
    lookup->state = LOOKUP_HIT;
    take_values(content, pipeline, sample);
}

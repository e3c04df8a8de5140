#include "engine/workers/cache_lookup.h"

#include "cache/memory/memory_caches.h"
#include "field/image.h"
#include "store/remote/remote.h"

/* The values of Open.cache. */
enum {
    CACHE_NONE,
    CACHE_ENCODED,
    CACHE_DECODED,
};

/* The version of the cached content. It is a part of each cache's key. */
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
        if (mask_field_image(&pipeline->fields[i]) == image)
            return true;
    }
    return false;
}

static int split_chains(struct pipeline *pipeline, struct error *error)
{
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        struct field *field = &pipeline->fields[i];
        if (image_field_split_chain(field, is_followed(pipeline, field)) < 0)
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
    for (unsigned i = 0; i < pipeline->field_count; i++)
        key = field_hash(&pipeline->fields[i], key);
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
    return memory_cache_open(pipeline->settings.memory_caches, key_of(pipeline, request),
                             pipeline->caches_pixels ? "decoded" : "encoded", label,
                             &pipeline->cache_table, error);
}

void cache_lookup_end(struct cache_lookup *lookup)
{
    if (lookup->state == LOOKUP_FILLING)
        cache_table_withdraw(lookup->entry);
    cache_table_release(lookup->entry);
    *lookup = (struct cache_lookup){0};
}

static void bypass(struct cache_lookup *lookup)
{
    cache_lookup_end(lookup);
    lookup->state = LOOKUP_BYPASSED;
}

/* True if a file was rewritten after the loader opened, which the loader must report. */
static bool was_rewritten_under(const struct content *content, const struct pipeline *pipeline)
{
    for (const struct cached_file *file = content->files; file; file = file->next) {
        if (file_version_is_rewritten(&file->listed, &file->read) &&
            !file_version_predates(&file->read, pipeline->first_opened_ns))
            return true;
    }
    return false;
}

/* Whether this loader must look at the file before it takes what was read from it. */
static bool needs_check(const struct cached_file *file, bool is_checked,
                        const struct pipeline *pipeline)
{
    if (!is_url(file->path))
        return !is_checked;
    /* Another loader's check says nothing of this one's credentials. */
    if (!pipeline->remote || !remote_has_allowed(pipeline->remote, file->path, file->size))
        return true;
    /* The table's key covers the versions that this loader listed, and each look is a request. */
    bool is_listed_now =
        file_version_is_whole(&file->listed) || !pipeline->source->has_unchecked_listing;
    return !is_checked && (!is_listed_now || file_version_is_rewritten(&file->listed, &file->read));
}

static bool needs_checks(const struct content *content, const struct pipeline *pipeline)
{
    bool is_checked = content->checked_ns >= pipeline->opened_ns;
    for (const struct cached_file *file = content->files; file; file = file->next) {
        if (needs_check(file, is_checked, pipeline))
            return true;
    }
    return false;
}

static void ask(struct cache_lookup *lookup, const struct pipeline *pipeline, uint64_t id)
{
    static const enum cache_lookup_state states[] = {[CACHE_TABLE_FOUND] = LOOKUP_HIT,
                                                     [CACHE_TABLE_CLAIMED] = LOOKUP_FILLING,
                                                     [CACHE_TABLE_PENDING] = LOOKUP_WAITING,
                                                     [CACHE_TABLE_DECLINED] = LOOKUP_BYPASSED};
    cache_lookup_end(lookup);
    lookup->state = states[cache_table_find(pipeline->cache_table, id, &lookup->entry)];
    lookup->checked_ns = now_ns();
    struct content *content =
        lookup->state == LOOKUP_HIT ? cache_table_content(lookup->entry) : NULL;
    if (content && was_rewritten_under(content, pipeline)) {
        bypass(lookup);
    } else if (content && needs_checks(content, pipeline)) {
        lookup->state = LOOKUP_CHECKING;
        lookup->files = content->files;
    }
}

enum cache_lookup_state cache_lookup_advance(struct cache_lookup *lookup,
                                             const struct pipeline *pipeline, struct sample *sample,
                                             struct read_request *read)
{
    if (!pipeline->cache_table)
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
        cache_table_withdraw(lookup->entry);
        cache_lookup_end(lookup);
    } else if (!(lookup->files = lookup->files->next)) {
        struct content *content = cache_table_content(lookup->entry);
        content->checked_ns =
            lookup->checked_ns; /* a store lost in a race only costs another check */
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
        if (hint && hint->record && !seek_hint_fits(hint, &sample->values[i]))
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
        take_values(cache_table_content(lookup->entry), pipeline, sample);
    else
        bypass(lookup);
}

void cache_lookup_note_read(struct cache_lookup *lookup, const struct sample *sample,
                            const struct file_version *version, uint64_t checked_ns)
{
    const struct source_file *file = &sample->range.file;
    if (lookup->state != LOOKUP_FILLING)
        return;
    /* The table's key covers a whole version, but not who may read an object. */
    bool is_shared_object = is_url(sample->path) && file_version_is_cacheable(&file->version);
    if (file_version_is_whole(&file->version) && !is_shared_object)
        return;
    size_t size = strlen(sample->path) + 1;
    struct cached_file *cached = file_version_is_cacheable(version)
                                     ? cache_table_allocate(lookup->entry, sizeof(*cached) + size)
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

static bool keep_bytes(struct cache_table_entry *entry, const struct value *value,
                       struct value *kept)
{
    *kept = *value;
    kept->owned = NULL;
    if (!value->bytes) /* a later view has no bytes of its own */
        return true;
    bool is_tiny = value->size <= sizeof(kept->inline_);
    uint8_t *bytes = is_tiny ? kept->inline_ : cache_table_allocate(entry, value->size);
    if (bytes)
        kept->bytes = memcpy(bytes, value->bytes, value->size);
    return bytes != NULL;
}

static void *allocate_in(void *entry, size_t size)
{
    return cache_table_allocate(entry, size);
}

void cache_lookup_keep(struct cache_lookup *lookup, const struct pipeline *pipeline,
                       struct sample *sample, struct field_worker *worker)
{
    if (lookup->state != LOOKUP_FILLING)
        return;
    struct content *content = cache_table_allocate(
        lookup->entry, sizeof(*content) + pipeline->field_count * sizeof(struct value));
    bool kept = content != NULL;
    for (unsigned i = 0; kept && i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        const struct value *value = &sample->values[i];
        struct field_input input = {value, .id = sample->id};
        kept = image_field_is_split(field) ? image_field_prepare(field, worker, &input, allocate_in,
                                                                 lookup->entry, &content->values[i])
                                           : keep_bytes(lookup->entry, value, &content->values[i]);
    }
    if (!kept) {
        bypass(lookup);
        return;
    }
    content->files = lookup->files;
    atomic_init(&content->checked_ns, lookup->checked_ns);
    cache_table_publish(lookup->entry, content);
    lookup->state = LOOKUP_HIT;
    take_values(content, pipeline, sample);
}

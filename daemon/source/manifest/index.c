#include "source/manifest/index.h"

#include <pthread.h>

#include "common/text.h"
#include "source/manifest/table.h"
#include "source/parallel.h"

/* Measuring files waits on storage, so the rows are shared out among this many threads. */
#define SHARES 16
#define SUMMARY_PART SHARES

struct indexing {
    const struct source_request *request;
    const struct source_file *folders;
    pthread_mutex_t lock;
    bool loaded; /* by the first part to be built, so never if the index is found */
    struct manifest_table table;
    struct error load_error;
};

static int load_once(struct indexing *indexing, struct error *error)
{
    const struct source_request *request = indexing->request;
    pthread_mutex_lock(&indexing->lock);
    if (!indexing->loaded && manifest_table_load(&indexing->table, request->files,
                                                 indexing->folders, request->file_count, error) < 0)
        indexing->load_error = *error;
    indexing->loaded = true;
    pthread_mutex_unlock(&indexing->lock);
    *error = indexing->load_error;
    return error->code;
}

static int measure_row(const struct source_file *folder, char *path, struct listed_file *listed,
                       struct error *error)
{
    int result = manifest_measure(folder, path, listed);
    if (result == -ENOENT && strchr(path, '\\')) {
        for (char *slash = path; (slash = strchr(slash, '\\'));)
            *slash = '/';
        result = manifest_measure(folder, path, listed);
    }
    if (result == 0)
        return 0;
    char whole[PATH_MAX];
    struct source_file file = manifest_listed_file(folder, path);
    source_file_path(&file, whole);
    if (result == -ENOENT || result == -ENOTDIR)
        return fail(error, EINVAL, "%.700s does not exist%s", whole,
                    manifest_is_plain_text(path) ? "" : ": save the manifest as UTF-8");
    if (result == -EISDIR || result == -EINVAL)
        return fail(error, EINVAL, "%.700s is not a regular file", whole);
    return fail(error, EIO, "cannot open %.700s: %s", whole, strerror(-result));
}

static int put_row(const struct indexing *indexing, const struct manifest_row *row,
                   struct index_part *part, struct error *error)
{
    struct listed_file listed = {0};
    if (measure_row(&indexing->folders[row->manifest], row->path, &listed, error) < 0)
        return error_prefix(error, "%s: line %zu", indexing->request->files[row->manifest].name,
                            row->line);
    if (index_put_file(part, listed, error) < 0 || index_put_number(part, row->line, error) < 0 ||
        index_put_number(part, row->manifest, error) < 0 ||
        index_put_number(part, (uint64_t)row->label, error) < 0 ||
        index_put(part, row->path, strlen(row->path) + 1, error) < 0)
        return error->code;
    return index_end_record(part, error);
}

struct manifest_entry manifest_entry(const struct index *index, uint64_t id)
{
    const uint8_t *cursor = index_record(index, id).bytes;
    struct manifest_entry entry;
    entry.listed = index_take_file(&cursor);
    entry.line = index_take_number(&cursor);
    entry.manifest = index_take_number(&cursor);
    entry.label = (int64_t)index_take_number(&cursor);
    entry.path = (const char *)cursor;
    return entry;
}

static int put_summary(const struct manifest_table *table, struct index_part *part,
                       struct error *error)
{
    for (size_t i = 0; i < table->class_count; i++) {
        if (index_put(part, table->classes[i], strlen(table->classes[i]) + 1, error) < 0 ||
            index_end_record(part, error) < 0)
            return error->code;
    }
    json_t *summary = json_pack("{s:I, s:b, s:b, s:[]}", "samples", (json_int_t)table->count,
                                "labels", table->has_labels, "audio", table->is_audio, "warnings");
    if (json_object_update_new(part->meta, summary) < 0)
        return fail_no_memory(error);
    for (size_t i = 0; i < table->warnings.count; i++) {
        AUTO_FREE char *text = text_escaped(table->warnings.items[i]);
        if (json_array_append_new(json_object_get(part->meta, "warnings"), json_string(text)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

struct manifest_summary manifest_summarise(const struct index *index)
{
    const json_t *meta = index_part_meta(index, SUMMARY_PART);
    return (struct manifest_summary){(uint64_t)json_integer_value(json_object_get(meta, "samples")),
                                     json_is_true(json_object_get(meta, "labels")),
                                     json_is_true(json_object_get(meta, "audio"))};
}

static int build_part(void *context, size_t number, struct index_part *part, struct error *error)
{
    struct indexing *indexing = context;
    const struct manifest_table *table = &indexing->table;
    if (load_once(indexing, error) < 0)
        return error->code;
    if (number == SUMMARY_PART)
        return put_summary(table, part, error);
    for (size_t i = table->count * number / SHARES; i < table->count * (number + 1) / SHARES; i++) {
        if (source_advance(indexing->request, 1, error) < 0 ||
            put_row(indexing, &table->rows[i], part, error) < 0)
            return error->code;
    }
    return 0;
}

struct audit {
    const struct indexing *indexing;
    const struct index *index;
};

static int audit_file(void *context, size_t id, struct error *error)
{
    const struct audit *audit = context;
    struct manifest_entry entry = manifest_entry(audit->index, id);
    if (source_advance(audit->indexing->request, 1, error) < 0)
        return error->code;
    const struct source_file *folder = &audit->indexing->folders[entry.manifest];
    struct listed_file now = {0};
    if (manifest_measure(folder, entry.path, &now) < 0 || now.size != entry.listed.size ||
        now.traits != entry.listed.traits)
        return fail(error, ESTALE, "%s has changed", entry.path);
    return 0;
}

/* Listed files may be anywhere, so no folder's time stamp can vouch for them. */
static bool is_current(void *context, const struct index *index)
{
    uint64_t samples = manifest_summarise(index).samples;
    struct error stale;
    return samples > INDEX_AUDITED_FILES ||
           parallel_for(samples, audit_file, &(struct audit){context, index}, &stale) == 0;
}

int manifest_index_open(const struct source_request *request, const struct source_file *folders,
                        struct strings *warnings, struct index **opened, struct error *error)
{
    struct indexing indexing = {request, folders, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct index_recipe recipe = {"manifest-2", .parts = SHARES + 1, .build = build_part,
                                  .is_current = is_current, .context = &indexing};
    int result = index_open(request, &recipe, warnings, opened, error);
    manifest_table_cleanup(&indexing.table);
    if (result < 0)
        return result;
    const json_t *kept = json_object_get(index_part_meta(*opened, SUMMARY_PART), "warnings");
    for (size_t i = 0; i < json_array_size(kept); i++) {
        if (strings_add(warnings, strdup(json_string_value(json_array_get(kept, i)))) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

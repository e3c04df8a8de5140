/* Manifests: text files that list a path, and perhaps a label, for each sample. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "common/util.h"
#include "source/manifest/dialect.h"
#include "source/manifest/index.h"

struct manifest {
    struct source source;
    struct strings directories;
    struct source_file *folders; /* one for each manifest */
    struct index *index;
    struct column columns[3];
    bool has_labels;
};

static int recognises(const struct source_file *file, const uint8_t *head, struct error *error)
{
    return !file->is_folder && has_extension(file->name, ".csv .tsv .txt .lst");
}

static int find_folders(struct manifest *manifest, const struct source_request *request,
                        struct error *error)
{
    if (!(manifest->folders = calloc(request->file_count, sizeof(*manifest->folders))))
        return fail_no_memory(error);
    for (size_t i = 0; i < request->file_count; i++) {
        const struct source_file *file = &request->files[i];
        if (!recognises(file, NULL, error))
            return fail(error, EINVAL, "%s is not a manifest, as %s is", file->name, request->path);
        size_t length = (size_t)(source_file_base_name(file) - file->name) - 1;
        if (strings_add(&manifest->directories, strndup(file->name, length)) < 0)
            return fail_no_memory(error);
        manifest->folders[i] =
            (struct source_file){request->root_fd, .directory = manifest->directories.items[i],
                                 .is_local = file->is_local, .device = file->device};
    }
    return 0;
}

static struct source_file file_of(const struct manifest *manifest, struct manifest_entry entry)
{
    const struct source_file *folder = &manifest->folders[entry.manifest];
    struct source_file file = manifest_listed_file(folder, entry.path);
    source_file_recall(&file, entry.listed, folder);
    return file;
}

/* Of what is listed, so that saving the manifest in another dialect keeps checkpoints valid. */
static void take_fingerprint(struct manifest *manifest)
{
    struct source *source = &manifest->source;
    for (uint64_t id = 0; id < source->samples; id++) {
        struct manifest_entry entry = manifest_entry(manifest->index, id);
        struct source_file file = file_of(manifest, entry);
        source_add_file(source, &file);
        uint64_t size = htole64(file.size);
        source->names_hash =
            XXH64(entry.path, strlen(entry.path), source->names_hash + (uint64_t)entry.label);
        source->sizes_hash = XXH64(&size, sizeof(size), source->sizes_hash);
    }
}

static int sum_up(struct manifest *manifest, struct error *error)
{
    struct source *source = &manifest->source;
    struct manifest_summary summary = manifest_summarise(manifest->index);
    source->samples = summary.samples;
    manifest->has_labels = summary.has_labels;
    struct column *column = manifest->columns;
    *column++ = summary.is_audio ? (struct column){"audio", .kind = COLUMN_AUDIO}
                                 : (struct column){"image", .kind = COLUMN_IMAGE};
    if (summary.has_labels)
        *column++ = (struct column){"label", .kind = COLUMN_INT};
    *column++ = (struct column){"path", COLUMN_TEXT, .hidden = true};
    source->columns = manifest->columns;
    source->column_count = (size_t)(column - manifest->columns);
    for (uint64_t id = summary.samples; id < index_count(manifest->index); id++) {
        const char *name = (const char *)index_record(manifest->index, id).bytes;
        if (strings_add(&source->classes, strdup(name)) < 0)
            return fail_no_memory(error);
    }
    take_fingerprint(manifest);
    return 0;
}

static int open_manifest(const struct source_request *request, struct source **opened,
                         struct error *error)
{
    struct manifest *manifest = calloc(1, sizeof(*manifest));
    if (!manifest)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &manifest->source;
    source->format = &manifest_format;
    if (source_refuse_options(request, error) < 0 || find_folders(manifest, request, error) < 0 ||
        manifest_index_open(request, manifest->folders, &source->warnings, &manifest->index,
                            error) < 0 ||
        sum_up(manifest, error) < 0)
        return error->code;
    *opened = TAKE(source);
    return 0;
}

static void free_manifest(struct source *source)
{
    struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    index_free(manifest->index);
    strings_cleanup(&manifest->directories);
    free(manifest->folders);
    free(manifest);
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    struct manifest_entry entry = manifest_entry(manifest->index, id);
    if (strcmp(column, manifest->columns[0].name) == 0) {
        struct source_file file = file_of(manifest, entry);
        return fetch_value(fetch, &file, 0, file.size, value, error);
    }
    if (strcmp(column, "path") == 0)
        value_set_text(value, entry.path);
    else if (strcmp(column, "label") == 0 && manifest->has_labels)
        value_set_number(value, DTYPE_INT64, &entry.label);
    else
        return -ENOENT;
    return 0;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    const struct manifest *manifest = CONTAINER_OF(source, struct manifest, source);
    struct manifest_entry entry = manifest_entry(manifest->index, id);
    struct source_file file = file_of(manifest, entry);
    source_file_path(&file, name->path);
    snprintf(name->label, sizeof(name->label), "line %" PRIu64 " of %.200s", entry.line,
             source_file_base_name(&source->files[entry.manifest]));
}

static void distrust(const struct source *source)
{
    index_discard(CONTAINER_OF(source, struct manifest, source)->index);
}

const struct source_format manifest_format = {
    .name = "manifest",
    .recognises = recognises,
    .open = open_manifest,
    .free = free_manifest,
    .get = get,
    .describe = describe,
    .distrust = distrust,
};

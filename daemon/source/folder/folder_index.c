#include "source/folder/folder_index.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "base/parallel.h"
#include "common/text.h"
#include "common/util.h"
#include "source/folder/walk.h"

#define OTHER_PICTURE_EXTENSIONS ".avif .gif .heic .heif .jfif .jp2 .jxl .pbm .pnm"
#define CLASS_PARTS 16

/* Things that were left out, which the user should hear of. */
enum omission {
    OMITTED_HIDDEN_FOLDERS,
    OMITTED_RESOURCE_FORKS,
    OMITTED_OTHER_PICTURES,
    OMISSIONS,
};

static const char *const omission_keys[] = {"hidden", "forks", "pictures"};

struct listing {
    const struct source_request *request;
    bool lists_maps;
    bool is_trial; /* a trial is cancelled if the folder is not small */
    _Atomic uint64_t files_seen;

    pthread_mutex_t lock; /* the top is listed once, by whichever part needs it first */
    bool top_is_listed;
    struct error top_error;
    struct walk top;
    struct notes {
        struct listing *listing;
        json_t *meta;
        uint64_t version; /* of the folders listed so far */
        bool failed;      /* for lack of memory */
    } top_notes;
    struct strings classes;
};

/* JSON cannot hold bytes that are not UTF-8, so names go in as hexadecimal. */
static json_t *name_to_json(const char *name)
{
    AUTO_FREE char *hex = calloc(2 * strlen(name) + 1, 1);
    for (size_t i = 0; hex && name[i]; i++)
        sprintf(hex + 2 * i, "%02x", (unsigned char)name[i]);
    return hex ? json_string(hex) : NULL;
}

static char *name_from_json(const json_t *json)
{
    const char *hex = json_string_value(json);
    char *name = calloc(json_string_length(json) / 2 + 1, 1);
    for (size_t i = 0; name && i < json_string_length(json) / 2; i++)
        name[i] = (char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return name;
}

/* set() and append() take ownership of `value`. */
static void set(struct notes *notes, const char *key, json_t *value)
{
    notes->failed |= json_object_set_new(notes->meta, key, value) < 0;
}

static void append(struct notes *notes, const char *key, json_t *value)
{
    if (!json_object_get(notes->meta, key))
        set(notes, key, json_array());
    notes->failed |= json_array_append_new(json_object_get(notes->meta, key), value) < 0;
}

static void omit(struct notes *notes, enum omission what, const char *path)
{
    json_t *count = json_array_get(json_object_get(notes->meta, omission_keys[what]), 0);
    char example[256];
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        set(notes, omission_keys[what],
            json_pack("[i, s]", 1, text_escape(example, sizeof(example), path)));
}

static bool wants_file(void *context, const char *path, const char *name)
{
    struct notes *notes = context;
    struct listing *listing = notes->listing;
    if (listing->is_trial && ++listing->files_seen > INDEX_AUDITED_FILES)
        listing->request->progress->cancelled = true;
    if (!has_extension(name, listing->lists_maps ? MAP_EXTENSIONS : IMAGE_EXTENSIONS)) {
        if (has_extension(name, OTHER_PICTURE_EXTENSIONS))
            omit(notes, OMITTED_OTHER_PICTURES, path);
        return false;
    }
    if (strncmp(name, "._", 2) != 0)
        return true;
    omit(notes, OMITTED_RESOURCE_FORKS, path);
    return false;
}

static void note_folder(void *context, const char *path, uint64_t version)
{
    struct notes *notes = context;
    notes->version = hash_number(version, notes->version);
    append(notes, "folders", name_to_json(path));
    set(notes, "version", json_integer((json_int_t)notes->version));
}

struct folder_check {
    const struct source_request *request;
    const struct index *index;
};

static int check_folders_of_part(void *context, size_t part, struct error *error)
{
    const struct folder_check *check = context;
    const json_t *meta = index_part_meta(check->index, part);
    const json_t *folders = json_object_get(meta, "folders");
    uint64_t all = 0;
    for (size_t i = 0; i < json_array_size(folders); i++) {
        AUTO_FREE char *name = name_from_json(json_array_get(folders, i));
        if (!name)
            return fail_no_memory(error);
        uint64_t version = 0;
        if (source_advance(check->request, 1, error) < 0 ||
            walk_folder_version(check->request, name, &version, error) < 0)
            return error->code;
        all = hash_number(version, all);
    }
    if (all != (uint64_t)json_integer_value(json_object_get(meta, "version")))
        return fail(error, ESTALE, "a folder has changed");
    return 0;
}

static bool folders_are_unchanged(void *context, const struct index *index)
{
    struct folder_check check = {((struct listing *)context)->request, index};
    struct error stale;
    if (parallel_for(index_part_count(index), check_folders_of_part, &check, &stale) < 0)
        return false;
    /* In an object store, a folder's version covers those of its files. */
    if (!is_url(check.request->path))
        source_note_unchecked_listing(check.request);
    return true;
}

static int put_entry(struct index_part *part, struct folder_entry entry, struct error *error)
{
    if (index_put_number(part, entry.label, error) < 0 ||
        index_put_file(part, entry.listed, error) < 0 ||
        index_put(part, entry.name, strlen(entry.name) + 1, error) < 0)
        return error->code;
    return index_end_record(part, error);
}

struct folder_entry folder_index_entry(const struct index *index, uint64_t number)
{
    const uint8_t *cursor = index_record(index, number).bytes;
    uint64_t label = index_take_number(&cursor);
    struct listed_file listed = index_take_file(&cursor);
    return (struct folder_entry){label, listed, (const char *)cursor};
}

static int put_files(struct index_part *part, const struct walk *walk, size_t label,
                     struct error *error)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < walk->count; i++)
        result = put_entry(
            part, (struct folder_entry){label, walk->files[i].listed, walk->files[i].path}, error);
    return result;
}

static int list_top(struct listing *listing, struct error *error)
{
    struct notes *notes = &listing->top_notes;
    *notes = (struct notes){listing, json_object(), 0, false};
    listing->top = (struct walk){listing->request, wants_file, note_folder, .context = notes};
    AUTO(strings) struct strings folders = {0};
    if (walk_top(&listing->top, &folders, error) < 0)
        return error->code;
    for (size_t i = 0; i < folders.count; i++) {
        if (folders.items[i][0] == '.')
            omit(notes, OMITTED_HIDDEN_FOLDERS, folders.items[i]);
        else if (strings_add(&listing->classes, TAKE(folders.items[i])) < 0)
            return fail_no_memory(error);
    }
    set(notes, "loose", json_integer((json_int_t)listing->top.count));
    return notes->failed ? fail_no_memory(error) : 0;
}

static int list_classes(struct listing *listing, size_t run, struct index_part *part,
                        struct error *error)
{
    struct notes notes = {listing, part->meta, 0, false};
    size_t count = listing->classes.count;
    for (size_t label = run * count / CLASS_PARTS; label < (run + 1) * count / CLASS_PARTS;
         label++) {
        const char *name = listing->classes.items[label];
        AUTO(walk)
        struct walk walk = {listing->request, wants_file, note_folder, .context = &notes};
        if (walk_tree(&walk, name, error) < 0 || put_files(part, &walk, label, error) < 0)
            return error->code;
        append(&notes, "classes", name_to_json(name));
        if (walk.count == 0)
            append(&notes, "empty", json_integer((json_int_t)label));
    }
    return notes.failed ? fail_no_memory(error) : 0;
}

static int list_part(void *context, size_t number, struct index_part *part, struct error *error)
{
    struct listing *listing = context;
    const struct source_file *file = listing->request->files;
    if (!file->is_folder)
        return put_entry(
            part, (struct folder_entry){0, listed_file_alone(file), source_file_base_name(file)},
            error);
    pthread_mutex_lock(&listing->lock);
    if (!listing->top_is_listed)
        list_top(listing, &listing->top_error);
    listing->top_is_listed = true;
    pthread_mutex_unlock(&listing->lock);
    if (listing->top_error.code) {
        *error = listing->top_error;
        return error->code;
    }
    if (number > 0)
        return list_classes(listing, number - 1, part, error);
    if (json_object_update(part->meta, listing->top_notes.meta) < 0)
        return fail_no_memory(error);
    return put_files(part, &listing->top, 0, error);
}

static int list(const struct source_request *request, bool lists_maps, bool is_trial,
                struct strings *warnings, struct index **index, struct error *error)
{
    struct listing listing = {request, lists_maps, is_trial, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct index_recipe recipe = {lists_maps ? "map-folder-2" : "image-folder-3",
                                  .parts = request->files->is_folder ? 1 + CLASS_PARTS : 1,
                                  .build = list_part, .is_current = folders_are_unchanged,
                                  .context = &listing};
    int result = index_open(request, &recipe, warnings, index, error);
    walk_cleanup(&listing.top);
    json_decref(listing.top_notes.meta);
    strings_cleanup(&listing.classes);
    return result;
}

int folder_index_open(const struct source_request *request, bool lists_maps,
                      struct strings *warnings, struct index **index, struct error *error)
{
    struct source_request trial = *request;
    trial.disk_cache = NULL;
    trial.progress = &(struct source_progress){0};
    int result = list(&trial, lists_maps, true, warnings, index, error);
    return result == -ECANCELED ? list(request, lists_maps, false, warnings, index, error) : result;
}

uint64_t folder_index_loose_images(const struct index *index)
{
    return (uint64_t)json_integer_value(json_object_get(index_part_meta(index, 0), "loose"));
}

int folder_index_classes(const struct index *index, struct strings *classes, int64_t *first_empty)
{
    *first_empty = -1;
    for (size_t part = 1; part < index_part_count(index); part++) {
        const json_t *meta = index_part_meta(index, part),
                     *names = json_object_get(meta, "classes");
        const json_t *empty = json_array_get(json_object_get(meta, "empty"), 0);
        if (empty && *first_empty < 0)
            *first_empty = json_integer_value(empty);
        for (size_t i = 0; i < json_array_size(names); i++) {
            if (strings_add(classes, name_from_json(json_array_get(names, i))) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

/* Returns the count, and sets `*example` to one of them, as printable text. */
static uint64_t count_omitted(const struct index *index, enum omission what, const char **example)
{
    uint64_t count = 0;
    for (size_t part = 0; part < index_part_count(index); part++) {
        const json_t *note = json_object_get(index_part_meta(index, part), omission_keys[what]);
        if (note && count == 0)
            *example = json_string_value(json_array_get(note, 1));
        count += (uint64_t)json_integer_value(json_array_get(note, 0));
    }
    return count;
}

int warn_left_out(struct strings *warnings, const char *base, const char *what, const char *example,
                  uint64_t count)
{
    if (count == 0)
        return 0;
    return strings_add(warnings, text_format("%s: left out %s: %s%s (%" PRIu64 " in all)", base,
                                             what, example, count > 1 ? ", ..." : "", count));
}

int folder_index_warn(const struct index *index, const char *base, struct strings *warnings)
{
    static const char *const descriptions[] = {
        [OMITTED_HIDDEN_FOLDERS] = "hidden folders, which are not classes",
        [OMITTED_RESOURCE_FORKS] = "macOS resource files",
        [OMITTED_OTHER_PICTURES] = ("pictures not named " IMAGE_EXTENSIONS),
    };
    for (enum omission what = 0; what < OMISSIONS; what++) {
        const char *example = "";
        uint64_t count = count_omitted(index, what, &example);
        if (warn_left_out(warnings, base, descriptions[what], example, count) < 0)
            return -ENOMEM;
    }
    return 0;
}

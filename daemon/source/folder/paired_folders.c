/* A folder of images and a folder of their masks, matched by relative name without the extension.
 */
#include "common/util.h"
#include "source/folder/folder_index.h"
#include "source/formats.h"
#include "store/names.h"

enum {
    IMAGE,
    MASK,
    PATH
};

#define SIDES 2

static const struct column columns[] = {
    [IMAGE] = {"image", .kind = COLUMN_IMAGE},
    [MASK] = {"mask", .kind = COLUMN_MASK},
    [PATH] = {"path", COLUMN_TEXT, .hidden = true, .names_sample = true},
};

/* A file, and the part of its name that its partner shares. */
struct member {
    const char *name;
    size_t stem_size;
    uint64_t number; /* in the index */
};

struct side {
    struct source_file top;
    struct index *index;
    struct member *members; /* by stem; once paired, the nth of each side is sample n's */
    size_t count;
    size_t unpaired;
    const char *first_unpaired;
};

struct paired_folders {
    struct source source;
    struct side sides[SIDES];
};

static int compare_stems(const void *left_member, const void *right_member)
{
    const struct member *left = left_member, *right = right_member;
    return names_compare(left->name, left->stem_size, right->name, right->stem_size);
}

/* Files without the suffix belong to something else, as Cityscapes' coloured masks do. */
static int list_members(struct side *side, const char *suffix, struct error *error)
{
    uint64_t total = index_count(side->index);
    size_t suffix_size = strlen(suffix);
    if (!(side->members = calloc(total + 1, sizeof(*side->members))))
        return fail_no_memory(error);
    for (uint64_t number = 0; number < total; number++) {
        const char *name = folder_index_entry(side->index, number).name;
        size_t size = (size_t)((strrchr(name, '.') ?: name) - name);
        if (size >= suffix_size && memcmp(name + size - suffix_size, suffix, suffix_size) == 0)
            side->members[side->count++] = (struct member){name, size - suffix_size, number};
    }
    qsort(side->members, side->count, sizeof(*side->members), compare_stems);
    for (const struct member *next = side->members + 1; next < side->members + side->count;
         next++) {
        if (compare_stems(next - 1, next) == 0)
            return fail(error, EINVAL, "%s has both %s and %s, and only one can be paired",
                        side->top.name, next[-1].name, next->name);
    }
    return 0;
}

static int open_side(struct paired_folders *folders, struct source_request request, size_t which,
                     const char *suffix, struct error *error)
{
    struct side *side = &folders->sides[which];
    request.files += which;
    request.file_count = 1;
    request.path = request.files->name;
    request.options = NULL;
    side->top = *request.files;
    if (!side->top.is_folder)
        return fail(error, EINVAL, "%s is not a folder", request.path);
    struct strings *warnings = &folders->source.warnings;
    if (folder_index_open(&request, false, warnings, &side->index, error) < 0 ||
        list_members(side, suffix, error) < 0)
        return error->code;
    /* Only as a fallback: beside ordinary images, such files are previews or annotations. */
    if (side->count == 0) {
        index_free(TAKE(side->index));
        free(TAKE(side->members));
        if (folder_index_open(&request, true, warnings, &side->index, error) < 0 ||
            list_members(side, suffix, error) < 0)
            return error->code;
    }
    if (side->count == 0)
        return fail(error, EINVAL, "%s has no file whose name ends in %s%sone of %s",
                    side->top.name, suffix, *suffix ? " and " : "",
                    IMAGE_EXTENSIONS " " MAP_EXTENSIONS);
    return folder_index_warn(side->index, request.path, warnings) < 0 ? fail_no_memory(error) : 0;
}

/* Moves the pairs to the front of both sides, and counts them. */
static size_t pair_up(struct side *sides)
{
    size_t pairs = 0, at[SIDES] = {0};
    while (at[IMAGE] < sides[IMAGE].count || at[MASK] < sides[MASK].count) {
        int order =
            at[MASK] == sides[MASK].count ? -1
            : at[IMAGE] == sides[IMAGE].count
                ? 1
                : compare_stems(&sides[IMAGE].members[at[IMAGE]], &sides[MASK].members[at[MASK]]);
        if (order == 0) {
            for (size_t i = 0; i < SIDES; i++)
                sides[i].members[pairs] = sides[i].members[at[i]++];
            pairs++;
            continue;
        }
        size_t alone = order < 0 ? IMAGE : MASK;
        if (sides[alone].unpaired++ == 0)
            sides[alone].first_unpaired = sides[alone].members[at[alone]].name;
        at[alone]++;
    }
    return pairs;
}

static int report_unpaired(struct paired_folders *folders, size_t which, bool allowed,
                           struct error *error)
{
    const struct side *side = &folders->sides[which];
    size_t other = which == IMAGE ? MASK : IMAGE;
    if (side->unpaired == 0)
        return 0;
    if (!allowed || folders->source.samples == 0)
        return fail(error, EINVAL, "%s/%s has no %s in %s (%zu such in all): %s", side->top.name,
                    side->first_unpaired, columns[other].name, folders->sides[other].top.name,
                    side->unpaired,
                    folders->source.samples
                        ? "add what is missing, or leave them out with allow_unpaired=True"
                        : "if names differ by an ending, give image_suffix= or mask_suffix=");
    const char *what = which == IMAGE ? "images with no mask" : "masks with no image";
    if (warn_left_out(&folders->source.warnings, side->top.name, what, side->first_unpaired,
                      side->unpaired) < 0)
        return fail_no_memory(error);
    return 0;
}

static struct source_file file_of(const struct source *source, size_t which, uint64_t id)
{
    const struct side *side = &CONTAINER_OF(source, struct paired_folders, source)->sides[which];
    struct folder_entry entry = folder_index_entry(side->index, side->members[id].number);
    struct source_file file = {side->top.store, side->top.name, .name = entry.name};
    source_file_from_listing(&file, entry.listed, &side->top);
    return file;
}

static void take_fingerprint(struct source *source)
{
    for (uint64_t id = 0; id < source->samples; id++) {
        for (size_t which = 0; which < SIDES; which++) {
            struct source_file file = file_of(source, which, id);
            source->names_hash = hash_text(file.name, source->names_hash);
            source->sizes_hash = hash_number(file.size, source->sizes_hash);
            source_add_file(source, &file);
        }
    }
}

static int open_folders(const struct source_request *request, struct source *source,
                        struct error *error)
{
    int paired = true, allow_unpaired = false;
    const char *suffixes[SIDES] = {"", ""};
    json_error_t problem;
    if (json_unpack_ex(request->options, &problem, JSON_STRICT, "{s:b, s?b, s?s, s?s}", "paired",
                       &paired, "allow_unpaired", &allow_unpaired, "image_suffix", &suffixes[IMAGE],
                       "mask_suffix", &suffixes[MASK]))
        return fail(error, EINVAL,
                    "paired folders take allow_unpaired, image_suffix and mask_suffix: %s",
                    problem.text);
    if (request->file_count != SIDES)
        return fail(error, EINVAL, "give one folder of images and one of masks, not %zu paths",
                    request->file_count);
    struct paired_folders *folders = CONTAINER_OF(source, struct paired_folders, source);
    source->columns = columns;
    source->column_count = ARRAY_SIZE(columns);
    if (open_side(folders, *request, IMAGE, suffixes[IMAGE], error) < 0 ||
        open_side(folders, *request, MASK, suffixes[MASK], error) < 0)
        return error->code;
    source->samples = pair_up(folders->sides);
    if (report_unpaired(folders, IMAGE, allow_unpaired, error) < 0 ||
        report_unpaired(folders, MASK, allow_unpaired, error) < 0)
        return error->code;
    take_fingerprint(source);
    return 0;
}

static void free_folders(struct source *source)
{
    struct paired_folders *folders = CONTAINER_OF(source, struct paired_folders, source);
    for (size_t which = 0; which < SIDES; which++) {
        index_free(folders->sides[which].index);
        free(folders->sides[which].members);
    }
    free(folders);
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    bool is_mask = strcmp(column, columns[MASK].name) == 0;
    struct source_file file = file_of(source, is_mask ? MASK : IMAGE, id);
    if (is_mask || strcmp(column, columns[IMAGE].name) == 0)
        return fetch_value(fetch, &file, 0, file.size, value, error);
    if (strcmp(column, columns[PATH].name) != 0)
        return -ENOENT;
    value_set_text(value, file.name);
    return 0;
}

static void describe(const struct source *source, uint64_t id, struct sample_name *name)
{
    struct source_file image = file_of(source, IMAGE, id), mask = file_of(source, MASK, id);
    source_file_path(&image, name->path);
    snprintf(name->label, sizeof(name->label), "paired with %s", mask.name);
}

static void invalidate(const struct source *source)
{
    for (size_t which = 0; which < SIDES; which++)
        index_discard(CONTAINER_OF(source, struct paired_folders, source)->sides[which].index);
}

const struct source_format paired_folders_format = {
    .name = "paired folders",
    .size = sizeof(struct paired_folders),
    .open = open_folders,
    .free = free_folders,
    .get = get,
    .describe = describe,
    .invalidate = invalidate,
};

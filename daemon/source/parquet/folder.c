#include "source/parquet/folder.h"

#include "common/parquet_names.h"
#include "common/text.h"
#include "common/util.h"

#define MAX_DEPTH 6 /* also ends a loop of links */

struct search {
    const struct source_request *request; /* NULL while recognising */
    const struct source_file *root;
    bool ignores_media;   /* since the user has said that the folder is Parquet */
    struct strings found; /* relative to the root */
    char *media;          /* the path of an image or a recording, at which the search has ended */
    bool is_hub;          /* `data` has Parquet files, and no media */
    bool has_card;        /* and the root has a README.md, whose pictures may lie beside it */
    struct error *error;
};

static void search_cleanup(struct search *search)
{
    strings_cleanup(&search->found);
    free(search->media);
}

struct visit {
    struct search *search;
    const char *folder; /* relative to the root: empty, or with a slash at its end */
    unsigned depth;
    bool has_failed;
};

static int search_folder(struct visit visit);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int add_entry(const struct visit *visit, const struct store_entry *entry)
{
    struct search *search = visit->search;
    const char *name = entry->name;
    if (search->request && source_advance(search->request, 1, search->error) < 0)
        return search->error->code;
    bool is_at_top = visit->depth == 0;
    if (parquet_name_is_skipped(name) || (is_at_top && strcmp(name, PARQUET_HUB_FOLDER) == 0))
        return 0;
    if (!search->ignores_media && !(is_at_top && search->has_card) &&
        has_extension(name, IMAGE_EXTENSIONS " " AUDIO_EXTENSIONS)) {
        search->media = text_format("%s%s", visit->folder, name);
        return search->media ? -ECANCELED : fail_no_memory(search->error);
    }
    struct file_status status = {.kind = entry->kind};
    /* A dead link to a Parquet file is reported when it is opened. */
    if (status.kind == FILE_UNKNOWN &&
        lookup_outcome(entry->stat(entry, &status), name, search->error) < 0)
        return error_prefix(search->error, "%s", search->root->name);
    if (status.kind == FILE_FOLDER && visit->depth < MAX_DEPTH) {
        AUTO_FREE char *folder = text_format("%s%s/", visit->folder, name);
        return folder ? search_folder((struct visit){search, folder, visit->depth + 1, false})
                      : fail_no_memory(search->error);
    }
    if (has_extension(name, PARQUET_EXTENSIONS) &&
        strings_add(&search->found, text_format("%s%s", visit->folder, name)) < 0)
        return fail_no_memory(search->error);
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int visit_entry(void *context, const struct store_entry *entry)
{
    struct visit *visit = context;
    int result = add_entry(visit, entry);
    visit->has_failed = result < 0;
    return result;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int search_folder(struct visit visit)
{
    struct search *search = visit.search;
    struct store *store = search->root->store;
    AUTO_FREE char *path = text_format("%s/%s", search->root->name, visit.folder);
    if (path) /* errors name a folder without its trailing slash */
        path[strlen(path) - 1] = '\0';
    struct store_listing listing = {visit_entry, .context = &visit};
    int result = path ? store->ops->list(store, path, &listing) : -ENOMEM;
    if (result == 0 || visit.has_failed)
        return result;
    if (result == -ENOMEM)
        return fail_no_memory(search->error);
    if (result != -EMEDIUMTYPE && lookup_outcome(result, path, search->error) < 0)
        return search->error->code;
    if (!search->request) /* it is forbidden or gone, which the format that takes it reports */
        return 0;
    return fail(search->error, EIO, "cannot list %s: %s", path, store_strerror(path, result));
}

/* Searches a Hub repository's `data` first, since what it has decides what else counts. */
static int search_root(struct search *search)
{
    const struct source_file *root = search->root;
    AUTO_FREE char *hub = text_format("%s/" PARQUET_HUB_FOLDER "/.", root->name);
    int result = hub ? path_exists(root->store, hub, strlen(hub), search->error)
                     : fail_no_memory(search->error);
    if (result > 0)
        result = search_folder((struct visit){search, PARQUET_HUB_FOLDER "/", .depth = 1});
    search->is_hub = result == 0 && search->found.count > 0;
    if (search->is_hub && search->ignores_media)
        return 0;
    if (search->is_hub)
        result = folder_has(root, "README.md", search->error);
    search->has_card = result > 0;
    if (result >= 0)
        result = search_folder((struct visit){search, .folder = ""});
    return search->media ? 0 : result;
}

/* As an image folder, it would have `data` for a class with no images. */
static bool is_ambiguous(const struct search *search)
{
    return search->is_hub && search->media && strchr(search->media, '/');
}

int parquet_folder_recognise(const struct source_file *folder, struct error *error)
{
    AUTO(search) struct search search = {.root = folder, .error = error};
    return search_root(&search)
               ?: is_ambiguous(&search) || (!search.media && search.found.count > 0);
}

int parquet_folder_list(const struct source_request *request, const struct source_file *folder,
                        const char *split, struct strings *paths, struct error *error)
{
    AUTO(search) struct search search = {request, folder, .ignores_media = split, .error = error};
    if (search_root(&search) < 0)
        return error->code;
    if (search.media)
        return fail(error, EINVAL,
                    "%s has both Parquet files and media, such as %s: pass its folder of Parquet "
                    "files, or feedd.ImageFolder(path, allow_empty=True)",
                    folder->name, search.media);
    struct parquet_choice choice = {folder->name, split,
                                    split ? "" : "feedd.ParquetFolder(path, split), or "};
    return parquet_choose_files(choice, &search.found, paths, error);
}

#include "source/parquet/folder.h"

#include <ctype.h>

#include "common/text.h"
#include "common/util.h"

#define MAX_DEPTH 6 /* also ends a loop of links */
#define HUB_FOLDER "data"

struct search {
    const struct source_request *request; /* NULL while recognising */
    const struct source_file *root;
    struct strings found; /* relative to the root */
    bool has_media;       /* so Parquet files are only its labels, and the search has ended */
    struct error *error;
};

static void search_cleanup(struct search *search)
{
    strings_cleanup(&search->found);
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
    /* Spark's _temporary holds unfinished files. metadata.parquet labels a folder of media. */
    if (*name == '.' || *name == '_' || strcmp(name, "metadata.parquet") == 0)
        return 0;
    if (visit->depth > 0 && has_extension(name, IMAGE_EXTENSIONS " " AUDIO_EXTENSIONS)) {
        search->has_media = true;
        return -ECANCELED;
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
    errno = -result;
    return fail(search->error, EIO, "cannot list %s: %m", path);
}

static int search_root(struct search *search)
{
    AUTO_FREE char *hub = text_format("%s/" HUB_FOLDER "/.", search->root->name);
    int has_hub = hub ? path_exists(search->root->store, hub, strlen(hub), search->error)
                      : fail_no_memory(search->error);
    int result =
        has_hub > 0 ? search_folder((struct visit){search, HUB_FOLDER "/", .depth = 1}) : has_hub;
    if (result == 0 && search->found.count == 0)
        result = search_folder((struct visit){search, .folder = ""});
    if (search->has_media)
        strings_cleanup(&search->found);
    return search->has_media ? 0 : result;
}

int parquet_folder_recognise(const struct source_file *folder, struct error *error)
{
    AUTO(search) struct search search = {.root = folder, .error = error};
    return search_root(&search) ?: !search.has_media && search.found.count > 0;
}

/* Where `word` is in `text` with no letter beside it, or NULL. */
static const char *find_word(const char *text, const char *word)
{
    for (const char *at = text; *word && (at = strstr(at, word)); at++) {
        if ((at == text || !isalpha((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return at;
    }
    return NULL;
}

/* How much of a file's name names its split: "train-" of "train-00000-of-00004.parquet". */
static size_t split_length(const char *name)
{
    /* Those that `datasets` looks for. */
    static const char *const words[] = {"train", "training", "validation", "valid", "dev",
                                        "val",   "test",     "testing",    "eval",  "evaluation"};
    const char *shard = strstr(name, "-of-");
    if (shard) {
        while (shard > name && isdigit((unsigned char)shard[-1]))
            shard--;
        return (size_t)(shard - name);
    }
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        const char *word = find_word(name, words[i]);
        if (word)
            return (size_t)(word - name) + strlen(words[i]);
    }
    return 0;
}

/* The pattern of the files that belong with this one. A partition, "year=2024", is no subset. */
static char *pattern_of(const char *path)
{
    char *pattern = malloc(strlen(path) + 2), *end = pattern;
    if (!pattern)
        return NULL;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        size_t size = (size_t)(slash - path) + 1;
        bool is_partition = memchr(path, '=', size) && strncmp(path, "split=", 6) != 0;
        end = is_partition ? stpcpy(end, "*/") : mempcpy(end, path, size);
    }
    const char *extension = strrchr(path, '.');
    end = mempcpy(end, path, MIN(split_length(path), (size_t)(extension - path)));
    stpcpy(stpcpy(end, "*"), extension);
    return pattern;
}

/* "test" is the split of "data/test-*.parquet", but not of "data/test_hard-*.parquet". */
static bool has_split(const char *pattern, const char *split)
{
    for (const char *at = pattern; (at = find_word(at, split)); at++) {
        const char *after = at + strlen(split);
        if (strchr("/*", *after) || after[1] == '*')
            return true;
    }
    return false;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Adds a copy of the pattern, unless it is there. */
static int add_once(struct strings *patterns, const char *pattern)
{
    for (size_t i = patterns->count; i-- > 0;) {
        if (strcmp(patterns->items[i], pattern) == 0)
            return 0;
    }
    return strings_add(patterns, strdup(pattern));
}

static const char *join(const struct strings *patterns, char *list, size_t size)
{
    for (size_t i = 0; i < patterns->count; i++)
        text_add_to_list(list, size, "%s", patterns->items[i]);
    return list;
}

int parquet_folder_list(const struct source_request *request, const struct source_file *folder,
                        const char *split, struct strings *paths, struct error *error)
{
    AUTO(search) struct search search = {request, folder, .error = error};
    if (search_root(&search) < 0)
        return error->code;
    if (search.has_media || search.found.count == 0)
        return fail(error, EINVAL, "%s is not a folder of Parquet files", folder->name);
    qsort(search.found.items, search.found.count, sizeof(char *), compare_texts);
    AUTO(strings) struct strings all = {0};
    AUTO(strings) struct strings taken = {0};
    for (size_t i = 0; i < search.found.count; i++) {
        AUTO_FREE char *pattern = pattern_of(search.found.items[i]);
        if (!pattern || add_once(&all, pattern) < 0)
            return fail_no_memory(error);
        if ((!split || has_split(pattern, split)) &&
            (add_once(&taken, pattern) < 0 ||
             strings_add(paths, text_format("%s/%s", folder->name, search.found.items[i])) < 0))
            return fail_no_memory(error);
    }
    char list[600] = "";
    if (taken.count == 0)
        return fail(error, EINVAL, "%s has no split '%s'. It has %s", folder->name, split,
                    join(&all, list, sizeof(list)));
    if (taken.count > 1)
        return fail(
            error, EINVAL,
            "%s has several splits or subsets: pass %sa pattern within it, such as one of %s",
            folder->name, split ? "" : "feedd.ParquetFolder(path, split), or ",
            join(&taken, list, sizeof(list)));
    return 0;
}

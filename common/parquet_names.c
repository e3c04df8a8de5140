#include "common/parquet_names.h"

#include <ctype.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"

/* Spark's _temporary holds unfinished files. metadata.parquet labels a folder of media. */
bool parquet_name_is_skipped(const char *name)
{
    return *name == '.' || *name == '_' || strcmp(name, "metadata.parquet") == 0;
}

static bool path_is_skipped(const char *path)
{
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        if (parquet_name_is_skipped(path))
            return true;
    }
    return parquet_name_is_skipped(path);
}

static bool is_in_hub_folder(const char *path)
{
    return strncmp(path, PARQUET_HUB_FOLDER "/", strlen(PARQUET_HUB_FOLDER "/")) == 0;
}

static bool has_hub_files(const struct strings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        if (is_in_hub_folder(found->items[i]) && !path_is_skipped(found->items[i]))
            return true;
    }
    return false;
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

int parquet_choose_files(struct parquet_choice choice, struct strings *found, struct strings *paths,
                         struct error *error)
{
    if (found->count > 1)
        qsort(found->items, found->count, sizeof(char *), compare_texts);
    bool is_hub = has_hub_files(found);
    AUTO(strings) struct strings all = {0};
    AUTO(strings) struct strings taken = {0};
    for (size_t i = 0; i < found->count; i++) {
        const char *path = found->items[i];
        if (path_is_skipped(path) || (is_hub && !is_in_hub_folder(path)))
            continue;
        AUTO_FREE char *pattern = pattern_of(path);
        if (!pattern || add_once(&all, pattern) < 0)
            return fail_no_memory(error);
        if ((!choice.split || has_split(pattern, choice.split)) &&
            (add_once(&taken, pattern) < 0 ||
             strings_add(paths, text_format("%s/%s", choice.folder, path)) < 0))
            return fail_no_memory(error);
    }
    char list[600] = "";
    if (all.count == 0)
        return fail(error, EINVAL, "%s is not a folder of Parquet files", choice.folder);
    if (taken.count == 0)
        return fail(error, EINVAL, "%s has no split '%s'. It has %s", choice.folder, choice.split,
                    join(&all, list, sizeof(list)));
    if (taken.count > 1)
        return fail(
            error, EINVAL,
            "%s has several splits or subsets: pass %sa pattern within it, such as one of %s",
            choice.folder, choice.split_way, join(&taken, list, sizeof(list)));
    return 0;
}

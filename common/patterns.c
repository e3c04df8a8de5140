#include "common/patterns.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/url.h"
#include "common/util.h"

#define MAX_PATHS 2000000
#define MAX_GROUPS 32

struct expansion {
    struct pattern_files files;
    struct strings *paths;
    struct error *error;
};

static int exists(const struct expansion *expansion, const char *path, size_t length)
{
    return expansion->files.exists(expansion->files.context, path, length, expansion->error);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

int glob_matches_offer(struct glob_matches *matches, const char *name)
{
    if (fnmatch(matches->glob, name, FNM_PERIOD | FNM_NOESCAPE) != 0)
        return 0;
    return strings_add(&matches->names, strdup(name));
}

static int list_matches(const struct expansion *expansion, const char *folder, const char *glob,
                        struct strings *names)
{
    struct glob_matches matches = {.glob = glob};
    int result =
        expansion->files.list(expansion->files.context, folder, &matches, expansion->error);
    *names = matches.names;
    if (names->count > 1)
        qsort(names->items, names->count, sizeof(*names->items), compare_names);
    return result;
}

/* The first `literal` bytes are taken as written. If a glob has `matched`, the path must exist. */
static int expand_glob(const struct expansion *expansion, const char *path, size_t literal,
                       bool matched)
{
    size_t magic = literal + strcspn(path + literal, "*?[");
    if (!path[magic]) {
        int found = matched ? exists(expansion, path, magic) : 1;
        if (found <= 0)
            return found;
        if (expansion->paths->count >= MAX_PATHS)
            return fail(expansion->error, EINVAL, "the source names more than %d files", MAX_PATHS);
        return strings_add(expansion->paths, strdup(path)) < 0 ? fail_no_memory(expansion->error)
                                                               : 0;
    }
    size_t start = (size_t)((const char *)memrchr(path, '/', magic) - path) + 1;
    size_t end = magic + strcspn(path + magic, "/");
    int as_written = exists(expansion, path, end);
    if (as_written)
        return as_written < 0 ? as_written : expand_glob(expansion, path, end, matched);

    AUTO_FREE char *folder = strndup(path, start);
    AUTO_FREE char *glob = strndup(path + start, end - start);
    if (!folder || !glob)
        return fail_no_memory(expansion->error);
    if (strcmp(glob, "**") == 0)
        return fail(expansion->error, EINVAL, "%s: ** is not supported: write a * for each level",
                    path);
    AUTO(strings) struct strings names = {0};
    int result = list_matches(expansion, folder, glob, &names);
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        AUTO_FREE char *next = text_format("%s%s%s", folder, names.items[i], path + end);
        result =
            next ? expand_glob(expansion, next, start + strlen(names.items[i]), path[end] != '\0')
                 : fail_no_memory(expansion->error);
    }
    return result;
}

static int add_matches(const struct expansion *expansion, const char *pattern)
{
    size_t before = expansion->paths->count;
    int result =
        is_absolute(pattern) ? expand_glob(expansion, pattern, url_root_length(pattern), false) : 0;
    if (result == 0 && expansion->paths->count == before)
        return fail(expansion->error, EINVAL,
                    "%s does not exist, and matches no file: check the path of the dataset",
                    pattern);
    return result;
}

struct group {
    const char *pattern, *open, *close;
    unsigned depth; /* groups expanded so far */
};

static int expand_braces(const struct expansion *expansion, const char *pattern, unsigned depth);

static int substitute(const struct expansion *expansion, const struct group *group,
                      const char *text, int length)
{
    AUTO_FREE char *next = text_format("%.*s%.*s%s", (int)(group->open - group->pattern),
                                       group->pattern, length, text, group->close + 1);
    return next ? expand_braces(expansion, next, group->depth + 1)
                : fail_no_memory(expansion->error);
}

/* The next comma or closing brace that is in no inner group, or NULL. */
static const char *next_separator(const char *text)
{
    for (unsigned depth = 0; *text; text++) {
        if (depth == 0 && (*text == ',' || *text == '}'))
            return text;
        depth += (*text == '{') - (*text == '}');
    }
    return NULL;
}

static int expand_choices(const struct expansion *expansion, const struct group *group)
{
    int result = 0;
    for (const char *start = group->open + 1, *end; result == 0 && start <= group->close;
         start = end + 1) {
        end = next_separator(start);
        result = substitute(expansion, group, start, (int)(end - start));
    }
    return result;
}

struct bound {
    long value;
    int width; /* if it is written with leading zeros */
    int length;
    bool is_letter;
};

static const char *parse_bound(const char *text, struct bound *bound)
{
    *bound = (struct bound){.length = (int)strspn(text, "0123456789")};
    if (bound->length == 0 && isalpha((unsigned char)*text)) {
        *bound = (struct bound){.value = *text, .is_letter = true};
        return text + 1;
    }
    if (bound->length == 0 || bound->length > 18)
        return NULL;
    bound->value = strtol(text, NULL, 10);
    bound->width = *text == '0' && bound->length > 1 ? bound->length : 0;
    return text + bound->length;
}

/* 1 if the group is no range. */
static int expand_range(const struct expansion *expansion, const struct group *group)
{
    struct bound first, last, step = {.value = 1};
    const char *at = parse_bound(group->open + 1, &first);
    at = at && strncmp(at, "..", 2) == 0 ? parse_bound(at + 2, &last) : NULL;
    if (at && strncmp(at, "..", 2) == 0)
        at = parse_bound(at + 2, &step);
    if (!at || at != group->close || first.is_letter != last.is_letter || step.is_letter)
        return 1;

    int width = first.width || last.width ? MAX(first.length, last.length) : 0, result = 0;
    long stride = MAX(step.value, 1), direction = first.value <= last.value ? 1 : -1;
    for (long n = first.value; result == 0 && direction * (last.value - n) >= 0;
         n += direction * stride) {
        char text[24] = {(char)n};
        int length = first.is_letter ? 1 : snprintf(text, sizeof(text), "%0*ld", width, n);
        result = substitute(expansion, group, text, length);
    }
    return result;
}

static int expand_braces(const struct expansion *expansion, const char *pattern, unsigned depth)
{
    if (depth > MAX_GROUPS)
        return fail(expansion->error, EINVAL, "a pattern may have %d groups of braces at most",
                    MAX_GROUPS);
    for (const char *open = strchr(pattern, '{'); open; open = strchr(open + 1, '{')) {
        const char *first = next_separator(open + 1), *close = first;
        while (close && *close == ',')
            close = next_separator(close + 1);
        if (!close)
            continue;
        int as_written = exists(expansion, pattern, (size_t)(open - pattern) + strcspn(open, "/"));
        if (as_written < 0)
            return as_written;
        if (as_written)
            continue;
        struct group group = {pattern, open, close, depth};
        int result =
            *first == ',' ? expand_choices(expansion, &group) : expand_range(expansion, &group);
        if (result <= 0)
            return result;
    }
    return add_matches(expansion, pattern);
}

int pattern_expand_in(struct pattern_files files, const char *pattern, struct strings *paths,
                      struct error *error)
{
    if (strlen(pattern) >= PATH_MAX)
        return fail(error, EINVAL, "a path may have %d bytes at most", PATH_MAX - 1);
    return expand_braces(&(struct expansion){files, paths, error}, pattern, 0);
}

#include "source/manifest/unnamed_label.h"

#include <ctype.h>

#include "common/util.h"
#include "source/manifest/cell.h"
#include "source/manifest/paths.h"

/* A short list may have one sample of each class. A longer one repeats its labels. */
#define MAX_ROWS_WITHOUT_REPEAT 100
#define MAX_ROWS_COUNTING_UP 10

/* ImageNet's labels lie below this, and rarely repeat in a short list. */
#define LARGE_INTEGER 1000
#define LARGE_START_OF_COUNT 100

#define MAX_NAME_SIZE 40
#define MAX_NAME_SPACES 3
#define MAX_NAME_DIGITS 2

static int compare_numbers(const void *left, const void *right)
{
    int64_t one = *(const int64_t *)left, other = *(const int64_t *)right;
    return (one > other) - (one < other);
}

static int count_distinct(const struct labels *labels, size_t *distinct, struct error *error)
{
    size_t count = labels->texts.count;
    if ((*distinct = labels->names.count))
        return 0;
    AUTO_FREE int64_t *sorted = calloc(count, sizeof(*sorted));
    if (!sorted)
        return fail_no_memory(error);
    qsort(memcpy(sorted, labels->numbers, count * sizeof(*sorted)), count, sizeof(*sorted),
          compare_numbers);
    for (size_t i = 0; i < count; i++)
        *distinct += i == 0 || sorted[i] != sorted[i - 1];
    return 0;
}

static bool counts_the_rows(const struct labels *labels)
{
    const int64_t *numbers = labels->numbers;
    size_t count = labels->texts.count;
    for (size_t i = 1; i < count; i++) {
        if ((uint64_t)numbers[i] - (uint64_t)numbers[i - 1] != 1)
            return false;
    }
    return count > MAX_ROWS_COUNTING_UP || (count > 1 && numbers[0] >= LARGE_START_OF_COUNT);
}

static const char *doubt_integers(const struct labels *labels, bool rarely_repeat)
{
    if (!rarely_repeat)
        return NULL;
    if (counts_the_rows(labels) || labels->table->label_comes_first)
        return "ids";
    for (size_t i = 0; i < labels->texts.count; i++) {
        const char *text = labels->texts.items[i];
        if (labels->numbers[i] >= LARGE_INTEGER || (*text == '0' && strspn(text, DIGITS) > 2))
            return "ids or sizes";
    }
    return NULL;
}

static bool is_split_name(const char *name)
{
    static const char *const splits[] = {"train", "training", "trainval",   "val",  "valid",  "dev",
                                         "test",  "testing",  "validation", "eval", "holdout"};
    size_t length = strcspn(name, DIGITS "-_"); /* as in "val2017" and "dev-clean" */
    for (size_t i = 0; i < ARRAY_SIZE(splits); i++) {
        if (strlen(splits[i]) == length && strncasecmp(name, splits[i], length) == 0)
            return true;
    }
    return false;
}

/* WordNet's ids, such as n01440764, are ImageNet's class names. */
static bool is_synset(const char *name)
{
    return *name == 'n' && strspn(name + 1, DIGITS) == 8 && !name[9];
}

static size_t count_spaces(const char *name)
{
    size_t spaces = 0;
    for (; *name; name++)
        spaces += *name == ' ';
    return spaces;
}

static const char *doubt_name(const char *name, bool rarely_repeat)
{
    size_t digits = 0, letters = 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        digits += isdigit(*at) != 0;
        letters += isalpha(*at) || *at >= 0x80;
    }
    if (strstr(name, "://"))
        return "URLs";
    if (digits && !letters && cell_number_kind(name, &(int64_t){0}) != PLAIN_INTEGER)
        return "dates or lists";
    if (rarely_repeat && (strchr(name, ' ') || strlen(name) > MAX_NAME_SIZE))
        return "captions";
    if (rarely_repeat &&
        (has_some_extension(name) || (digits > MAX_NAME_DIGITS && !is_synset(name))))
        return "ids or paths";
    return NULL;
}

/* Gives the name that raises the doubt in `example`. */
static const char *doubt_names(const struct labels *labels, bool rarely_repeat,
                               const char **example)
{
    size_t splits = 0, sentences = 0;
    for (size_t i = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i], *doubt = doubt_name(name, rarely_repeat);
        if (doubt) {
            *example = name;
            return doubt;
        }
        splits += is_split_name(name);
        sentences += count_spaces(name) > MAX_NAME_SPACES;
    }
    if (2 * sentences >= labels->names.count)
        return "captions";
    /* "train" alone among other names is the vehicle class. */
    return 2 * splits > labels->names.count ? "splits" : NULL;
}

int unnamed_label_check(const struct labels *labels, struct error *error)
{
    size_t rows = labels->texts.count, distinct = 0;
    if (count_distinct(labels, &distinct, error) < 0)
        return error->code;
    bool rarely_repeat = 2 * distinct > rows;
    const char *example = labels->texts.items[0];
    const char *doubt = labels->names.count ? doubt_names(labels, rarely_repeat, &example)
                                            : doubt_integers(labels, rarely_repeat);
    if (!doubt && distinct == rows && rows > MAX_ROWS_WITHOUT_REPEAT)
        doubt = "ids";
    if (!doubt)
        return 0;
    return fail(error, EINVAL,
                "%s: it has no header, and values such as '%.100s' could be %s: name the columns, "
                "as in feedd.Manifest(path, columns=[%s])",
                labels->table->set->request.path, example, doubt,
                labels->table->label_comes_first ? "\"label\", \"path\"" : "\"path\", \"label\"");
}

#include "source/manifest/label_checks.h"

#include <ctype.h>

#include "common/util.h"
#include "source/manifest/cell.h"
#include "source/manifest/paths.h"

#define LIST_SEPARATORS ";|"
#define WORD_SEPARATORS " /+&"
#define AS_NAMES "list it in classes=, or pass feedd.Manifest(path, exact_names=True)"

/* With fewer comma-separated names than this, synonyms cannot be told from label lists. */
#define MIN_NAMES_WITH_SYNONYMS 5
#define MANY_CLASSES 100

/* A short list may have one sample of each class. A longer one repeats its labels. */
#define MAX_ROWS_WITHOUT_REPEAT 100
#define MAX_ROWS_COUNTING_UP 10

/* ImageNet's labels lie below this, and rarely repeat in a short list. */
#define LARGE_INTEGER 1000
#define LARGE_START_OF_COUNT 100

#define MAX_NAME_SIZE 40
#define MAX_NAME_SPACES 3
#define MAX_NAME_DIGITS 2

/* Puts the first line that has the label before the error's text. */
static int blame(const struct labels *labels, const char *text, struct error *error)
{
    size_t place = 0;
    while (strcmp(labels->texts.items[place], text) != 0)
        place++;
    const struct table_row *row = labels->table->rows + (labels->are_items ? 0 : place);
    while (labels->are_items && row->list_end <= place)
        row++;
    return manifest_table_blame(labels->table, row, error);
}

static int refuse_as_list(const struct labels *labels, const char *text, char separator,
                          struct error *error)
{
    error_format(error, -EINVAL,
                 "the label '%.200s' may be several: if so, pass feedd.Manifest(path, "
                 "label_separator=\"%c\"), and if it is one name, exact_names=True or classes=",
                 text, separator);
    return blame(labels, text, error);
}

/* As pandas, R and spreadsheets write a missing value. "none" is a common class. */
static bool is_missing_value(const char *text)
{
    static const char *const words[] = {"nan", "n/a", "<na>", "null"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return strcmp(text, "NA") == 0 || strcmp(text, "#N/A") == 0 ||
           (*text == '#' && strchr("!?", text[strlen(text) - 1]));
}

static int check_name(const char *name, bool is_exact, struct error *error)
{
    if (!*name)
        return fail(error, EINVAL, "it has no label");
    if (!manifest_is_plain_text(name))
        return fail(error, EINVAL,
                    "the label '%.200s' is not one line of UTF-8: save the manifest as UTF-8",
                    name);
    if (is_exact)
        return 0;
    if (cell_number_kind(name, &(int64_t){0}) == OTHER_NUMBER)
        return fail(error, EINVAL,
                    "the label %.200s is neither a plain 64-bit integer nor a name: for a number, "
                    "put feedd.Float() in fields=%s",
                    name, strchr(name, ',') ? "; for a list, pass label_separator=\",\"" : "");
    if (is_missing_value(name))
        return fail(error, EINVAL, "it has '%.200s' for a label: if that is a class, " AS_NAMES,
                    name);
    if (has_media_extension(name))
        return fail(error, EINVAL,
                    "the label '%.200s' is a path: name the columns in a header or with columns=, "
                    "or if it is a class, " AS_NAMES,
                    name);
    return 0;
}

/* A few names among integers are probably typos, and would renumber all the other labels. */
static int check_integers_among_names(const struct labels *labels, struct error *error)
{
    const char *name = NULL;
    size_t integers = 0;
    for (size_t i = 0; i < labels->names.count; i++) {
        if (cell_number_kind(labels->names.items[i], &(int64_t){0}) == PLAIN_INTEGER)
            integers++;
        else
            name = labels->names.items[i];
    }
    if (!name || integers < labels->names.count - integers)
        return 0;
    error_format(error, -EINVAL,
                 "it has '%.200s' where other rows have an integer: if that is a class, " AS_NAMES,
                 name);
    return blame(labels, name, error);
}

/*
 * Whether the name has about as many rows as an average class among many. A typo would have fewer.
 */
static bool is_full_class(const struct labels *labels, const char *name)
{
    size_t rows = 0;
    for (size_t i = 0; i < labels->texts.count; i++)
        rows += strcmp(labels->texts.items[i], name) == 0;
    return labels->names.count >= MANY_CLASSES &&
           4 * rows * labels->names.count >= 3 * labels->texts.count;
}

/*
 * "Cat" and "cat." may be two classes, but are more often a typo. Allowed are single letters ("A"
 * and "a"), and one such pair among many classes, like ImageNet's "Cardigan" and "cardigan".
 */
static int check_lookalikes(const struct labels *labels, struct error *error)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0, pairs = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i];
        AUTO_FREE char *key = strdup(name);
        if (!key)
            return fail_no_memory(error);
        size_t length = strlen(key);
        if (length < 2)
            continue;
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        key[length - (key[length - 1] == '.')] = '\0';
        const char *twin = json_string_value(json_object_get(seen, key));
        if (twin && (++pairs > 1 || !is_full_class(labels, twin) || !is_full_class(labels, name))) {
            error_format(error, -EINVAL,
                         "the labels '%.200s' and '%.200s' look like one class: spell them alike, "
                         "or if they are two, list both in classes=, or pass feedd.Manifest(path, "
                         "exact_names=True)",
                         twin, name);
            return blame(labels, name, error);
        }
        if (json_object_set_new_nocheck(seen, key, json_string_nocheck(name)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

/* Adds the first word of each name, with whether that word is a whole name too. */
static int collect_first_words(const struct labels *labels, json_t *words, struct error *error)
{
    for (size_t i = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i];
        AUTO_FREE char *word = strndup(name, strcspn(name, WORD_SEPARATORS));
        if (!word)
            return fail_no_memory(error);
        bool is_whole = !name[strlen(word)] || json_is_true(json_object_get(words, word));
        if (json_object_set_new_nocheck(words, word, json_boolean(is_whole)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static bool is_negation(const char *word)
{
    return strcasecmp(word, "no") == 0 || strcasecmp(word, "not") == 0 ||
           strcasecmp(word, "non") == 0 || strcasecmp(word, "without") == 0;
}

/*
 * Whether a phrase looks like a list of labels rather than one name such as "red fox": one of its
 * words is a label by itself, or starts another label. Modifies `phrase`.
 */
static bool reads_as_list(char *phrase, const json_t *first_words)
{
    if (!phrase[strspn(phrase, DIGITS " -")])
        return true;
    const char *first = strsep(&phrase, WORD_SEPARATORS);
    if (json_is_true(json_object_get(first_words, first)))
        return true;
    while (phrase && !is_negation(first)) {
        const char *word = strsep(&phrase, WORD_SEPARATORS);
        if (*word && json_object_get(first_words, word))
            return true;
    }
    return false;
}

/*
 * Refuses only if at least half the phrases look like lists. A few are names, like COCO's "hot dog"
 * beside "dog".
 */
static int check_phrases(const struct labels *labels, const json_t *first_words, char separator,
                         struct error *error)
{
    const char *example = NULL;
    size_t phrases = 0, lists = 0;
    for (size_t i = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i];
        if (!strchr(name, separator))
            continue;
        AUTO_FREE char *copy = strdup(name);
        if (!copy)
            return fail_no_memory(error);
        phrases++;
        if ((labels->table->label_is_plural && separator == ' ') ||
            reads_as_list(copy, first_words)) {
            example = example ?: name;
            lists++;
        }
    }
    return example && 2 * lists >= phrases ? refuse_as_list(labels, example, separator, error) : 0;
}

static int check_words(const struct labels *labels, struct error *error)
{
    json_auto_t *first_words = json_object();
    int result = collect_first_words(labels, first_words, error);
    for (const char *separator = WORD_SEPARATORS; result == 0 && *separator; separator++)
        result = check_phrases(labels, first_words, *separator, error);
    return result;
}

/* Adds the parts between a name's commas to `seen`. 1 if one of them was there already. */
static int has_seen_part(const char *name, json_t *seen, struct error *error)
{
    int is_seen = 0;
    for (size_t size; *name; name += size + strspn(name + size, ", ")) {
        size = strcspn(name, ",");
        is_seen |= json_object_getn(seen, name, size) != NULL;
        if (json_object_setn_nocheck(seen, name, size, json_true()) < 0)
            return fail_no_memory(error);
    }
    return is_seen;
}

/*
 * Tells synonyms from label lists. The parts of ImageNet's "tench, Tinca tinca" occur in no other
 * name, whereas the labels of a list recur in other lists.
 */
static int check_commas(const struct labels *labels, struct error *error)
{
    json_auto_t *seen = json_object();
    const char *example = NULL;
    size_t with_synonyms = 0, sharing_a_part = 0;
    for (size_t i = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i];
        int is_seen = has_seen_part(name, seen, error);
        if (is_seen < 0)
            return is_seen;
        sharing_a_part += (size_t)is_seen;
        with_synonyms += strstr(name, ", ") != NULL;
        example = example ?: strchr(name, ',') ? name : NULL;
    }
    bool are_names = with_synonyms >= MIN_NAMES_WITH_SYNONYMS &&
                     10 * sharing_a_part < with_synonyms && !labels->table->label_is_plural &&
                     labels->texts.count >= 2 * labels->names.count;
    return example && !are_names ? refuse_as_list(labels, example, ',', error) : 0;
}

static int check_separators(const struct labels *labels, struct error *error)
{
    for (size_t i = 0; i < labels->names.count; i++) {
        const char *name = labels->names.items[i];
        if (strpbrk(name, LIST_SEPARATORS))
            return refuse_as_list(labels, name, *strpbrk(name, LIST_SEPARATORS), error);
    }
    return 0;
}

/* "3,0" is 3 only if every row is written so. Otherwise it is a 3 and a 0. */
static int check_integers(const struct labels *labels, struct error *error)
{
    const char *with_comma = NULL, *without = NULL;
    for (size_t i = 0; i < labels->texts.count; i++) {
        const char *text = labels->texts.items[i];
        *(strchr(text, ',') ? &with_comma : &without) = text;
    }
    return with_comma && without ? refuse_as_list(labels, with_comma, ',', error) : 0;
}

/* Checks that the second column of a manifest without a header can be taken as labels. */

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

/* Fails, saying what to pass, if the values could be ids, sizes, splits, captions or paths. */
static int unnamed_label_check(const struct labels *labels, struct error *error)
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

int labels_check(const struct labels *labels, struct error *error)
{
    bool is_exact = labels->table->set->options.exact_names;
    for (size_t i = 0; i < labels->names.count; i++) {
        if (check_name(labels->names.items[i], is_exact, error) < 0)
            return blame(labels, labels->names.items[i], error);
    }
    if (is_exact)
        return 0;
    if (labels->table->label_is_unnamed && !labels->are_items &&
        unnamed_label_check(labels, error) < 0)
        return error->code;
    if (labels->names.count == 0)
        return check_integers(labels, error);
    if (!labels->are_items && (check_separators(labels, error) < 0 ||
                               check_commas(labels, error) < 0 || check_words(labels, error) < 0))
        return error->code;
    return check_integers_among_names(labels, error) ?: check_lookalikes(labels, error);
}

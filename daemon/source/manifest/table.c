#include "source/manifest/table.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"

#define DIGITS "0123456789"

bool manifest_is_plain_text(const char *text)
{
    char escaped[PATH_MAX];
    return strlen(text) >= sizeof(escaped) ||
           strcmp(text_escape(escaped, sizeof(escaped), text), text) == 0;
}

/* As in "1.2E+07", which is how a spreadsheet writes a number that it has rounded. */
static bool is_exponent(const char *text)
{
    return (*text == 'E' || *text == 'e') && (text[1] == '+' || text[1] == '-') && text[2] &&
           !text[2 + strspn(text + 2, DIGITS)];
}

/* 1 for an integer, even as "3.0", and 0 for a name. "1.000" is a thousand in half the world. */
static int parse_label(const char *text, int64_t *label, struct error *error)
{
    if (!*text)
        return fail(error, EBADMSG, "it has no label");
    if (!manifest_is_plain_text(text))
        return fail(error, EBADMSG,
                    "the label '%.200s' is not one line of UTF-8: save the manifest as UTF-8",
                    text);
    const char *digits = text + (*text == '-' || *text == '+'),
               *end = digits + strspn(digits, DIGITS);
    size_t decimals = *end == '.' || *end == ',' ? strspn(end + 1, DIGITS) : 0;
    const char *rest = end + (decimals ? decimals + 1 : 0);
    if (end == digits || (*rest && !is_exponent(rest)))
        return 0;
    errno = 0;
    *label = strtoll(text, NULL, 10);
    if (errno || *rest || decimals == 3 || (decimals && strspn(end + 1, "0") != decimals))
        return fail(error, EBADMSG, "the label %.200s is neither a plain 64-bit integer nor a name",
                    text);
    return 1;
}

static int add_row(struct manifest_table *table, const struct dialect *dialect,
                   const struct cells *cells, struct manifest_row row, struct error *error)
{
    if (cells->count > dialect->columns)
        return fail(error, EBADMSG,
                    "it has %zu cells, and the first row has %zu: quote a cell that holds a '%c'",
                    cells->count, dialect->columns, dialect->separator);
    row.path = cells_at(cells, dialect->path_column);
    row.label_text = cells_at(cells, dialect->label_column);
    if (!*row.path)
        return fail(error, EBADMSG, "it has no path");
    bool is_audio = has_extension(row.path, MANIFEST_AUDIO_EXTENSIONS);
    bool has_label = dialect->label_column != NO_COLUMN;
    if (table->count == 0) {
        table->is_audio = is_audio;
        table->has_labels = has_label;
    }
    if (table->is_audio ? has_extension(row.path, IMAGE_EXTENSIONS) : is_audio)
        return fail(error, EINVAL, "'%.500s' mixes images and audio in one column", row.path);
    if (has_label != table->has_labels)
        return fail(error, EINVAL, "of these manifests, some have labels and some have none");
    if (has_label && parse_label(row.label_text, &row.label, error) < 0)
        return error->code;
    if (array_reserve(&table->rows, &table->capacity, table->count + 1, sizeof(row)) < 0)
        return fail_no_memory(error);
    table->rows[table->count++] = row;
    return 0;
}

static int add_manifest(struct manifest_table *table, const struct source_file *file,
                        const struct source_file *folder, size_t number, struct error *error)
{
    char *text = NULL;
    struct dialect dialect;
    if (manifest_read_text(file, &text, error) < 0)
        return error->code;
    if (strings_add(&table->texts, text) < 0)
        return fail_no_memory(error);
    if (dialect_detect(folder, text, &dialect, error) < 0)
        return error->code;
    if (dialect.doubtful_line &&
        strings_add(&table->warnings,
                    text_format("%s: took the text up to line %zu for a title or a header, since "
                                "it names no file",
                                file->name, dialect.doubtful_line)) < 0)
        return fail_no_memory(error);

    AUTO(cells) struct cells cells = {0};
    size_t line = dialect.first_line;
    for (char *cursor = text + dialect.first_offset; *cursor;) {
        struct manifest_row row = {.line = line, .manifest = number};
        if (cells_take_row(&cells, dialect.separator, &cursor, &line, error) < 0 ||
            (cells.count && add_row(table, &dialect, &cells, row, error) < 0))
            return error_prefix(error, "line %zu", row.line);
    }
    return 0;
}

/* For UTF-8, the order of bytes is that of code points. */
static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int number_classes(struct manifest_table *table, struct error *error)
{
    const char **classes = table->classes = calloc(table->count + 1, sizeof(*classes));
    if (!classes)
        return fail_no_memory(error);
    for (size_t i = 0; i < table->count; i++)
        classes[i] = table->rows[i].label_text;
    qsort(classes, table->count, sizeof(*classes), compare_names);
    for (size_t i = 0; i < table->count; i++) {
        if (i == 0 || strcmp(classes[i], classes[table->class_count - 1]) != 0)
            classes[table->class_count++] = classes[i];
    }
    for (struct manifest_row *row = table->rows; row < table->rows + table->count; row++) {
        const char **found =
            bsearch(&row->label_text, classes, table->class_count, sizeof(*classes), compare_names);
        row->label = found - classes;
    }
    return 0;
}

/* "Cat" and "cat." may be meant as two classes, but are more often slips for "cat". */
static int mention_lookalikes(struct manifest_table *table, const char *path, struct error *error)
{
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < table->class_count; i++) {
        const char *name = table->classes[i];
        AUTO_FREE char *key = strdup(name);
        if (!key)
            return fail_no_memory(error);
        char *end = key;
        for (; *end; end++)
            *end = (char)tolower((unsigned char)*end);
        if (end[-1] == '.')
            end[-1] = '\0';
        const char *twin = json_string_value(json_object_get(seen, key));
        if (twin) {
            char *text = text_format("%s: '%s' and '%s' are different classes", path, twin, name);
            return strings_add(&table->warnings, text) < 0 ? fail_no_memory(error) : 0;
        }
        if (json_object_set_new_nocheck(seen, key, json_string_nocheck(name)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

static bool stands_for_nothing(const char *label)
{
    static const char *const words[] = {"nan", "na", "n/a", "null", "none", "inf", "-inf"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(label, words[i]) == 0)
            return true;
    }
    return label[0] == '#' && label[1]; /* a spreadsheet's "#N/A" or "#REF!" */
}

/* One name among integers renumbers them all, so that does not pass without a word. */
static int settle_labels(struct manifest_table *table, const struct source_file *files,
                         struct error *error)
{
    const struct manifest_row *named = NULL, *gap = NULL;
    bool has_integers = false;
    for (const struct manifest_row *row = table->rows; row < table->rows + table->count; row++) {
        if (parse_label(row->label_text, &(int64_t){0}, error) > 0)
            has_integers = true;
        else if (stands_for_nothing(row->label_text))
            gap = gap ?: row;
        else
            named = named ?: row;
    }
    if (gap && has_integers && !named)
        return fail(error, EBADMSG,
                    "%s: line %zu: it has '%.200s' where other rows have an integer",
                    files[gap->manifest].name, gap->line, gap->label_text);
    if (named && has_integers &&
        strings_add(&table->warnings,
                    text_format("%s: line %zu: the label '%s' is not an integer, so all labels "
                                "count as names and are numbered in sorted order",
                                files[named->manifest].name, named->line, named->label_text)) < 0)
        return fail_no_memory(error);
    if ((named || gap) && number_classes(table, error) < 0)
        return error->code;
    return mention_lookalikes(table, files->name, error);
}

int manifest_table_load(struct manifest_table *table, const struct source_file *files,
                        const struct source_file *folders, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (add_manifest(table, &files[i], &folders[i], i, error) < 0)
            return error_prefix(error, "%s", files[i].name);
    }
    return table->has_labels ? settle_labels(table, files, error) : 0;
}

void manifest_table_cleanup(struct manifest_table *table)
{
    strings_cleanup(&table->texts);
    strings_cleanup(&table->warnings);
    free(table->rows);
    free(table->classes);
}

#include "source/manifest/labels.h"

#include "source/manifest/cell.h"
#include "source/manifest/label_checks.h"

static void labels_cleanup(struct labels *labels)
{
    cells_cleanup(&labels->texts);
    cells_cleanup(&labels->names);
    free(labels->numbers);
}

/* For UTF-8, the order of bytes is that of code points. */
static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int number_names(struct labels *labels, struct error *error)
{
    struct cells *names = &labels->names;
    size_t count = labels->texts.count;
    if (array_reserve(&names->items, &names->capacity, count, sizeof(char *)) < 0)
        return fail_no_memory(error);
    memcpy(names->items, labels->texts.items, count * sizeof(char *));
    qsort(names->items, count, sizeof(char *), compare_names);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(names->items[i], names->items[names->count - 1]) != 0)
            names->items[names->count++] = names->items[i];
    }
    for (size_t i = 0; i < count; i++) {
        char **found = bsearch(&labels->texts.items[i], names->items, names->count, sizeof(char *),
                               compare_names);
        labels->numbers[i] = found - names->items;
    }
    return 0;
}

static int number_labels(struct labels *labels, struct error *error)
{
    if (!(labels->numbers = calloc(labels->texts.count + 1, sizeof(*labels->numbers))))
        return fail_no_memory(error);
    bool are_names = labels->table->set->options.exact_names;
    for (size_t i = 0; i < labels->texts.count; i++) {
        if (are_names ||
            cell_number_kind(labels->texts.items[i], &labels->numbers[i]) != PLAIN_INTEGER)
            return number_names(labels, error);
    }
    return 0;
}

/* Numbers each whole cell. The fingerprint uses this number even if the cell is a list. */
static int number_cells(struct manifest_table *table, struct labels *labels, struct error *error)
{
    for (size_t i = 0; i < table->schema.samples; i++) {
        if (cells_add(&labels->texts, table->rows[i].label_text ?: "", error) < 0)
            return error->code;
    }
    if (number_labels(labels, error) < 0)
        return error->code;
    for (size_t i = 0; i < table->schema.samples; i++)
        table->rows[i].label = labels->numbers[i];
    return 0;
}

/* 1 if any cell is a list in brackets. */
static int find_bracketed_list(const struct labels *labels, struct error *error)
{
    AUTO(cells) struct cells items = {0};
    for (size_t i = 0; i < labels->names.count; i++) {
        if (!strspn(labels->names.items[i], "[({"))
            continue;
        AUTO_FREE char *copy = strdup(labels->names.items[i]);
        int is_list = copy ? cell_split_list(copy, &items, error) : fail_no_memory(error);
        if (is_list)
            return is_list;
    }
    return 0;
}

static int split_at(char *text, const char *separator, struct cells *items, struct error *error)
{
    for (char *next; text; text = next) {
        char *end = strstr(text, separator);
        next = end ? end + strlen(separator) : NULL;
        char *item = manifest_trim(text, end ?: text + strlen(text));
        if (*item && cells_add(items, item, error) < 0)
            return error->code;
    }
    return 0;
}

/* `copy` has room for the cell, and the items lie in it. */
static int split_cell(const char *cell, char *copy, const char *separator, struct cells *items,
                      struct error *error)
{
    size_t before = items->count, length = strlen(cell);
    int is_list = cell_split_list(memcpy(copy, cell, length + 1), items, error);
    if (is_list)
        return is_list < 0 ? is_list : 0;
    if (!separator)
        return fail(error, EINVAL, "the label '%.200s' is not a list, as other rows' are", cell);
    items->count = before;
    memcpy(copy, cell, length + 1);
    if (length > 1 && cell[0] == '[' && cell[length - 1] == ']')
        copy++ [length - 1] = '\0';
    return split_at(copy, separator, items, error);
}

static int split_lists(struct manifest_table *table, struct labels *items, struct error *error)
{
    struct table_row *end = table->rows + table->schema.samples;
    size_t size = 1;
    for (const struct table_row *row = table->rows; row < end; row++)
        size += strlen(row->label_text) + 1;
    if (strings_add(&table->texts, malloc(size)) < 0)
        return fail_no_memory(error);
    char *copy = table->texts.items[table->texts.count - 1];
    for (struct table_row *row = table->rows; row < end; row++) {
        if (split_cell(row->label_text, copy, table->set->options.label_separator, &items->texts,
                       error) < 0)
            return manifest_table_blame(table, row, error);
        copy += strlen(row->label_text) + 1;
        row->list_end = items->texts.count;
    }
    return 0;
}

static void take_classes(struct manifest_table *table, struct labels *labels)
{
    table->classes = labels->names;
    labels->names = (struct cells){0};
}

static int settle_lists(struct manifest_table *table, struct error *error)
{
    AUTO(labels) struct labels items = {table, .are_items = true};
    table->schema.has_label_lists = true;
    if (split_lists(table, &items, error) < 0 || number_labels(&items, error) < 0 ||
        labels_check(&items, error) < 0)
        return error->code;
    table->listed_labels = TAKE(items.numbers);
    take_classes(table, &items);
    return 0;
}

static int settle_cells(struct manifest_table *table, struct labels *labels, struct error *error)
{
    const struct manifest_options *options = &table->set->options;
    int has_lists = options->label_separator ? 1
                    : options->exact_names   ? 0
                                             : find_bracketed_list(labels, error);
    if (has_lists)
        return has_lists < 0 ? has_lists : settle_lists(table, error);
    if (labels_check(labels, error) < 0)
        return error->code;
    take_classes(table, labels);
    return 0;
}

int labels_settle(struct manifest_table *table, struct error *error)
{
    const struct manifest_options *options = &table->set->options;
    if (!table->schema.has_labels && options->label_separator)
        return fail(error, EINVAL, "%s: no column is named as the label: pass label_column= too",
                    table->set->request.path);
    if (!table->rows->label_text)
        return 0;
    AUTO(labels) struct labels labels = {.table = table};
    if (number_cells(table, &labels, error) < 0)
        return error->code;
    if (!table->schema.has_labels || settle_cells(table, &labels, error) == 0)
        return 0;
    /* They may still be delivered as a Float. */
    for (size_t i = 0; i < labels.texts.count; i++)
        table->schema.columns[LABEL_COLUMN].has_decimal_comma |=
            cell_has_decimal_comma(labels.texts.items[i]);
    return manifest_table_refuse(table, LABEL_COLUMN, error);
}

#include "source/manifest/table.h"

#include "common/text.h"
#include "common/util.h"
#include "source/manifest/cell.h"
#include "source/manifest/dialect.h"
#include "source/manifest/header.h"
#include "source/manifest/json_lines.h"
#include "source/manifest/paths.h"

/* A column holds files if it names a file within this many cells of the table's start. */
#define CELLS_TO_JUDGE_BY 100000

#define MAX_MANIFEST_COLUMNS 16384

/* Which columns of one manifest hold the paths and the labels: positions, or NO_COLUMN. */
struct layout {
    size_t path, label;
    size_t numbered; /* the column that the fingerprint covers: the label, or the only other */
    bool path_is_named;
    const char *label_doubt; /* why no label can be delivered, if the user will expect one */
};

static int refuse_name(const char *option, const char *name, const struct cells *header,
                       struct error *error)
{
    if (header->count == 0)
        return fail(error, EINVAL, "%s is '%.200s', but it has no header: pass columns= too",
                    option, name);
    char list[600] = "";
    for (size_t i = 0; i < header->count; i++)
        text_add_to_list(list, sizeof(list), "'%s'", header->items[i]);
    return fail(error, EINVAL, "%s is '%.200s', but its columns are %s", option, name, list);
}

/* A row's number or its label may name a file too, where the ids are small integers. */
static int find_id_column(const struct source_file *folder, const struct manifest_options *options,
                          const struct cells *header, const struct cells *first_row,
                          struct layout *layout, struct error *error)
{
    size_t label = header_find_label(header, NO_COLUMN, options), found = NO_COLUMN;
    for (size_t column = 0; column < header->count; column++) {
        if (column == label || !*header->items[column])
            continue;
        int exists =
            manifest_file_exists(folder, cells_at(first_row, column), options->suffix, error);
        if (exists < 0)
            return exists;
        if (exists && found != NO_COLUMN)
            return fail(error, EINVAL,
                        "both '%.200s' and '%.200s' could hold the files' ids: pass path_column=",
                        header->items[found], header->items[column]);
        found = exists ? column : found;
    }
    if (found != NO_COLUMN || layout->path == label)
        layout->path = found;
    return 0;
}

/* A column with a path-like name wins, unless it holds something else, as "image" may hold ids. */
static int choose_path(const struct source_file *folder, const struct manifest_options *options,
                       const struct cells *header, const struct cells *first_row,
                       struct layout *layout, struct error *error)
{
    size_t named = header_find_path(header, options);
    if (named == NO_COLUMN && options->path_column)
        return refuse_name("path_column", options->path_column, header, error);
    if (named == NO_COLUMN && *options->suffix &&
        find_id_column(folder, options, header, first_row, layout, error) < 0)
        return error->code;
    if (named == NO_COLUMN && layout->path == NO_COLUMN)
        return fail(error, EINVAL,
                    "its first row names no image or audio file: pass feedd.Manifest(path, "
                    "path_column=..., root=..., suffix=...), or feedd.Text for text");
    if (named == NO_COLUMN)
        return 0;
    const char *cell = cells_at(first_row, named);
    int fits = options->path_column || *options->suffix || layout->path == NO_COLUMN || !*cell ||
                       has_some_extension(cell)
                   ? 1
                   : manifest_file_exists(folder, cell, "", error);
    if (fits > 0) {
        layout->path = named;
        layout->path_is_named = true;
    }
    return fits < 0 ? fits : 0;
}

/* How many cells besides the path's hold anything. Gives the last of them. */
static size_t count_others(const struct cells *row, size_t path, size_t *last)
{
    size_t count = 0;
    for (size_t column = 0; column < row->count; column++) {
        if (column != path && *row->items[column]) {
            *last = column;
            count++;
        }
    }
    return count;
}

static int choose_named_label(const struct source_file *folder,
                              const struct manifest_options *options, const struct cells *header,
                              const struct cells *first_row, struct layout *layout,
                              struct error *error)
{
    layout->label = header_find_label(header, layout->path, options);
    if (options->label_column && layout->label == NO_COLUMN)
        return refuse_name("label_column", options->label_column, header, error);
    if (layout->label == layout->path)
        return fail(error, EINVAL, "label_column is '%.200s', which holds the paths",
                    options->label_column);
    if (layout->label == NO_COLUMN)
        return 0;
    layout->numbered = layout->label;
    const char *cell = cells_at(first_row, layout->label);
    if (options->exact_names || !has_some_extension(cell))
        return 0;
    int is_file = has_media_extension(cell) ? 1 : manifest_file_exists(folder, cell, "", error);
    if (is_file > 0) {
        layout->label = NO_COLUMN;
        layout->label_doubt = "the column that is named as the label holds paths: choose fields=, "
                              "such as feedd.Mask(key=...) for that column";
    }
    return is_file < 0 ? is_file : 0;
}

/*
 * `header` is empty if there is none. `likely_path` is the column in which a file was seen, or
 * NO_COLUMN. `folder` has the directory that paths are relative to.
 */
static int layout_choose(const struct source_file *folder, const struct manifest_options *options,
                         const struct cells *header, const struct cells *first_row,
                         size_t likely_path, struct layout *layout, struct error *error)
{
    if (header->count > MAX_MANIFEST_COLUMNS)
        return fail(error, EINVAL, "it has %zu columns, and the limit is %d", header->count,
                    MAX_MANIFEST_COLUMNS);
    *layout = (struct layout){likely_path, NO_COLUMN, .numbered = NO_COLUMN};
    if (choose_path(folder, options, header, first_row, layout, error) < 0)
        return error->code;
    size_t other = NO_COLUMN;
    size_t others = count_others(header->count ? header : first_row, layout->path, &other);
    layout->numbered = others == 1 ? other : NO_COLUMN;
    if (header->count || options->label_column)
        return choose_named_label(folder, options, header, first_row, layout, error);
    layout->label = layout->numbered;
    if (others > 1)
        layout->label_doubt = "several columns could be the label: name them in a header, or as in "
                              "feedd.Manifest(path, columns=[\"id\", \"label\", \"path\"])";
    return 0;
}

/* One manifest, while it is read. */
struct reading {
    struct manifest_table *table;
    size_t number;
    struct cells header, row;
    struct layout layout;
    size_t
        *places; /* in the schema, of each of the header's columns; NO_COLUMN if it has no name */
};

static void reading_cleanup(struct reading *reading)
{
    cells_cleanup(&reading->header);
    cells_cleanup(&reading->row);
    free(reading->places);
}

int manifest_table_blame(const struct manifest_table *table, const struct table_row *row,
                         struct error *error)
{
    return error_prefix(error, "%s: line %zu", table->set->request.files[row->manifest].name,
                        row->line);
}

int manifest_table_refuse(struct manifest_table *table, size_t column, struct error *error)
{
    const char **refusal = &table->schema.columns[column].refusal;
    if (error->code == -ENOMEM || strings_add(&table->texts, text_escaped(error->text)) < 0)
        return fail_no_memory(error);
    *refusal = *refusal ?: table->texts.items[table->texts.count - 1];
    return 0;
}

static int add_column(struct manifest_table *table, const char *name, enum column_role role,
                      struct error *error)
{
    struct manifest_schema *schema = &table->schema;
    if (strings_add(&table->texts, text_escaped_name(name)) < 0 ||
        array_reserve(&schema->columns, &table->columns_capacity, schema->column_count + 1,
                      sizeof(*schema->columns)) < 0)
        return fail_no_memory(error);
    schema->columns[schema->column_count++] =
        (struct manifest_column){table->texts.items[table->texts.count - 1], .role = role};
    return 0;
}

/* Columns of one name in several manifests are one column. */
static int place_column(struct reading *reading, size_t position, json_t *seen, struct error *error)
{
    struct manifest_table *table = reading->table;
    const char *name = reading->header.items[position];
    enum column_role role = position == reading->layout.path    ? ROLE_PATH
                            : position == reading->layout.label ? ROLE_LABEL
                                                                : ROLE_VALUE;
    const json_t *known = json_object_get(table->places, name);
    size_t place = reading->places[position] =
        known ? (size_t)json_integer_value(known) : table->schema.column_count;
    if (known) {
        struct manifest_column *column = &table->schema.columns[place];
        column->is_ambiguous |= column->role != role || json_object_get(seen, name);
    } else if (add_column(table, name, role, error) < 0 ||
               json_object_set_new_nocheck(table->places, name, json_integer((json_int_t)place))) {
        return fail_no_memory(error);
    }
    return json_object_set_nocheck(seen, name, json_true()) < 0 ? fail_no_memory(error) : 0;
}

static int place_columns(struct reading *reading, struct error *error)
{
    json_auto_t *seen = json_object();
    if (!(reading->places = calloc(reading->header.count + 1, sizeof(*reading->places))))
        return fail_no_memory(error);
    for (size_t i = 0; i < reading->header.count; i++) {
        reading->places[i] = NO_COLUMN;
        if (*reading->header.items[i] && place_column(reading, i, seen, error) < 0)
            return error->code;
    }
    return 0;
}

/* If not even the first file exists, an option is more likely missing than the file is. */
static int check_first_file(const struct reading *reading, size_t line, struct error *error)
{
    const struct manifest_set *set = reading->table->set;
    const char *cell = cells_at(&reading->row, reading->layout.path);
    if (!*cell)
        return 0;
    AUTO_FREE char *path = text_format("%s%s", cell, set->options.suffix);
    if (!path)
        return fail_no_memory(error);
    struct error problem;
    if (manifest_find_file(&set->folders[reading->number], path, &(struct listed_file){0},
                           &problem) != -EINVAL)
        return 0;
    return fail(error, EINVAL,
                "line %zu: %.800s. If the files are in another folder, pass feedd.Manifest(path, "
                "root=...)%s",
                line, problem.text,
                reading->header.count ? "" : "; if this is a header, pass path_column=");
}

/* Chooses the layout from the header and the first row. */
static int start_manifest(struct reading *reading, size_t line, size_t likely_path,
                          struct error *error)
{
    struct manifest_table *table = reading->table;
    const struct layout *layout = &reading->layout;
    if (layout_choose(&table->set->folders[reading->number], &table->set->options, &reading->header,
                      &reading->row, likely_path, &reading->layout, error) < 0 ||
        check_first_file(reading, line, error) < 0)
        return error->code;
    bool has_labels = layout->label != NO_COLUMN;
    if (reading->number > 0 && has_labels != table->schema.has_labels)
        return fail(error, EINVAL, "of these manifests, some have labels and some have none");
    table->schema.has_labels = has_labels;
    table->label_is_unnamed |= has_labels && !reading->header.count;
    table->label_is_plural |= is_plural_label_name(cells_at(&reading->header, layout->label));
    table->label_comes_first |= layout->label < layout->path;
    table->schema.path_is_unnamed |= !layout->path_is_named;
    if (place_columns(reading, error) < 0)
        return error->code;
    if (!layout->label_doubt)
        return 0;
    error_format(error, -EINVAL, "%s: line %zu: %s",
                 table->set->request.files[reading->number].name, line, layout->label_doubt);
    return manifest_table_refuse(table, LABEL_COLUMN, error);
}

static int add_cells(struct reading *reading, struct error *error)
{
    struct manifest_table *table = reading->table;
    for (size_t i = 0; i < reading->header.count && i < reading->row.count; i++) {
        struct table_cell cell = {reading->places[i], reading->row.items[i]};
        if (i == reading->layout.path || i == reading->layout.label || cell.column == NO_COLUMN ||
            !*cell.text)
            continue;
        table->schema.columns[cell.column].has_decimal_comma |= cell_has_decimal_comma(cell.text);
        if (array_reserve(&table->cells, &table->cells_capacity, table->cell_count + 1,
                          sizeof(cell)) < 0)
            return fail_no_memory(error);
        table->cells[table->cell_count++] = cell;
    }
    return 0;
}

static int check_path(struct manifest_table *table, const char *path, struct error *error)
{
    if (!*path)
        return fail(error, EBADMSG, "it has no path");
    const char *suffix = table->set->options.suffix, *ending = strchr(suffix, '.') ? suffix : path;
    enum column_kind *kind = &table->schema.columns[PATH_COLUMN].file_kind;
    bool is_image = has_extension(ending, PICTURE_EXTENSIONS);
    bool is_audio = !is_image && has_extension(ending, AUDIO_EXTENSIONS);
    if (table->schema.samples == 0) {
        *kind = is_audio ? COLUMN_AUDIO : COLUMN_IMAGE;
        table->schema.files_may_be_raw = !is_image && !is_audio;
    }
    if (*kind == COLUMN_AUDIO ? is_image : is_audio)
        return fail(error, EINVAL, "'%.500s' mixes images and audio in one column", path);
    return 0;
}

static int add_row(struct reading *reading, size_t line, struct error *error)
{
    struct manifest_table *table = reading->table;
    struct table_row row = {cells_at(&reading->row, reading->layout.path), .line = line,
                            .manifest = reading->number};
    if (reading->layout.numbered != NO_COLUMN)
        row.label_text = cells_at(&reading->row, reading->layout.numbered);
    if (check_path(table, row.path, error) < 0 || add_cells(reading, error) < 0)
        return error->code;
    row.cells_end = table->cell_count;
    if (array_reserve(&table->rows, &table->rows_capacity, table->schema.samples + 1, sizeof(row)) <
        0)
        return fail_no_memory(error);
    table->rows[table->schema.samples++] = row;
    return 0;
}

/* Moves the dialect's first sample on if a quoted name spans lines. */
static int read_header(struct reading *reading, struct dialect *dialect, char *text,
                       struct error *error)
{
    struct manifest_table *table = reading->table;
    const json_t *names = table->set->options.columns;
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (cells_add(&reading->header, (char *)json_string_value(json_array_get(names, i)),
                      error) < 0)
            return error->code;
    }
    if (dialect->header_is_unknown &&
        strings_add(&table->warnings,
                    text_format("%s: took line %zu for a header, since it names no file",
                                table->set->request.files[reading->number].name,
                                dialect->header.line)) < 0)
        return fail_no_memory(error);
    if (names || !dialect->header.line)
        return 0;
    char *cursor = text + dialect->header.offset;
    size_t next_line = dialect->header.line;
    if (cells_take_row(&reading->header, dialect->separator, &cursor, &next_line, error) < 0)
        return error_prefix(error, "line %zu", dialect->header.line);
    dialect->first = (struct text_place){MAX((size_t)(cursor - text), dialect->first.offset),
                                         MAX(next_line, dialect->first.line)};
    return 0;
}

static int add_delimited_row(struct reading *reading, const struct dialect *dialect, size_t line,
                             struct error *error)
{
    size_t columns = reading->header.count ?: dialect->columns;
    if (reading->row.count > columns)
        return fail(error, EBADMSG,
                    "it has %zu cells, and the %s has %zu: quote a cell that holds the separator",
                    reading->row.count, reading->header.count ? "header" : "first row", columns);
    return add_row(reading, line, error);
}

static int read_delimited(struct reading *reading, char *text, struct error *error)
{
    const struct manifest_set *set = reading->table->set;
    struct dialect dialect;
    if (dialect_detect(&set->folders[reading->number], &set->options, text, &dialect, error) < 0 ||
        read_header(reading, &dialect, text, error) < 0)
        return error->code;
    /*
     * Only without labels: with labels, a stray quote is more likely a typo that would add a class.
     */
    if (dialect.separator == '\t' &&
        header_find_label(&reading->header, dialect.path_column, &set->options) == NO_COLUMN &&
        reading->header.count > 1 &&
        is_unquoted_tsv(text + dialect.first.offset, reading->header.count))
        dialect.separator = SEPARATOR_UNQUOTED_TAB;
    size_t next_line = dialect.first.line;
    for (char *cursor = text + dialect.first.offset; *cursor;) {
        size_t line = next_line;
        if (cells_take_row(&reading->row, dialect.separator, &cursor, &next_line, error) < 0)
            return error_prefix(error, "line %zu", line);
        if (reading->row.count == 0)
            continue;
        if (!reading->places && start_manifest(reading, line, dialect.path_column, error) < 0)
            return error->code;
        if (add_delimited_row(reading, &dialect, line, error) < 0)
            return error_prefix(error, "line %zu", line);
    }
    return reading->places ? 0 : fail(error, EBADMSG, "a quote in its header takes in every row");
}

static int start_json_lines(struct reading *reading, size_t line, struct error *error)
{
    const struct manifest_set *set = reading->table->set;
    if (set->options.columns)
        return fail(error, EINVAL, "JSON Lines names its own columns: leave columns= out");
    size_t likely_path = NO_COLUMN;
    if (dialect_find_path(&set->folders[reading->number], set->options.suffix, &reading->row,
                          &likely_path, error) < 0)
        return error->code;
    return start_manifest(reading, line, likely_path, error);
}

static int read_json_lines(struct reading *reading, char *text, struct error *error)
{
    AUTO(json_lines) struct json_lines lines = {0};
    if (json_lines_parse(&lines, text, error) < 0)
        return error->code;
    for (size_t i = 0; i < lines.keys.count; i++) {
        if (cells_add(&reading->header, lines.keys.items[i], error) < 0)
            return error->code;
    }
    for (size_t next = 0; next < lines.count;) {
        size_t line = lines.members[next].line;
        if (json_lines_take_row(&lines, &next, &reading->row, error) < 0)
            return error_prefix(error, "line %zu", line);
        if (!reading->places && start_json_lines(reading, line, error) < 0)
            return error->code;
        char *label = cells_at(&reading->row, reading->layout.label);
        if (*label)
            reading->row.items[reading->layout.label] = manifest_trim(label, label + strlen(label));
        if (add_row(reading, line, error) < 0)
            return error_prefix(error, "line %zu", line);
    }
    return 0;
}

static int read_manifest(struct manifest_table *table, size_t number, struct error *error)
{
    const struct source_file *file = &table->set->request.files[number];
    char *text = NULL;
    if (manifest_read_text(file, &text, error) < 0)
        return error->code;
    if (strings_add(&table->texts, text) < 0)
        return fail_no_memory(error);
    AUTO(reading) struct reading reading = {table, .number = number};
    return has_extension(file->name, JSON_LINES_EXTENSIONS " .json")
               ? read_json_lines(&reading, text, error)
               : read_delimited(&reading, text, error);
}

static void judge_column(struct manifest_column *column, const char *cell)
{
    if (has_extension(cell, AUDIO_EXTENSIONS))
        column->file_kind = COLUMN_AUDIO;
    else if (has_media_extension(cell))
        column->file_kind = COLUMN_IMAGE;
    else if (has_extension(cell, ".npy"))
        column->file_kind = COLUMN_ARRAY;
    else
        return;
    column->role = ROLE_FILE;
}

static void find_file_columns(struct manifest_table *table)
{
    for (size_t i = 0; i < table->cell_count && i < CELLS_TO_JUDGE_BY; i++) {
        struct manifest_column *column = &table->schema.columns[table->cells[i].column];
        if (column->role == ROLE_VALUE && has_some_extension(table->cells[i].text))
            judge_column(column, table->cells[i].text);
    }
    for (size_t i = FIRST_NAMED_COLUMN; i < table->schema.column_count; i++) {
        struct manifest_column *column = &table->schema.columns[i];
        if (column->role == ROLE_VALUE && is_path_name(column->name)) {
            column->role = ROLE_FILE;
            column->file_kind = COLUMN_BYTES;
        }
    }
}

int manifest_table_load(struct manifest_table *table, struct error *error)
{
    if (!(table->places = json_object()) || add_column(table, "path", ROLE_PATH, error) < 0 ||
        add_column(table, "label", ROLE_LABEL, error) < 0)
        return fail_no_memory(error);
    for (size_t i = 0; i < table->set->request.file_count; i++) {
        if (read_manifest(table, i, error) < 0)
            return error_prefix(error, "%s", table->set->request.files[i].name);
    }
    find_file_columns(table);
    return 0;
}

void manifest_table_cleanup(struct manifest_table *table)
{
    free(table->schema.columns);
    json_decref(table->places);
    strings_cleanup(&table->texts);
    free(table->rows);
    free(table->cells);
    free(table->listed_labels);
    cells_cleanup(&table->classes);
    strings_cleanup(&table->warnings);
}

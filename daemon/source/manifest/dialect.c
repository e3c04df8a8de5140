#include "source/manifest/dialect.h"

#include "common/util.h"
#include "source/manifest/cell.h"
#include "source/manifest/paths.h"

#define MAX_LEADING_ROWS 20
#define MAX_TRIAL_SIZE (64 * KIB) /* more than a line, since a quoted cell may span several */

/* A copy of one row, split into cells. */
struct trial {
    char *copy;
    struct cells cells;
};

struct detection {
    const struct source_file *folder;
    const struct manifest_options *options;
    const char *text;
    struct dialect dialect;
    /* The rows that are not blank, up to the first that names a file. */
    struct text_place rows[MAX_LEADING_ROWS];
    size_t leading; /* how many of them name none */
    struct trial sample, other;
};

static void detection_cleanup(struct detection *detection)
{
    free(detection->sample.copy);
    free(detection->other.copy);
    cells_cleanup(&detection->sample.cells);
    cells_cleanup(&detection->other.cells);
}

/* Bad quotes are reported later, with their line. */
static int trial_split(struct trial *trial, const char *line, char separator, struct error *error)
{
    free(trial->copy);
    char *cursor = trial->copy = strndup(line, MAX_TRIAL_SIZE);
    if (!cursor)
        return fail_no_memory(error);
    int result = cells_take_row(&trial->cells, separator, &cursor, &(size_t){0}, error);
    return result == -EBADMSG ? 0 : result;
}

static int find_file_cell(const struct source_file *folder, const char *suffix,
                          const struct cells *row, bool must_exist, size_t *column,
                          struct error *error)
{
    for (size_t i = 0; i < row->count; i++) {
        int found = must_exist ? manifest_file_exists(folder, row->items[i], suffix, error)
                               : !*suffix && has_media_extension(row->items[i]);
        if (found) {
            *column = i;
            return found;
        }
    }
    return 0;
}

int dialect_find_path(const struct source_file *folder, const char *suffix, const struct cells *row,
                      size_t *column, struct error *error)
{
    return find_file_cell(folder, suffix, row, true, column, error)
               ?: find_file_cell(folder, suffix, row, false, column, error);
}

static int try_separator(struct detection *detection, const char *line, char separator,
                         bool must_exist, struct error *error)
{
    if (trial_split(&detection->sample, line, separator, error) < 0)
        return error->code;
    struct cells candidates = detection->sample.cells;
    if (separator == SEPARATOR_LAST_SPACE)
        candidates.count = candidates.count == 2; /* the path comes first, and then a label */
    detection->dialect.separator = separator;
    detection->dialect.columns = detection->sample.cells.count;
    return find_file_cell(detection->folder, detection->options->suffix, &candidates, must_exist,
                          &detection->dialect.path_column, error);
}

/* 1 if one of `separators` makes a cell name a file. */
static int try_as_sample(struct detection *detection, const char *line, const char *separators,
                         struct error *error)
{
    for (int must_exist = 1; must_exist >= 0; must_exist--) {
        for (const char *separator = separators; *separator; separator++) {
            bool is_worth_trying = *separator == SEPARATOR_EVERY_SPACE
                                       ? must_exist
                                       : !separators[1] ||
                                             memchr(line, *separator, strcspn(line, "\n")) ||
                                             *separator == SEPARATOR_NONE;
            int found =
                is_worth_trying ? try_separator(detection, line, *separator, must_exist, error) : 0;
            if (found)
                return found;
        }
    }
    return 0;
}

/* Parses Excel's "sep=" line, which may be quoted. */
static bool read_hint(const char *line, char *separators)
{
    line += *line == '"';
    if (strncasecmp(line, "sep=", 4) != 0 || !line[4] || line[4] == '\n')
        return false;
    separators[0] = line[4];
    separators[1] = '\0';
    return true;
}

/* 1 if one of the first rows names a file. */
static int find_sample(struct detection *detection, struct error *error)
{
    char separators[] = {
        '\t', ';', ',', '|', SEPARATOR_LAST_SPACE, SEPARATOR_NONE, SEPARATOR_EVERY_SPACE, '\0'};
    const char *line = detection->text;
    for (size_t number = 1, length; *line && detection->leading < MAX_LEADING_ROWS;
         line += length + (line[length] != '\0'), number++) {
        length = strcspn(line, "\n");
        if (strspn(line, " \t,;|\"") == length ||
            (detection->leading == 0 && read_hint(line, separators)))
            continue;
        detection->rows[detection->leading] =
            (struct text_place){(size_t)(line - detection->text), number};
        int found = try_as_sample(detection, line, separators, error);
        if (found)
            return found;
        detection->leading++;
    }
    return 0;
}

static int refuse_text(const struct detection *detection, struct error *error)
{
    char example[600] = "";
    if (detection->leading > 0) {
        struct text_place row = detection->rows[detection->leading > 1]; /* below any header */
        const char *line = detection->text + row.offset, *suffix = detection->options->suffix;
        snprintf(example, sizeof(example), " (line %zu, '%.*s', names none in %.300s%s%.40s)",
                 row.line, (int)MIN(strcspn(line, "\n"), 150), line, detection->folder->directory,
                 *suffix ? " with the suffix " : "", suffix);
    }
    return fail(error, EINVAL,
                "no image or audio file is named at its start%s: a manifest has a path on each "
                "row. For bare ids, pass feedd.Manifest(path, root=..., suffix=...)",
                example);
}

/* Returns 1 if a cell that names no file looks like a mistyped path. */
static int is_mistyped_path(const struct detection *detection, const char *cell,
                            struct error *error)
{
    if (has_some_extension(cell) || (!strchr(cell, ' ') && strpbrk(cell, DIGITS "/\\")))
        return 1;
    const char *path = cells_at(&detection->sample.cells, detection->dialect.path_column);
    const char *extension = strrchr(path, '.');
    if (*detection->options->suffix || !has_some_extension(path))
        return *cell != '#'; /* any word may be an id */
    return strcasestr(cell, extension + 1) && !strchr(cell, ' ')
               ? 1
               : manifest_file_exists(detection->folder, cell, extension, error);
}

/* Returns 1 if the row in `other` is a mistyped sample rather than a title or a header. */
static int is_mistyped_sample(const struct detection *detection, struct error *error)
{
    const struct cells *row = &detection->other.cells, *sample = &detection->sample.cells;
    size_t path_column = detection->dialect.path_column;
    bool names_a_number = false; /* as in "id_code,diagnosis" above "000c14,2" */
    for (size_t i = 0; row->count == sample->count && i < row->count; i++) {
        const char *cell = row->items[i];
        if (*cell && (cell_number_kind(cell, &(int64_t){0}) != NOT_A_NUMBER ||
                      strcmp(cell, sample->items[i]) == 0 || has_media_extension(cell)))
            return 1;
        names_a_number |= i != path_column && *cell &&
                          cell_number_kind(sample->items[i], &(int64_t){0}) != NOT_A_NUMBER;
    }
    return names_a_number && *detection->options->suffix
               ? 0
               : is_mistyped_path(detection, cells_at(row, path_column), error);
}

static int split_leading_row(struct detection *detection, size_t number, struct error *error)
{
    return trial_split(&detection->other, detection->text + detection->rows[number].offset,
                       detection->dialect.separator, error);
}

/* 1 if the row in `other` becomes the header. Whatever follows a header is a sample. */
static int take_as_header(struct detection *detection, size_t number)
{
    const struct cells *row = &detection->other.cells;
    struct dialect *dialect = &detection->dialect;
    if (row->count < dialect->columns &&
        header_find_label(row, dialect->path_column, detection->options) == NO_COLUMN)
        return 0; /* a title such as "Images" */
    dialect->header = detection->rows[number];
    dialect->first = detection->rows[number + 1];
    return 1;
}

static int find_known_header(struct detection *detection, struct error *error)
{
    for (size_t number = detection->leading; number-- > 0;) {
        if (split_leading_row(detection, number, error) < 0)
            return error->code;
        if (is_known_header(&detection->other.cells, detection->dialect.path_column,
                            detection->options) &&
            take_as_header(detection, number))
            return 1;
    }
    return 0;
}

/* With no known header, skips only rows that cannot be samples. The last may be a header. */
static int skip_titles(struct detection *detection, struct error *error)
{
    size_t titles = 0;
    for (; titles < detection->leading; titles++) {
        int is_sample =
            split_leading_row(detection, titles, error) ?: is_mistyped_sample(detection, error);
        if (is_sample < 0)
            return is_sample;
        if (is_sample)
            break;
    }
    struct dialect *dialect = &detection->dialect;
    dialect->first = detection->rows[titles];
    if (titles == 0)
        return 0;
    if (split_leading_row(detection, titles - 1, error) < 0)
        return error->code;
    /* Any title splits at its spaces, but a header has just one word for each column. */
    const struct cells *row = &detection->other.cells;
    if (dialect->separator == SEPARATOR_LAST_SPACE && strpbrk(cells_at(row, 0), BLANKS))
        return 0;
    dialect->header_is_unknown = take_as_header(detection, titles - 1);
    return 0;
}

int dialect_detect(const struct source_file *folder, const struct manifest_options *options,
                   const char *text, struct dialect *dialect, struct error *error)
{
    AUTO(detection) struct detection detection = {folder, options, .text = text};
    int found = find_sample(&detection, error);
    if (found <= 0)
        return found ?: refuse_text(&detection, error);
    found = find_known_header(&detection, error);
    if (found < 0 || (!found && skip_titles(&detection, error) < 0))
        return error->code;
    *dialect = detection.dialect;
    /* With no header the first path is the sample's, even if it is mistyped and a mask's is not. */
    for (size_t i = dialect->path_column; !dialect->header.line && i-- > 0;) {
        if (*options->suffix ? *detection.sample.cells.items[i]
                             : has_some_extension(detection.sample.cells.items[i]))
            dialect->path_column = i;
    }
    return 0;
}

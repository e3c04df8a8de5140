/*
 * A sample's record has its file, line, manifest, label and path, and then its other cells. Each
 * cell is its column, its text, a count and that many numbers.
 */
#include "source/manifest/index.h"

#include <pthread.h>

#include "base/parallel.h"
#include "common/text.h"
#include "source/manifest/labels.h"
#include "source/manifest/paths.h"

/* Checking files waits on storage, so the rows are divided among this many threads. */
#define SHARES 16
#define SUMMARY_PART SHARES

#define COLUMN_FORMAT "[s, i, i, s, b, b]"

struct indexing {
    const struct manifest_set *set;
    pthread_mutex_t lock;
    bool loaded; /* by the first part that is built; never if the index is cached */
    struct manifest_table table;
    struct error load_error;
};

/* One part's rows, while they are written. */
struct share {
    const struct manifest_table *table;
    struct index_part *part;
    bool *lacks_file; /* for each column */
};

static int load_once(struct indexing *indexing, struct error *error)
{
    pthread_mutex_lock(&indexing->lock);
    if (!indexing->loaded && (manifest_table_load(&indexing->table, error) < 0 ||
                              labels_settle(&indexing->table, error) < 0))
        indexing->load_error = *error;
    indexing->loaded = true;
    pthread_mutex_unlock(&indexing->lock);
    *error = indexing->load_error;
    return error->code;
}

static int put_text(struct index_part *part, const char *text, struct error *error)
{
    return index_put(part, text, strlen(text) + 1, error);
}

static int put_cell_head(struct index_part *part, size_t column, const char *text, size_t numbers,
                         struct error *error)
{
    return index_put_number(part, column, error)
               ?: put_text(part, text, error) ?: index_put_number(part, numbers, error);
}

static bool is_spelled_by_number(const struct manifest_table *table, const char *label)
{
    if (table->schema.has_label_lists || table->schema.columns[LABEL_COLUMN].refusal)
        return false;
    return table->classes.count || (!label[strspn(label, DIGITS)] && (*label != '0' || !label[1]));
}

static int put_label(const struct share *share, const struct table_row *row, struct error *error)
{
    const struct manifest_table *table = share->table;
    if (!table->schema.has_labels || is_spelled_by_number(table, row->label_text))
        return 0;
    size_t first = row > table->rows ? row[-1].list_end : 0;
    size_t count = table->listed_labels ? row->list_end - first : 0;
    int result = put_cell_head(share->part, LABEL_COLUMN, row->label_text, count, error);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = index_put_number(share->part, (uint64_t)table->listed_labels[first + i], error);
    return result;
}

/* A missing file fails only fields that read the column's files: it may hold old names or URLs. */
static int note_missing_file(const struct share *share, const struct table_row *row, size_t column,
                             struct error *error)
{
    share->lacks_file[column] = true;
    manifest_table_blame(share->table, row, error);
    AUTO_FREE char *text = text_escaped(error->text);
    json_t *note =
        json_pack("[I, I, s]", (json_int_t)column, (json_int_t)(row - share->table->rows), text);
    return json_array_append_new(json_object_get(share->part->meta, "missing"), note) < 0
               ? fail_no_memory(error)
               : 0;
}

static int put_cell(const struct share *share, const struct table_row *row, struct table_cell cell,
                    struct error *error)
{
    const struct manifest_table *table = share->table;
    if (table->schema.columns[cell.column].role != ROLE_FILE || share->lacks_file[cell.column])
        return put_cell_head(share->part, cell.column, cell.text, 0, error);
    struct listed_file listed = {0};
    const struct source_file *folder = &table->set->folders[row->manifest];
    int result =
        manifest_is_foreign_url(folder, row->path, cell.text)
            ? fail(error, EINVAL, "its URL is not in the bucket or host of the sample's own file")
            : manifest_find_file(folder, cell.text, &listed, error);
    if (result == -EINVAL)
        return note_missing_file(share, row, cell.column, error)
                   ?: put_cell_head(share->part, cell.column, cell.text, 0, error);
    if (result < 0)
        return manifest_table_blame(table, row, error);
    return put_cell_head(share->part, cell.column, cell.text, 2, error)
               ?: index_put_file(share->part, listed, error);
}

static int put_sample(const struct share *share, const struct table_row *row, struct error *error)
{
    const struct manifest_set *set = share->table->set;
    struct index_part *part = share->part;
    AUTO_FREE char *with_suffix = NULL;
    if (*set->options.suffix &&
        !(with_suffix = text_format("%s%s", row->path, set->options.suffix)))
        return fail_no_memory(error);
    char *path = with_suffix ?: row->path;
    struct listed_file listed = {0};
    if (manifest_find_file(&set->folders[row->manifest], path, &listed, error) < 0)
        return manifest_table_blame(share->table, row, error);
    if (index_put_file(part, listed, error) < 0 || index_put_number(part, row->line, error) < 0 ||
        index_put_number(part, row->manifest, error) < 0 ||
        index_put_number(part, (uint64_t)row->label, error) < 0)
        return error->code;
    return put_text(part, path, error);
}

static int put_row(const struct share *share, const struct table_row *row, struct error *error)
{
    const struct manifest_table *table = share->table;
    if (put_sample(share, row, error) < 0 || put_label(share, row, error) < 0)
        return error->code;
    for (size_t i = row > table->rows ? row[-1].cells_end : 0; i < row->cells_end; i++) {
        if (put_cell(share, row, table->cells[i], error) < 0)
            return error->code;
    }
    return index_end_record(share->part, error);
}

static int put_share(const struct manifest_table *table, size_t number, struct index_part *part,
                     struct error *error)
{
    AUTO_FREE bool *lacks_file = calloc(table->schema.column_count, sizeof(*lacks_file));
    if (!lacks_file || json_object_set_new(part->meta, "missing", json_array()) < 0)
        return fail_no_memory(error);
    struct share share = {table, part, lacks_file};
    size_t samples = table->schema.samples;
    for (size_t i = samples * number / SHARES; i < samples * (number + 1) / SHARES; i++) {
        if (source_advance(&table->set->request, 1, error) < 0 ||
            put_row(&share, &table->rows[i], error) < 0)
            return error->code;
    }
    return 0;
}

struct manifest_entry manifest_entry(const struct index *index, uint64_t id)
{
    struct index_record record = index_record(index, id);
    const uint8_t *cursor = record.bytes;
    struct manifest_entry entry;
    entry.listed = index_take_file(&cursor);
    entry.line = index_take_number(&cursor);
    entry.manifest = index_take_number(&cursor);
    entry.label = (int64_t)index_take_number(&cursor);
    entry.path = (const char *)cursor;
    entry.cells = cursor + strlen(entry.path) + 1;
    entry.end = record.bytes + record.size;
    return entry;
}

/* Gives the cell's column. */
static size_t take_cell(const uint8_t **cursor, struct manifest_cell *cell)
{
    size_t column = index_take_number(cursor);
    cell->text = (const char *)*cursor;
    *cursor += strlen(cell->text) + 1;
    cell->number_count = index_take_number(cursor);
    cell->numbers = *cursor;
    for (size_t i = 0; i < cell->number_count; i++)
        index_take_number(cursor);
    return column;
}

bool manifest_entry_cell(const struct manifest_entry *entry, size_t column,
                         struct manifest_cell *cell)
{
    for (const uint8_t *cursor = entry->cells; cursor < entry->end;) {
        if (take_cell(&cursor, cell) == column)
            return true;
    }
    return false;
}

static int put_summary(const struct manifest_table *table, struct index_part *part,
                       struct error *error)
{
    for (size_t i = 0; i < table->classes.count; i++) {
        if (put_text(part, table->classes.items[i], error) < 0 || index_end_record(part, error) < 0)
            return error->code;
    }
    const struct manifest_schema *schema = &table->schema;
    int failed = json_object_update_new(
        part->meta,
        json_pack("{s:I, s:b, s:b, s:b, s:b, s:[], s:[]}", "samples", (json_int_t)schema->samples,
                  "labels", schema->has_labels, "lists", schema->has_label_lists, "unnamed_path",
                  schema->path_is_unnamed, "raw", schema->files_may_be_raw, "columns", "warnings"));
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct manifest_column *column = &schema->columns[i];
        failed |= json_array_append_new(json_object_get(part->meta, "columns"),
                                        json_pack(COLUMN_FORMAT, column->name, column->role,
                                                  column->file_kind, column->refusal ?: "",
                                                  column->is_ambiguous, column->has_decimal_comma));
    }
    for (size_t i = 0; i < table->warnings.count; i++) {
        AUTO_FREE char *text = text_escaped(table->warnings.items[i]);
        failed |= json_array_append_new(json_object_get(part->meta, "warnings"), json_string(text));
    }
    return failed ? fail_no_memory(error) : 0;
}

static const json_t *summary_item(const struct index *index, const char *key)
{
    return json_object_get(index_part_meta(index, SUMMARY_PART), key);
}

static struct manifest_column unpack_column(json_t *packed)
{
    struct manifest_column column = {"", .refusal = ""};
    int role = 0, kind = 0, is_ambiguous = 0, has_decimal_comma = 0;
    json_unpack(packed, COLUMN_FORMAT, &column.name, &role, &kind, &column.refusal, &is_ambiguous,
                &has_decimal_comma);
    return (struct manifest_column){column.name,
                                    (enum column_role)role,
                                    (enum column_kind)kind,
                                    *column.refusal ? column.refusal : NULL,
                                    is_ambiguous,
                                    has_decimal_comma};
}

/* The first file that a column lacks in one share of the rows. */
struct missing_file {
    json_int_t column, id;
    const char *message;
};

static bool find_missing_file(const struct index *index, size_t share, size_t number,
                              struct missing_file *missing)
{
    json_t *note =
        json_array_get(json_object_get(index_part_meta(index, share), "missing"), number);
    return note &&
           json_unpack(note, "[I, I, s]", &missing->column, &missing->id, &missing->message) == 0;
}

int manifest_index_schema(const struct index *index, struct manifest_schema *schema,
                          struct error *error)
{
    const json_t *columns = summary_item(index, "columns");
    *schema = (struct manifest_schema){
        .samples = (uint64_t)json_integer_value(summary_item(index, "samples")),
        .has_labels = json_is_true(summary_item(index, "labels")),
        .has_label_lists = json_is_true(summary_item(index, "lists")),
        .files_may_be_raw = json_is_true(summary_item(index, "raw")),
        .path_is_unnamed = json_is_true(summary_item(index, "unnamed_path")),
        .columns = calloc(json_array_size(columns), sizeof(*schema->columns)),
        .column_count = json_array_size(columns),
    };
    if (!schema->columns)
        return fail_no_memory(error);
    for (size_t i = 0; i < schema->column_count; i++)
        schema->columns[i] = unpack_column(json_array_get(columns, i));
    struct missing_file missing;
    for (size_t share = SHARES; share-- > 0;) { /* so that the earliest line is named */
        for (size_t i = 0; find_missing_file(index, share, i, &missing); i++)
            schema->columns[missing.column].refusal = missing.message;
    }
    return 0;
}

static int build_part(void *context, size_t number, struct index_part *part, struct error *error)
{
    struct indexing *indexing = context;
    if (load_once(indexing, error) < 0)
        return error->code;
    return number == SUMMARY_PART ? put_summary(&indexing->table, part, error)
                                  : put_share(&indexing->table, number, part, error);
}

struct audit {
    const struct manifest_set *set;
    const struct index *index;
};

static bool is_unchanged(const struct source_file *folder, const char *path,
                         struct listed_file listed)
{
    struct listed_file now = {0};
    return manifest_measure(folder, path, &now) == 0 && now.size == listed.size &&
           now.traits == listed.traits;
}

static int audit_row(void *context, size_t id, struct error *error)
{
    const struct audit *audit = context;
    struct manifest_entry entry = manifest_entry(audit->index, id);
    if (source_advance(&audit->set->request, 1, error) < 0)
        return error->code;
    const struct source_file *folder = &audit->set->folders[entry.manifest];
    bool is_current = is_unchanged(folder, entry.path, entry.listed);
    for (const uint8_t *cursor = entry.cells; is_current && cursor < entry.end;) {
        struct manifest_cell cell;
        if (take_cell(&cursor, &cell) != LABEL_COLUMN && cell.number_count)
            is_current = is_unchanged(folder, cell.text, index_take_file(&cell.numbers));
    }
    return is_current ? 0 : fail(error, ESTALE, "a file of %s has changed", entry.path);
}

static bool has_missing_file_appeared(const struct manifest_set *set, const struct index *index)
{
    struct missing_file missing;
    for (size_t share = 0; share < SHARES; share++) {
        for (size_t i = 0; find_missing_file(index, share, i, &missing); i++) {
            struct manifest_entry entry = manifest_entry(index, (uint64_t)missing.id);
            struct manifest_cell cell;
            const struct source_file *folder = &set->folders[entry.manifest];
            if (manifest_entry_cell(&entry, (size_t)missing.column, &cell) &&
                !manifest_is_foreign_url(folder, entry.path, cell.text) &&
                manifest_measure(folder, cell.text, &(struct listed_file){0}) == 0)
                return true;
        }
    }
    return false;
}

/* Listed files may be anywhere, so no folder's version can vouch for them. */
static bool is_current(void *context, const struct index *index)
{
    const struct manifest_set *set = ((struct indexing *)context)->set;
    size_t samples = (size_t)json_integer_value(summary_item(index, "samples"));
    struct error stale;
    if (has_missing_file_appeared(set, index))
        return false;
    if (samples <= INDEX_AUDITED_FILES)
        return parallel_for(samples, audit_row, &(struct audit){set, index}, &stale) == 0;
    source_note_unchecked_listing(&set->request);
    return true;
}

/* The index's kind includes the options, so each way of reading a manifest has its own index. */
static char *name_kind(const struct manifest_set *set)
{
    const json_t *given = set->request.options;
    AUTO_FREE char *options = given ? json_dumps(given, JSON_SORT_KEYS) : strdup("");
    return options ? text_format("manifest-3 %d %s", set->options.is_metadata, options) : NULL;
}

int manifest_index_open(const struct manifest_set *set, struct strings *warnings,
                        struct index **opened, struct error *error)
{
    AUTO_FREE char *kind = name_kind(set);
    if (!kind)
        return fail_no_memory(error);
    struct indexing indexing = {set, .lock = PTHREAD_MUTEX_INITIALIZER, .table = {.set = set}};
    struct index_recipe recipe = {kind, .parts = SHARES + 1, .build = build_part,
                                  .is_current = is_current, .context = &indexing};
    int result = index_open(&set->request, &recipe, warnings, opened, error);
    manifest_table_cleanup(&indexing.table);
    if (result < 0)
        return result;
    const json_t *kept = summary_item(*opened, "warnings");
    for (size_t i = 0; i < json_array_size(kept); i++) {
        if (strings_add(warnings, strdup(json_string_value(json_array_get(kept, i)))) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

#include "source/manifest/columns.h"

#include "common/text.h"
#include "source/manifest/header.h"

/* Two of them for files, and four for a cell's text and numbers. */
#define MAX_FORMS_OF_NAME 6

#define NO_LABEL "no column is named as the label: pass feedd.Manifest(path, label_column=...)"

struct builder {
    struct manifest_columns *columns;
    const struct manifest_schema *schema;
    struct column_traits traits;
    struct column file, label; /* the sample's own */
    struct column *last;       /* the listed column or the form that was added last */
    bool has_sample_name;
    bool failed; /* for lack of memory */
};

static const char *keep(struct builder *builder, char *text)
{
    if (strings_add(&builder->columns->texts, text) == 0)
        return text;
    builder->failed = true;
    return "";
}

static bool is_taken(const struct builder *builder, const char *name)
{
    return json_object_get(builder->columns->requests, name) != NULL;
}

static void define(struct builder *builder, const char *name, size_t place, enum form form)
{
    builder->failed |= json_object_set_new_nocheck(builder->columns->requests, name,
                                                   json_integer((json_int_t)place * FORMS + form));
}

bool manifest_columns_find(const struct manifest_columns *columns, const char *name,
                           struct cell_request *request)
{
    const json_t *known = json_object_get(columns->requests, name);
    size_t number = (size_t)json_integer_value(known);
    *request = (struct cell_request){number / FORMS, (enum form)(number % FORMS)};
    return known != NULL;
}

static void list(struct builder *builder, struct column column, size_t place, enum form form)
{
    if (form == FORM_TEXT && place == PATH_COLUMN && !builder->has_sample_name)
        builder->has_sample_name = column.names_sample = true;
    builder->last = &builder->columns->listed[builder->columns->listed_count++];
    *builder->last = column;
    define(builder, column.name, place, form);
}

static void add_form(struct builder *builder, struct column form)
{
    struct column *added = &builder->columns->forms[builder->columns->form_count++];
    *added = form;
    builder->last->next_form = added;
    builder->last = added;
}

/*
 * A form's name has a tab, which no header's name has, and is the same in all manifests of a mix.
 */
static const char *define_form(struct builder *builder, const char *name, size_t place,
                               enum form form)
{
    const char *own = keep(builder, text_format("%s\t%d", name, form));
    define(builder, own, place, form);
    return own;
}

static void add_cell_form(struct builder *builder, const char *name, size_t place, enum form form)
{
    static const enum column_kind kinds[] = {[FORM_TEXT] = COLUMN_TEXT,
                                             [FORM_INTEGER] = COLUMN_INT,
                                             [FORM_FLOAT] = COLUMN_FLOAT,
                                             [FORM_ARRAY] = COLUMN_ARRAY};
    add_form(builder,
             (struct column){define_form(builder, name, place, form), kinds[form], .hidden = true});
}

/* Labels are parsed as other numbers only if they are no class numbers, as in a regression. */
static void add_cell_forms(struct builder *builder, const char *name, size_t place)
{
    add_cell_form(builder, name, place, FORM_TEXT);
    bool is_label = place == LABEL_COLUMN;
    if (is_label && !builder->label.refusal)
        return;
    add_cell_form(builder, name, place, FORM_FLOAT);
    if (!is_label)
        add_cell_form(builder, name, place, FORM_INTEGER);
    /* An Array of a column of paths is the file's contents, such as a depth image. */
    const struct manifest_column *column = &builder->schema->columns[place];
    bool is_file = place == PATH_COLUMN || (column->role == ROLE_FILE && !column->refusal);
    if (is_label ? builder->schema->has_label_lists : !is_file)
        add_cell_form(builder, name, place, FORM_ARRAY);
}

/* For a name that is listed as text, so that Bytes still gives the file. */
static void add_file_forms(struct builder *builder, struct column file)
{
    add_form(builder, file);
    file.kind = COLUMN_BYTES;
    add_form(builder, file);
}

static void list_text(struct builder *builder, const char *name, size_t place)
{
    list(builder, (struct column){name, COLUMN_TEXT, .hidden = true}, place, FORM_TEXT);
}

static size_t place_of(const struct manifest_schema *schema, size_t number)
{
    enum column_role role = schema->columns[number].role;
    return role == ROLE_PATH || role == ROLE_LABEL ? role : number;
}

static const struct manifest_column *find_named(const struct manifest_schema *schema,
                                                const char *name)
{
    for (size_t i = FIRST_NAMED_COLUMN; i < schema->column_count; i++) {
        if (strcmp(schema->columns[i].name, name) == 0)
            return &schema->columns[i];
    }
    return NULL;
}

static const char *refusal_of_name(struct builder *builder, const struct manifest_column *column)
{
    return column && column->is_ambiguous
               ? keep(builder, text_format("two columns are called '%s': rename one", column->name))
               : NULL;
}

/* Refuses the default file if several columns hold such paths and none is named as the sample's. */
static const char *refusal_of_own_file(const struct manifest_schema *schema)
{
    enum column_kind kind = schema->columns[PATH_COLUMN].file_kind;
    for (size_t i = FIRST_NAMED_COLUMN; schema->path_is_unnamed && i < schema->column_count; i++) {
        const struct manifest_column *column = &schema->columns[i];
        if (column->role == ROLE_FILE && column->file_kind == kind && !column->refusal)
            return "several columns hold paths: give each field the key= of its column, or pass "
                   "feedd.Manifest(path, path_column=...)";
    }
    return NULL;
}

static void list_own_file(struct builder *builder)
{
    const struct manifest_schema *schema = builder->schema;
    enum column_kind kind = schema->columns[PATH_COLUMN].file_kind;
    struct column file = {kind == COLUMN_AUDIO ? "audio" : "image", kind,
                          .exif_transpose = builder->traits.is_metadata,
                          .may_be_raw = schema->files_may_be_raw};
    builder->file = file;
    const struct manifest_column *namesake = find_named(schema, file.name);
    size_t place = namesake ? place_of(schema, (size_t)(namesake - schema->columns)) : PATH_COLUMN;
    file.refusal = refusal_of_own_file(schema);
    list(builder, file, PATH_COLUMN, FORM_FILE);
    add_cell_forms(builder, file.name, place);
}

static void list_label(struct builder *builder)
{
    const struct manifest_schema *schema = builder->schema;
    const struct manifest_column *namesake = find_named(schema, "label");
    struct column *label = &builder->label;
    *label = (struct column){"label", COLUMN_INT, .refusal = schema->columns[LABEL_COLUMN].refusal};
    if (!schema->has_labels && namesake)
        return;
    if (!schema->has_labels && !label->refusal) {
        if (schema->column_count <= FIRST_NAMED_COLUMN + 1)
            return;
        label->hidden = true;
        label->refusal = builder->traits.is_metadata ? NO_LABEL
                             ", or feedd.ImageFolder(path) if the folders are the classes"
                                                     : NO_LABEL;
    }
    label->refusal = refusal_of_name(builder, namesake) ?: label->refusal;
    label->has_classes = !label->refusal && builder->traits.has_classes;
    label->is_label_list = !label->refusal && schema->has_label_lists;
    label->kind = label->is_label_list ? COLUMN_ARRAY : COLUMN_INT;
    list(builder, *label, LABEL_COLUMN, FORM_LABEL);
    if (schema->has_labels)
        add_cell_forms(builder, "label", LABEL_COLUMN);
}

/* Hugging Face calls the files of "mask_file_name" "mask". NULL if there is no such name to give.
 */
static const char *short_name(struct builder *builder, const char *name)
{
    size_t length = file_name_stem_length(name);
    const char *stem = length ? keep(builder, strndup(name, length)) : NULL;
    return stem && !is_taken(builder, stem) && !find_named(builder->schema, stem) ? stem : NULL;
}

static void list_files(struct builder *builder, const char *name, size_t place)
{
    const struct manifest_column *column = &builder->schema->columns[place];
    const char *stem = short_name(builder, name);
    struct column file = {stem ?: name, column->file_kind, column->refusal,
                          /* Masks in a column called "label" are delivered by default. */
                          .hidden = strcmp(name, "label") != 0,
                          .exif_transpose = builder->traits.is_metadata,
                          .may_be_raw = place == PATH_COLUMN && builder->schema->files_may_be_raw};
    if (place == PATH_COLUMN && !stem && !refusal_of_own_file(builder->schema)) {
        file = builder->file; /* listing the file twice would have it checked twice */
    } else {
        list(builder, file, place, FORM_FILE);
        add_cell_forms(builder, file.name, place);
    }
    if (is_taken(builder, name))
        return;
    list_text(builder, name, place);
    add_file_forms(builder, file);
    add_cell_forms(builder, name, place);
}

static void list_named(struct builder *builder, size_t number)
{
    const struct manifest_column *column = &builder->schema->columns[number];
    const char *name = column->name, *refusal = refusal_of_name(builder, column);
    size_t place = place_of(builder->schema, number);
    if (refusal) {
        list(builder, (struct column){name, COLUMN_TEXT, refusal, .hidden = true}, place,
             FORM_ARRAY);
    } else if (column->role == ROLE_PATH || column->role == ROLE_FILE) {
        list_files(builder, name, place);
    } else {
        list_text(builder, name, place);
        if (column->role == ROLE_LABEL)
            add_form(builder, builder->label);
        add_cell_forms(builder, name, place);
    }
}

/* A column that is called "path" and holds something else keeps its name. */
static void list_own_path(struct builder *builder)
{
    const struct manifest_column *namesake = find_named(builder->schema, "path");
    if (namesake && namesake->role != ROLE_PATH)
        return;
    list_text(builder, "path", PATH_COLUMN);
    add_form(builder, builder->file);
    add_cell_forms(builder, "path", PATH_COLUMN);
}

int manifest_columns_build(struct manifest_columns *columns, const struct manifest_schema *schema,
                           struct column_traits traits, struct error *error)
{
    size_t names = 2 * schema->column_count; /* each may have a short name too */
    columns->listed = calloc(names, sizeof(*columns->listed));
    columns->forms = calloc(names * MAX_FORMS_OF_NAME, sizeof(*columns->forms));
    columns->requests = json_object();
    if (!columns->listed || !columns->forms || !columns->requests)
        return fail_no_memory(error);
    struct builder builder = {columns, schema, .traits = traits};
    list_own_file(&builder);
    list_label(&builder);
    list_own_path(&builder);
    for (size_t i = FIRST_NAMED_COLUMN; i < schema->column_count && !builder.failed; i++) {
        if (!is_taken(&builder, schema->columns[i].name))
            list_named(&builder, i);
    }
    return builder.failed ? fail_no_memory(error) : 0;
}

void manifest_columns_cleanup(struct manifest_columns *columns)
{
    free(columns->listed);
    free(columns->forms);
    json_decref(columns->requests);
    strings_cleanup(&columns->texts);
}

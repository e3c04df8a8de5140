/* A dataset whose labels are numbered by a list of names that the user gives. */
#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"
#include "common/util.h"
#include "source/formats.h"
#include "source/manifest/cell.h"
#include "source/manifest/header.h"
#include "source/parts.h"

#define MAX_DIGITS 24
#define SAMPLES_PER_STEP 65536
#define UNLABELLED (-1) /* as Hugging Face marks a test set's rows */

struct numbered {
    struct source source;
    struct source *whole;
    struct column *columns;
    struct column *label;
    const char *label_text; /* the column that gives a manifest's labels as text, or NULL */
    json_t *numbers;        /* maps each given name to its number */
    int64_t *renumbered;    /* the new number of each of `whole`'s classes; NULL if it has none */
    bool integers_are_names;
};

static const struct numbered *numbered_of(const struct source *source)
{
    return CONTAINER_OF(source, struct numbered, source);
}

static int look_up(const struct numbered *numbered, const char *name, size_t size, int64_t *number,
                   struct error *error)
{
    const json_t *found = json_object_getn(numbered->numbers, name, size);
    if (!found)
        return fail(error, EINVAL, "the class '%.*s' is not in classes=", (int)MIN(size, 200),
                    name);
    *number = json_integer_value(found);
    return 0;
}

/*
 * A stored integer is an index into the source's classes, a class name, or the final class number.
 */
static int renumber(const struct numbered *numbered, int64_t *number, struct error *error)
{
    const struct source *lister = numbered->renumbered ? numbered->whole : &numbered->source;
    if (!numbered->renumbered && numbered->integers_are_names) {
        char name[MAX_DIGITS];
        int size = snprintf(name, sizeof(name), "%" PRId64, *number);
        if (*number != UNLABELLED || json_object_get(numbered->numbers, name))
            return look_up(numbered, name, (size_t)size, number, error);
    }
    if (*number < UNLABELLED || *number >= (int64_t)lister->classes.count)
        return fail(error, EINVAL, "the label is %" PRId64 ", but there are %zu classes", *number,
                    lister->classes.count);
    if (numbered->renumbered && *number != UNLABELLED)
        *number = numbered->renumbered[*number];
    return 0;
}

/* Reads a label as an Int field would without classes=. A manifest's cells have their own rules. */
static bool read_integer(const struct numbered *numbered, const struct value *stored,
                         int64_t *number)
{
    if (numbered->label_text)
        return cell_number_kind((const char *)stored->bytes, number) == PLAIN_INTEGER;
    struct value parsed = {stored->bytes, .size = stored->size};
    if (stored->size == 0 || !numbers_parse(&parsed, false))
        return false;
    memcpy(number, parsed.bytes, sizeof(*number));
    return true;
}

static int number_text(const struct numbered *numbered, const struct value *stored,
                       struct value *value, struct error *error)
{
    const char *name = (const char *)stored->bytes;
    size_t size = stored->size;
    while (size > 0 && (name[size - 1] == '\n' || name[size - 1] == '\r'))
        size--;
    int64_t number = 0;
    name = size ? name : "";
    bool is_name =
        json_object_getn(numbered->numbers, name, size) || !read_integer(numbered, stored, &number);
    if ((is_name ? look_up(numbered, name, size, &number, error)
                 : renumber(numbered, &number, error)) < 0)
        return error->code;
    value_set_number(value, DTYPE_INT64, &number);
    return 0;
}

static int number_integers(const struct numbered *numbered, const struct value *stored,
                           struct value *value, struct error *error)
{
    if (dtype_is_float(stored->dtype) || stored->ndim > 1)
        return fail(error, EINVAL, "classes= numbers a name, an integer or a list of integers");
    size_t count = stored->size / dtype_size(stored->dtype);
    int64_t *numbers = value->owned = calloc(count + 1, sizeof(*numbers));
    if (!numbers)
        return fail_no_memory(error);
    if (numbers_convert(stored, count, DTYPE_INT64, ROUND_NOTHING, (uint8_t *)numbers, error) < 0)
        return error->code;
    for (size_t i = 0; i < count; i++) {
        if (renumber(numbered, &numbers[i], error) < 0)
            return error->code;
    }
    value->bytes = (const uint8_t *)numbers;
    value->size = count * sizeof(*numbers);
    value->dtype = DTYPE_INT64;
    value->ndim = stored->ndim;
    value->shape[0] = (int64_t)count;
    return 0;
}

static int get(const struct source *source, uint64_t id, const char *column, struct fetch *fetch,
               struct value *value, struct error *error)
{
    const struct numbered *numbered = numbered_of(source);
    const struct source *whole = numbered->whole;
    if (!column_is_called(numbered->label, column))
        return whole->format->get(whole, id, column, fetch, value, error);
    AUTO(value) struct value stored = {0};
    int result =
        whole->format->get(whole, id, numbered->label_text ?: column, fetch, &stored, error);
    if (result < 0)
        return result;
    return (stored.dtype ? number_integers : number_text)(numbered, &stored, value, error);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the table's signature */
static const struct source *locate(const struct source *source, uint64_t *id)
{
    return numbered_of(source)->whole;
}

static bool find_records(const struct source *source, uint64_t id, const char *column,
                         struct records *records)
{
    const struct numbered *numbered = numbered_of(source);
    uint64_t held_id = id;
    const struct source *holder = source_holder_of(numbered->whole, &held_id);
    if (column_is_called(numbered->label, column) ||
        !source_find_records(holder, held_id, column, records))
        return false;
    /* The holder's neighbouring samples need not be neighbours here. */
    if (holder != numbered->whole) {
        records->offset = records_offset_of(records, held_id);
        records->first_id = id;
        records->count = 1;
    }
    return true;
}

static void invalidate(const struct source *source)
{
    source_invalidate(numbered_of(source)->whole);
}

static void free_numbered(struct source *source)
{
    struct numbered *numbered = CONTAINER_OF(source, struct numbered, source);
    source_free(numbered->whole);
    json_decref(numbered->numbers);
    free(numbered->columns);
    free(numbered->renumbered);
    free(numbered);
}

static const struct source_format numbered_format = {
    .name = "dataset with given classes",
    .free = free_numbered,
    .get = get,
    .describe = forward_describe,
    .invalidate = invalidate,
    .find_records = find_records,
    .locate = locate,
};

static int take_names(struct numbered *numbered, const json_t *names, struct error *error)
{
    if (json_array_size(names) == 0)
        return fail(error, EINVAL, "classes must list at least one name");
    if (!(numbered->numbers = json_object()))
        return fail_no_memory(error);
    bool all_are_integers = true;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return fail(error, EINVAL, "each of classes must be a string");
        if (json_object_get(numbered->numbers, name))
            return fail(error, EINVAL, "classes lists '%s' twice", name);
        if (json_object_set_new(numbered->numbers, name, json_integer((json_int_t)i)) < 0 ||
            strings_add(&numbered->source.classes, strdup(name)) < 0)
            return fail_no_memory(error);
        int64_t integer = 0;
        bool is_integer = cell_number_kind(name, &integer) == PLAIN_INTEGER;
        all_are_integers &= is_integer;
        /* Treat integers alike: with ["+", "0", "1"], 1 cannot be a name and 2 an index. */
        numbered->integers_are_names |=
            is_integer && (uint64_t)integer < json_array_size(names) && (uint64_t)integer != i;
    }
    numbered->integers_are_names |= all_are_integers;
    return 0;
}

static bool is_read_as_int(const struct column *column, const json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const char *type = "", *name = "", *key = NULL;
        json_unpack(json_array_get(fields, i), "{s:s, s:s, s?s}", "type", &type, "name", &name,
                    "key", &key);
        if (strcmp(type, "Int") == 0 && column_is_called(column, key ?: name))
            return true;
    }
    return false;
}

/* How likely the column is to be the label: higher is likelier, and 0 means it is not. */
static unsigned rank_as_label(const struct column *column, const json_t *fields)
{
    if (column->has_classes)
        return 4;
    if (!column->hidden && is_label_name(column->name))
        return 3;
    if (is_read_as_int(column, fields))
        return column->kind == COLUMN_INT ? 1 : 2;
    return !fields && column->kind == COLUMN_INT && !column->hidden;
}

static int find_label(struct numbered *numbered, const json_t *fields, struct error *error)
{
    size_t count = numbered->whole->column_count, ties = 0;
    if (!(numbered->columns = calloc(count + 1, sizeof(struct column))))
        return fail_no_memory(error);
    memcpy(numbered->columns, numbered->whole->columns, count * sizeof(struct column));
    numbered->source.columns = numbered->columns;
    struct column *label = numbered->columns;
    for (size_t i = 1; i < count; i++) {
        unsigned rank = rank_as_label(&numbered->columns[i], fields),
                 best = rank_as_label(label, fields);
        ties = rank > best ? 0 : ties + (rank == best);
        label = rank > best ? &numbered->columns[i] : label;
    }
    if (count == 0 || !rank_as_label(label, fields) || ties)
        return fail(error, EINVAL,
                    "classes= needs one column that is the label, such as one called label or "
                    "cls, and the dataset has %s: read it with feedd.Int(key=...) in fields=",
                    count && rank_as_label(label, fields) ? "several" : "none");
    numbered->label = label;
    if (label->kind == COLUMN_TEXT || label->kind == COLUMN_BYTES)
        label->kind = COLUMN_INT;
    return 0;
}

static const char *find_form(const struct column *column, enum column_kind kind)
{
    while ((column = column->next_form)) {
        if (column->kind == kind)
            return column->name;
    }
    return NULL;
}

/*
 * Lifts a manifest's refusal of doubtful labels (lists, typos, ids) if classes= lists every label.
 */
static int accept_listed_labels(struct numbered *numbered, const struct source_request *request,
                                struct error *error)
{
    const struct source *whole = numbered->whole;
    for (uint64_t id = 0; id < whole->samples; id++) {
        AUTO(value) struct value text = {0};
        if (id % SAMPLES_PER_STEP == 0 && source_advance(request, 1, error) < 0)
            return error->code;
        int result = whole->format->get(whole, id, numbered->label_text, NULL, &text, error);
        if (result == -ENOMEM)
            return result;
        if (result < 0 || !json_object_getn(numbered->numbers, (const char *)text.bytes, text.size))
            return 0;
    }
    numbered->label->refusal = NULL;
    return 0;
}

/*
 * For a column that lists no classes. A manifest's labels are matched as written, so that 01 is the
 * class "01". Sets `is_same` if the labels are integers that keep their values.
 */
static int match_texts(struct numbered *numbered, const struct source_request *request,
                       bool *is_same, struct error *error)
{
    const struct column *stored = &numbered->whole->columns[numbered->label - numbered->columns];
    *is_same = stored->kind == COLUMN_INT && !stored->untyped && !stored->refusal &&
               !numbered->integers_are_names;
    /* A refused column holds lists if it has an array form. */
    if (stored->is_label_list || (stored->refusal && find_form(stored, COLUMN_ARRAY)))
        return 0;
    numbered->label_text = find_form(stored, COLUMN_TEXT);
    return numbered->label_text && numbered->label->refusal
               ? accept_listed_labels(numbered, request, error)
               : 0;
}

/* Sets `is_same` unless a label changes. */
static int match_classes(struct numbered *numbered, bool *is_same, struct error *error)
{
    const struct strings *own = &numbered->whole->classes;
    if (!(numbered->renumbered = calloc(own->count + 1, sizeof(int64_t))))
        return fail_no_memory(error);
    *is_same = true;
    for (size_t i = 0; i < own->count; i++) {
        int64_t *number = &numbered->renumbered[i];
        if (look_up(numbered, own->items[i], strlen(own->items[i]), number, error) < 0)
            return error->code;
        *is_same &= *number == (int64_t)i;
    }
    return 0;
}

int classes_open(struct source_request request, const struct strings *patterns,
                 struct source **opened, struct error *error)
{
    struct numbered *numbered = calloc(1, sizeof(*numbered));
    if (!numbered)
        return fail_no_memory(error);
    AUTO(source) struct source *source = &numbered->source;
    source->format = &numbered_format;
    if (take_names(numbered, json_object_get(request.options, "classes"), error) < 0)
        return error->code;

    json_object_del(request.options, "classes");
    if (request.open_inner(request, patterns, &numbered->whole, error) < 0 ||
        source_inherit(source, numbered->whole, error) < 0)
        return error->code;
    bool is_same = false;
    if (find_label(numbered, request.fields, error) < 0 ||
        (numbered->label->has_classes ? match_classes(numbered, &is_same, error)
                                      : match_texts(numbered, &request, &is_same, error)) < 0)
        return error_prefix(error, "%s", patterns->items[0]);

    /* A saved state holds as long as each label keeps its number. */
    const struct source *whole = numbered->whole;
    source->names_hash = whole->names_hash;
    source->sizes_hash = whole->sizes_hash;
    source->place_hash = whole->place_hash;
    memcpy(source->order_options, whole->order_options, sizeof(whole->order_options));
    for (size_t i = 0; !is_same && i < source->classes.count; i++)
        source->names_hash = hash_text(source->classes.items[i], source->names_hash);
    *opened = TAKE(source);
    return 0;
}

#include "engine/dataset.h"

#include "field/setup.h"

Wire__Column **dataset_describe_columns(const struct source *source, Wire__Dataset *dataset)
{
    size_t count = source->column_count;
    dataset->columns = calloc(count + 1, sizeof(Wire__Column *) + sizeof(Wire__Column));
    if (!dataset->columns)
        return NULL;
    dataset->n_columns = count;
    dataset->format = (char *)source->format->name;
    dataset->has_unlisted_columns = source->has_unlisted_columns;
    Wire__Column *wires = (Wire__Column *)(dataset->columns + count);
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &source->columns[i];
        Wire__Column *wire = dataset->columns[i] = &wires[i];
        wire__column__init(wire);
        wire->name = string_to_wire(column->name);
        wire->type = (char *)field_type_for(column)->name;
        wire->refusal = string_to_wire(column->refusal ?: "");
        wire->hidden = column->hidden;
        wire->untyped = column->untyped;
    }
    return dataset->columns;
}

/* Builds a feedd.Batch. Written in C, since Python code runs cache-cold between training steps. */
#include "client/python/native/native.h"

/* As feedd._stream.Recipe. */
struct recipe {
    PyObject *convert, *make_batch, *attributes, *report_skipped;
    int wants_capsules;
    void *stream; /* not in the tuple */
};

/*
 * DLPack cannot tell when GPU work on a tensor ends, so a slot is never lent to a framework. It is
 * copied into an ordinary tensor, on the stream that will use it.
 */
static PyObject *copy_to_framework(const struct recipe *recipe, const struct feedd_batch *batch,
                                   const struct feedd_tensor *tensor)
{
    AUTO(reference)
    PyObject *allocated =
        PyObject_CallFunction(recipe->convert, "NNs", tuple_of(tensor->shape, tensor->ndim, 1),
                              tuple_of(tensor->strides, tensor->ndim, 1),
                              dtype_name(tensor->dtype.code, tensor->dtype.bits));
    PyObject *target, *address;
    if (!allocated || !PyArg_ParseTuple(allocated, "OO!", &target, &PyLong_Type, &address))
        return NULL;
    void *memory = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred())
        return NULL;
    int result = feedd_batch_copy_tensor(batch, tensor, memory, recipe->stream);
    return result < 0 ? raise_feedd_error(result) : Py_NewRef(target);
}

/* Asks the ids, since a spilled row of a GPU batch is on the host. */
static bool is_on_gpu(const struct feedd_batch *batch)
{
    return feedd_batch_ids(batch)->device.type != FEEDD_DEVICE_CPU;
}

static PyObject *convert(const struct recipe *recipe, struct feedd_batch *batch,
                         const struct feedd_tensor *tensor, enum tensor_scope scope)
{
    if (is_on_gpu(batch))
        return copy_to_framework(recipe, batch, tensor);
    AUTO(reference) PyObject *wrapped = tensor_new(batch, tensor, scope);
    if (!wrapped)
        return NULL;
    AUTO(reference)
    PyObject *given = recipe->wants_capsules ? tensor_capsule(wrapped) : TAKE(wrapped);
    return given ? PyObject_CallFunctionObjArgs(recipe->convert, given, NULL) : NULL;
}

/* Paths that are not UTF-8 survive as in os.fsdecode(). */
static PyObject *convert_row(const struct recipe *recipe, struct feedd_batch *batch,
                             const struct feedd_tensor *row, bool is_text)
{
    if (row->ndim > 1)
        return convert(recipe, batch, row, ONE_ROW);
    if (!row->data)
        return Py_NewRef(Py_None);
    return is_text ? PyUnicode_DecodeUTF8(row->data, row->shape[0], "surrogateescape")
                   : PyBytes_FromStringAndSize(row->data, row->shape[0]);
}

/* A ragged field, as a list of tensors, of str or of bytes. */
static PyObject *rows_of(const struct recipe *recipe, struct feedd_batch *batch, size_t field,
                         bool is_text)
{
    uint32_t rows = feedd_batch_rows(batch);
    AUTO(reference) PyObject *list = PyList_New(rows);
    for (uint32_t row = 0; list && row < rows; row++) {
        struct feedd_tensor tensor;
        int result = feedd_batch_ragged_row(batch, field, row, &tensor);
        if (result < 0)
            return raise_feedd_error(result);
        PyObject *item = convert_row(recipe, batch, &tensor, is_text);
        if (!item || PyList_SetItem(list, row, item) < 0)
            return NULL;
    }
    return TAKE(list);
}

static PyObject *fields_of(const struct recipe *recipe, struct feedd_batch *batch,
                           struct outputs outputs)
{
    AUTO(reference) PyObject *fields = PyTuple_New((Py_ssize_t)outputs.count);
    for (size_t i = 0; fields && i < outputs.count; i++) {
        const struct feedd_tensor *dense = feedd_batch_field(batch, i);
        PyObject *field = dense ? convert(recipe, batch, dense, ALL_ROWS)
                                : rows_of(recipe, batch, i, outputs.is_text[i]);
        if (!field || PyTuple_SetItem(fields, (Py_ssize_t)i, field) < 0)
            return NULL;
    }
    return TAKE(fields);
}

/* Steals the reference to `value`, which may be NULL. */
static bool set_item(PyObject *dict, PyObject *key, PyObject *value)
{
    AUTO(reference) PyObject *owned = value;
    return owned && PyDict_SetItem(dict, key, owned) == 0;
}

static struct {
    PyObject *ids, *valid, *place;
} keys;

bool prepare_batch_keys(void)
{
    return (keys.ids = PyUnicode_InternFromString("_ids")) &&
           (keys.valid = PyUnicode_InternFromString("_valid")) &&
           (keys.place = PyUnicode_InternFromString("_place"));
}

/* Most loops never look at the ids or the mask, so on the host Batch converts them when asked. */
static PyObject *convert_later(const struct recipe *recipe, struct feedd_batch *batch,
                               const struct feedd_tensor *tensor)
{
    return tensor->device.type == FEEDD_DEVICE_CPU ? tensor_new(batch, tensor, ALL_ROWS)
                                                   : copy_to_framework(recipe, batch, tensor);
}

static PyObject *place_of(const struct feedd_batch *batch)
{
    AUTO(reference) PyObject *epoch = PyLong_FromUnsignedLongLong(feedd_batch_epoch(batch));
    AUTO(reference) PyObject *position = PyLong_FromUnsignedLongLong(feedd_batch_position(batch));
    return epoch && position ? PyTuple_Pack(2, epoch, position) : NULL;
}

static PyObject *attributes_of(const struct recipe *recipe, struct feedd_batch *batch)
{
    AUTO(reference) PyObject *attributes = PyDict_Copy(recipe->attributes);
    if (attributes &&
        set_item(attributes, keys.ids, convert_later(recipe, batch, feedd_batch_ids(batch))) &&
        set_item(attributes, keys.valid, convert_later(recipe, batch, feedd_batch_valid(batch))) &&
        set_item(attributes, keys.place, place_of(batch)))
        return TAKE(attributes);
    return NULL;
}

static bool report_skipped(const struct recipe *recipe, const struct feedd_batch *batch)
{
    const char *report;
    for (size_t i = 0; (report = feedd_batch_skipped(batch, i)); i++) {
        AUTO(reference) PyObject *none = PyObject_CallFunction(recipe->report_skipped, "s", report);
        if (!none)
            return false;
    }
    return true;
}

PyObject *build_batch(PyObject *recipe_tuple, struct feedd_batch *batch, struct outputs outputs,
                      void *stream)
{
    struct recipe recipe = {.stream = stream};
    if (!PyArg_ParseTuple(recipe_tuple, "OpOOO", &recipe.convert, &recipe.wants_capsules,
                          &recipe.make_batch, &recipe.attributes, &recipe.report_skipped))
        return NULL;
    AUTO(reference) PyObject *fields = fields_of(&recipe, batch, outputs);
    AUTO(reference) PyObject *attributes = fields ? attributes_of(&recipe, batch) : NULL;
    AUTO(reference)
    PyObject *built =
        attributes ? PyObject_CallFunctionObjArgs(recipe.make_batch, fields, NULL) : NULL;
    /* Raise a pending Ctrl-C here, while the batch can still be returned to the loader. */
    if (!built || PyObject_GenericSetDict(built, attributes, NULL) < 0 ||
        !report_skipped(&recipe, batch) || PyErr_CheckSignals() < 0)
        return NULL;
    return TAKE(built);
}

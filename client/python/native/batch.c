/* A batch's parts as Python objects. */
#include "client/python/native/native.h"

/* The only ragged field is Str. Bytes that are not UTF-8 survive as in os.fsdecode(). */
static PyObject *strings_of(const struct feedd_batch *batch, size_t field)
{
    uint32_t rows = feedd_batch_rows(batch);
    AUTO(reference) PyObject *list = PyList_New(rows);
    for (uint32_t row = 0; list && row < rows; row++) {
        struct feedd_tensor bytes;
        int result = feedd_batch_ragged_row(batch, field, row, &bytes);
        if (result < 0)
            return raise_feedd_error(result);
        PyObject *text = PyUnicode_DecodeUTF8(bytes.data, bytes.shape[0], "surrogateescape");
        if (!text || PyList_SetItem(list, row, text) < 0)
            return NULL;
    }
    return TAKE(list);
}

static PyObject *fields_of(struct feedd_batch *batch, size_t count)
{
    AUTO(reference) PyObject *fields = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; fields && i < count; i++) {
        const struct feedd_tensor *dense = feedd_batch_field(batch, i);
        PyObject *field = dense ? tensor_new(batch, dense) : strings_of(batch, i);
        if (!field || PyTuple_SetItem(fields, (Py_ssize_t)i, field) < 0)
            return NULL;
    }
    return TAKE(fields);
}

static PyObject *skipped_in(const struct feedd_batch *batch)
{
    AUTO(reference) PyObject *list = PyList_New(0);
    const char *report;
    for (size_t i = 0; list && (report = feedd_batch_skipped(batch, i)); i++) {
        AUTO(reference) PyObject *text = PyUnicode_FromString(report);
        if (!text || PyList_Append(list, text) < 0)
            return NULL;
    }
    return TAKE(list);
}

PyObject *build_batch(PyObject *build, struct feedd_batch *batch, size_t field_count)
{
    AUTO(reference) PyObject *fields = fields_of(batch, field_count);
    AUTO(reference) PyObject *ids = fields ? tensor_new(batch, feedd_batch_ids(batch)) : NULL;
    AUTO(reference) PyObject *valid = ids ? tensor_new(batch, feedd_batch_valid(batch)) : NULL;
    AUTO(reference) PyObject *skipped = valid ? skipped_in(batch) : NULL;
    if (!skipped)
        return NULL;
    return PyObject_CallFunction(build, "OOOKKO", fields, ids, valid,
                                 (unsigned long long)feedd_batch_epoch(batch),
                                 (unsigned long long)feedd_batch_position(batch), skipped);
}

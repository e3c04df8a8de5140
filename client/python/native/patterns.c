/* Expands patterns and Parquet folders as the daemon does. Python looks at the files. */
#include "client/python/native/native.h"

#include "common/parquet_names.h"
#include "common/patterns.h"

struct file_functions {
    PyObject *exists, *list;
};

static int exists(void *context, const char *path, size_t length, struct error *error)
{
    const struct file_functions *functions = context;
    AUTO(reference)
    PyObject *found = PyObject_CallFunction(functions->exists, "y#", path, (Py_ssize_t)length);
    return found ? PyObject_IsTrue(found) : -EIO;
}

static int list(void *context, const char *folder, struct glob_matches *matches,
                struct error *error)
{
    const struct file_functions *functions = context;
    AUTO(reference) PyObject *names = PyObject_CallFunction(functions->list, "y", folder);
    for (Py_ssize_t i = 0; names && i < PyList_Size(names); i++) {
        const char *name = PyBytes_AsString(PyList_GetItem(names, i));
        if (!name || glob_matches_offer(matches, name) < 0)
            return -ENOMEM;
    }
    return PyErr_Occurred() ? -EIO : 0;
}

/* The paths as a list of str, or else the error as an exception. */
static PyObject *list_or_error(int result, const struct strings *paths, const struct error *error)
{
    if (PyErr_Occurred())
        return NULL;
    if (result == -ENOMEM)
        return PyErr_NoMemory();
    if (result < 0) {
        AUTO(reference) PyObject *message = PyUnicode_DecodeFSDefault(error->text);
        if (message)
            PyErr_SetObject(PyExc_ValueError, message);
        return NULL;
    }
    AUTO(reference) PyObject *expanded = PyList_New(0);
    for (size_t i = 0; expanded && i < paths->count; i++) {
        AUTO(reference) PyObject *path = PyUnicode_DecodeFSDefault(paths->items[i]);
        if (!path || PyList_Append(expanded, path) < 0)
            return NULL;
    }
    return TAKE(expanded);
}

PyObject *expand_pattern(PyObject *module, PyObject *arguments)
{
    const char *pattern;
    struct file_functions functions;
    if (!PyArg_ParseTuple(arguments, "yOO", &pattern, &functions.exists, &functions.list))
        return NULL;
    struct error error;
    AUTO(strings) struct strings paths = {0};
    int result = pattern_expand_in((struct pattern_files){exists, list, &functions}, pattern,
                                   &paths, &error);
    return list_or_error(result, &paths, &error);
}

PyObject *choose_parquet_files(PyObject *module, PyObject *arguments)
{
    struct parquet_choice choice = {.split_way = ""};
    PyObject *names;
    if (!PyArg_ParseTuple(arguments, "yO!", &choice.folder, &PyList_Type, &names))
        return NULL;
    AUTO(strings) struct strings found = {0};
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++) {
        const char *name = PyBytes_AsString(PyList_GetItem(names, i));
        if (!name)
            return NULL;
        if (strings_add(&found, strdup(name)) < 0)
            return PyErr_NoMemory();
    }
    struct error error;
    AUTO(strings) struct strings paths = {0};
    return list_or_error(parquet_choose_files(choice, &found, &paths, &error), &paths, &error);
}

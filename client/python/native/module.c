#include "client/python/native/native.h"

#include "client/lib/fetcher.h"
#include "common/url_secret.h"

PyTypeObject *tensor_type;

PyObject *raise_feedd_error(int code)
{
    /* Copied first: importing runs Python code, which may fail in libfeedd too. */
    const char *blamed = feedd_error_path();
    AUTO(reference) PyObject *message = PyUnicode_FromString(feedd_error_message());
    AUTO(reference)
    PyObject *path = blamed ? PyUnicode_DecodeFSDefault(blamed) : Py_NewRef(Py_None);
    AUTO(reference)
    PyObject *errors = message && path ? PyImport_ImportModule("feedd.errors") : NULL;
    if (!errors)
        return NULL;
    bool callers_fault = code == -EINVAL || code == -ECHILD;
    AUTO(reference) PyObject *error = NULL;
    if (code == -EBADMSG || code == -EIO || code == -ECOMM)
        error = PyObject_CallMethod(errors, code == -ECOMM ? "StorageError" : "DataError", "OO",
                                    message, path);
    else
        error =
            PyObject_CallMethod(errors, callers_fault ? "SpecError" : "DaemonError", "O", message);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return NULL;
}

void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *without_secret(PyObject *module, PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    AUTO_FREE char *plain = url_without_secret(path);
    return plain ? PyUnicode_DecodeFSDefault(plain) : PyErr_NoMemory();
}

static PyObject *hide_secrets(PyObject *module, PyObject *arguments)
{
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    AUTO_FREE char *copy = strdup(text);
    if (!copy)
        return PyErr_NoMemory();
    url_hide_secrets(copy);
    return PyUnicode_FromString(copy);
}

static PyObject *find_fetcher(PyObject *module, PyObject *Py_UNUSED(nothing))
{
    char program[PATH_MAX];
    struct error error;
    if (fetcher_find(program, &error) < 0)
        return PyErr_Format(PyExc_FileNotFoundError, "%s", error.text);
    return PyUnicode_DecodeFSDefault(program);
}

static PyMethodDef functions[] = {
    {"choose_parquet_files", choose_parquet_files, METH_VARARGS, NULL},
    {"expand_pattern", expand_pattern, METH_VARARGS, NULL},
    {"find_fetcher", find_fetcher, METH_NOARGS, NULL},
    {"hide_secrets", hide_secrets, METH_VARARGS, NULL},
    {"look_up_levels", look_up_levels, METH_VARARGS, NULL},
    {"make_private", make_private, METH_VARARGS, NULL},
    {"map_shared", map_shared, METH_VARARGS, NULL},
    {"unmap", unmap, METH_VARARGS, NULL},
    {"without_secret", without_secret, METH_VARARGS, NULL},
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "feedd._native",
                                        .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    AUTO(reference) PyObject *module = PyModule_Create(&definition);
    AUTO(reference) PyObject *loader_type = module ? PyType_FromSpec(&loader_spec) : NULL;
    AUTO(reference) PyObject *renderer_type = loader_type ? PyType_FromSpec(&renderer_spec) : NULL;
    AUTO(reference) PyObject *monitor_type = renderer_type ? PyType_FromSpec(&monitor_spec) : NULL;
    if (!monitor_type || !prepare_batch_keys() ||
        !(tensor_type = (PyTypeObject *)PyType_FromSpec(&tensor_spec)) ||
        PyModule_AddType(module, tensor_type) < 0 ||
        PyModule_AddType(module, (PyTypeObject *)loader_type) < 0 ||
        PyModule_AddType(module, (PyTypeObject *)renderer_type) < 0 ||
        PyModule_AddType(module, (PyTypeObject *)monitor_type) < 0 ||
        PyModule_AddStringConstant(module, "version", feedd_version()) < 0)
        return NULL;
    return TAKE(module);
}

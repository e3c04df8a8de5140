/* _native.Monitor. Its calls keep the GIL, which lets only one thread in at a time. */
#include "client/python/native/native.h"

#include "client/lib/monitor.h"

struct monitor_object {
    PyObject_HEAD
    struct monitor *handle;
};

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct monitor_options options;
    int persistent_workers;
    if (!PyArg_ParseTuple(arguments, "yy(II)IIIp", &options.name, &options.dataset, &options.rank,
                          &options.world_size, &options.batch_size, &options.num_workers,
                          &options.prefetch_factor, &persistent_workers))
        return NULL;
    options.persistent_workers = persistent_workers;
    AUTO(reference) PyObject *object = PyType_GenericAlloc(type, 0);
    if (object && !(((struct monitor_object *)object)->handle = monitor_new(&options)))
        return PyErr_NoMemory();
    return TAKE(object);
}

static void dealloc(struct monitor_object *self)
{
    monitor_free(self->handle);
    free_object((PyObject *)self);
}

static PyObject *begin_pass(struct monitor_object *self, PyObject *argument)
{
    unsigned long long epoch = PyLong_AsUnsignedLongLongMask(argument);
    if (PyErr_Occurred())
        return NULL;
    monitor_begin_pass(self->handle, epoch);
    Py_RETURN_NONE;
}

static PyObject *set_epoch(struct monitor_object *self, PyObject *argument)
{
    unsigned long long epoch = PyLong_AsUnsignedLongLongMask(argument);
    if (PyErr_Occurred())
        return NULL;
    monitor_set_epoch(self->handle, epoch);
    Py_RETURN_NONE;
}

static PyObject *ask(struct monitor_object *self, PyObject *argument)
{
    unsigned long depth = PyLong_AsUnsignedLongMask(argument);
    if (PyErr_Occurred())
        return NULL;
    monitor_ask(self->handle, (uint32_t)depth);
    Py_RETURN_NONE;
}

static PyObject *deliver(struct monitor_object *self, PyObject *argument)
{
    unsigned long rows = PyLong_AsUnsignedLongMask(argument);
    if (PyErr_Occurred())
        return NULL;
    monitor_deliver(self->handle, (uint32_t)rows);
    Py_RETURN_NONE;
}

static PyObject *give_up(struct monitor_object *self, PyObject *Py_UNUSED(nothing))
{
    monitor_give_up(self->handle);
    Py_RETURN_NONE;
}

/* Its arguments are in the order of enum monitor_counter. */
static PyObject *count(struct monitor_object *self, PyObject *arguments)
{
    uint64_t amounts[MONITOR_COUNTERS];
    for (Py_ssize_t i = 0; i < MONITOR_COUNTERS; i++) {
        PyObject *amount = PyTuple_GetItem(arguments, i);
        amounts[i] = amount ? PyLong_AsUnsignedLongLongMask(amount) : 0;
        if (PyErr_Occurred())
            return NULL;
    }
    monitor_count(self->handle, amounts);
    Py_RETURN_NONE;
}

static PyObject *blame(struct monitor_object *self, PyObject *arguments)
{
    const char *call, *file;
    unsigned line;
    unsigned long long images;
    if (!PyArg_ParseTuple(arguments, "yyIK", &call, &file, &line, &images))
        return NULL;
    monitor_blame(self->handle, call, file, line, images);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"begin_pass", (PyCFunction)begin_pass, METH_O, NULL},
    {"set_epoch", (PyCFunction)set_epoch, METH_O, NULL},
    {"ask", (PyCFunction)ask, METH_O, NULL},
    {"deliver", (PyCFunction)deliver, METH_O, NULL},
    {"give_up", (PyCFunction)give_up, METH_NOARGS, NULL},
    {"count", (PyCFunction)count, METH_VARARGS, NULL},
    {"blame", (PyCFunction)blame, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec monitor_spec = {"feedd._native.Monitor", sizeof(struct monitor_object), 0,
                            Py_TPFLAGS_DEFAULT, slots};

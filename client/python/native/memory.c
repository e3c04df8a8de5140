/* Maps shared memory. Python's mmap would keep a descriptor for each mapping. */
#include "client/python/native/native.h"

#include <string.h>
#include <sys/mman.h>

PyObject *map_shared(PyObject *module, PyObject *arguments)
{
    int fd;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "in", &fd, &size))
        return NULL;
    void *memory = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromVoidPtr(memory);
}

static bool parse_range(PyObject *arguments, void **memory, size_t *size)
{
    PyObject *address;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "On", &address, &length))
        return false;
    *size = (size_t)length;
    *memory = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

PyObject *unmap(PyObject *module, PyObject *arguments)
{
    void *memory;
    size_t size;
    if (!parse_range(arguments, &memory, &size))
        return NULL;
    munmap(memory, size);
    Py_RETURN_NONE;
}

PyObject *make_private(PyObject *module, PyObject *arguments)
{
    void *memory;
    size_t size;
    if (!parse_range(arguments, &memory, &size))
        return NULL;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    memcpy(copy, memory, size);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, memory) != MAP_FAILED)
        Py_RETURN_NONE;
    PyErr_SetFromErrno(PyExc_OSError);
    munmap(copy, size);
    return NULL;
}

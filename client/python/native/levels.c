/* Turns a real image into a tensor's values. For small images, that beats asking the daemon. */
#include "client/python/native/native.h"

#include <string.h>

#define LEVELS 256

/* Inlined for each element size, so that the copy is one move. */
static inline void look_up_plane(const uint8_t *pixels, size_t step, size_t count,
                                 const uint8_t *table, size_t element, uint8_t *plane)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(plane + i * element, table + pixels[i * step] * element, element);
}

PyObject *look_up_levels(PyObject *module, PyObject *arguments)
{
    const uint8_t *pixels, *tables;
    Py_ssize_t pixel_bytes, table_bytes, channels;
    int is_planar;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "y#npy#K", &pixels, &pixel_bytes, &channels, &is_planar,
                          &tables, &table_bytes, &address))
        return NULL;
    size_t element = channels > 0 ? (size_t)(table_bytes / channels) / LEVELS : 0;
    if (element != 1 && element != 2 && element != 4)
        return PyErr_Format(PyExc_ValueError, "the tables do not fit the channels");
    size_t count = (size_t)(pixel_bytes / channels), step = is_planar ? 1 : (size_t)channels;
    for (size_t channel = 0; channel < (size_t)channels; channel++) {
        const uint8_t *first = pixels + (is_planar ? channel * count : channel);
        const uint8_t *table = tables + channel * LEVELS * element;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): Python 3.10's limited API has no buffers */
        uint8_t *plane = (uint8_t *)(uintptr_t)address + channel * count * element;
        if (element == 4)
            look_up_plane(first, step, count, table, 4, plane);
        else if (element == 2)
            look_up_plane(first, step, count, table, 2, plane);
        else
            look_up_plane(first, step, count, table, 1, plane);
    }
    Py_RETURN_NONE;
}

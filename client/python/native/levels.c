/* Turns a real image into a tensor's values. For small images, that beats asking the daemon. */
#include "client/python/native/native.h"

#include <string.h>

#define LEVELS 256

/* Where one channel's pixels lie in an image, counted in elements. */
struct channel_layout {
    size_t first, step;
};

static struct channel_layout layout_of(size_t channel, size_t channels, size_t count,
                                       bool is_packed)
{
    return is_packed ? (struct channel_layout){channel, channels}
                     : (struct channel_layout){channel * count, 1};
}

/* Inlined for each element size, so that the copy is one move. */
static inline void look_up_channel(const uint8_t *pixels, struct channel_layout from, size_t count,
                                   const uint8_t *table, size_t element, uint8_t *values,
                                   struct channel_layout to)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(values + (to.first + i * to.step) * element,
               table + pixels[from.first + i * from.step] * element, element);
}

PyObject *look_up_levels(PyObject *module, PyObject *arguments)
{
    const uint8_t *pixels, *tables;
    Py_ssize_t pixel_bytes, table_bytes, channels;
    int are_pixels_packed, are_values_packed;
    PyObject *address;
    if (!PyArg_ParseTuple(arguments, "y#pny#Op", &pixels, &pixel_bytes, &are_pixels_packed,
                          &channels, &tables, &table_bytes, &address, &are_values_packed))
        return NULL;
    uint8_t *values = PyLong_AsVoidPtr(address); /* Python 3.10's limited API has no buffers */
    size_t element = channels > 0 ? (size_t)(table_bytes / channels) / LEVELS : 0;
    if (!values || (element != 1 && element != 2 && element != 4))
        return PyErr_Format(PyExc_ValueError, "the address or the tables do not fit");
    size_t count = (size_t)(pixel_bytes / channels);
    for (size_t channel = 0; channel < (size_t)channels; channel++) {
        struct channel_layout from = layout_of(channel, channels, count, are_pixels_packed);
        struct channel_layout to = layout_of(channel, channels, count, are_values_packed);
        const uint8_t *table = tables + channel * LEVELS * element;
        if (element == 4)
            look_up_channel(pixels, from, count, table, 4, values, to);
        else if (element == 2)
            look_up_channel(pixels, from, count, table, 2, values, to);
        else
            look_up_channel(pixels, from, count, table, 1, values, to);
    }
    Py_RETURN_NONE;
}

/* feedd._native: libfeedd's handles as Python objects. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "common/cleanup.h"
#include "feedd/feedd.h"

static inline void reference_cleanup(PyObject **owner)
{
    Py_XDECREF(*owner);
}

extern PyType_Spec loader_spec, monitor_spec, renderer_spec, tensor_spec;
extern PyTypeObject *tensor_type;

/* Raises the feedd.Error that libfeedd's last failure calls for. Returns NULL. */
PyObject *raise_feedd_error(int code);

/* _native.expand_pattern(). Raises ValueError for a bad pattern. */
PyObject *expand_pattern(PyObject *module, PyObject *arguments);

/* _native.choose_parquet_files(). Raises ValueError for a folder with several splits. */
PyObject *choose_parquet_files(PyObject *module, PyObject *arguments);

/* _native.look_up_levels(). Maps an image's levels through 256 values for each channel. */
PyObject *look_up_levels(PyObject *module, PyObject *arguments);

/* _native.map_shared(), unmap() and make_private(), which replaces a range with a private copy. */
PyObject *map_shared(PyObject *module, PyObject *arguments);
PyObject *unmap(PyObject *module, PyObject *arguments);
PyObject *make_private(PyObject *module, PyObject *arguments);

/* For tp_dealloc. */
void free_object(PyObject *self);

enum tensor_scope {
    ALL_ROWS,
    ONE_ROW, /* of a ragged field */
};

/* Wraps one of a batch's tensors, keeping the batch alive or else copying the data. */
PyObject *tensor_new(struct feedd_batch *batch, const struct feedd_tensor *tensor,
                     enum tensor_scope scope);

PyObject *stats_to_dict(const struct feedd_stats *stats);

/* A tuple of each number times `factor`. */
PyObject *tuple_of(const int64_t *numbers, int count, int64_t factor);

/* As PyTorch spells it. */
const char *dtype_name(uint8_t code, uint8_t bits);

/* An unversioned DLPack capsule of what tensor_new() gave. */
PyObject *tensor_capsule(PyObject *tensor);

/* Once, before any batch is built. */
bool prepare_batch_keys(void);

/* A loader's outputs. */
struct outputs {
    size_t count;
    bool *is_text;
};

/* Builds a Batch as a feedd._stream.Recipe says. The caller keeps its reference to `batch`. */
PyObject *build_batch(PyObject *recipe_tuple, struct feedd_batch *batch, struct outputs outputs,
                      void *stream);

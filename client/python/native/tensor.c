/* Tensors that frameworks import through DLPack without a copy. */
#include "client/python/native/native.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "common/util.h"

#define MAX_DIMS 8

/*
 * Fields with rows up to this size are copied. Loops often keep every batch's labels or ids, and
 * each would otherwise hold a whole slot of images.
 */
#define SMALL_ROW_BYTES 64

/* Outlives its Python object, and is freed from any thread, with or without the GIL. */
struct storage {
    atomic_uint references;
    struct feedd_batch *batch; /* NULL if the data was copied */
    struct feedd_tensor tensor;
    int64_t shape[MAX_DIMS], strides[MAX_DIMS];
    alignas(64) uint8_t copy[]; /* JAX copies what is less aligned */
};

struct tensor {
    PyObject_HEAD
    struct storage *storage;
    enum tensor_scope scope;
};

/* DLManagedTensor and DLManagedTensorVersioned. JAX takes only the first. */
struct legacy_export {
    struct feedd_tensor tensor;
    void *storage;
    void (*deleter)(struct legacy_export *self);
};

struct versioned_export {
    uint32_t major, minor;
    void *storage;
    void (*deleter)(struct versioned_export *self);
    uint64_t flags;
    struct feedd_tensor tensor;
};

static const char legacy_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

static void storage_release(struct storage *storage)
{
    if (atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    feedd_batch_release(storage->batch);
    free(storage);
}

static struct storage *storage_new(struct feedd_batch *batch, const struct feedd_tensor *tensor,
                                   enum tensor_scope scope)
{
    size_t size = tensor->dtype.bits / 8, rows = scope == ONE_ROW ? 1 : (size_t)tensor->shape[0];
    for (int dim = 0; dim < tensor->ndim; dim++)
        size *= (size_t)tensor->shape[dim];
    size_t copied = size <= rows * SMALL_ROW_BYTES ? size : 0;
    struct storage *storage =
        aligned_alloc(alignof(struct storage), sizeof(*storage) + align_up(copied, 64));
    if (!storage)
        return NULL;
    *storage = (struct storage){.references = 1, .batch = copied ? NULL : batch, .tensor = *tensor};
    storage->tensor.shape = memcpy(storage->shape, tensor->shape, tensor->ndim * sizeof(int64_t));
    storage->tensor.strides =
        memcpy(storage->strides, tensor->strides, tensor->ndim * sizeof(int64_t));
    if (copied)
        storage->tensor.data = memcpy(storage->copy, tensor->data, copied);
    feedd_batch_retain(storage->batch);
    return storage;
}

PyObject *tensor_new(struct feedd_batch *batch, const struct feedd_tensor *tensor,
                     enum tensor_scope scope)
{
    struct storage *storage = storage_new(batch, tensor, scope);
    if (!storage)
        return PyErr_NoMemory();
    struct tensor *self = PyObject_New(struct tensor, tensor_type);
    if (!self) {
        storage_release(storage);
        return NULL;
    }
    self->storage = storage;
    self->scope = scope;
    return (PyObject *)self;
}

static void tensor_dealloc(struct tensor *self)
{
    storage_release(self->storage);
    free_object((PyObject *)self);
}

static void delete_legacy(struct legacy_export *export)
{
    storage_release(export->storage);
    free(export);
}

static void delete_versioned(struct versioned_export *export)
{
    storage_release(export->storage);
    free(export);
}

/* A consumer renames the capsule when it takes the tensor over. */
static void delete_unconsumed(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, legacy_name))
        delete_legacy(PyCapsule_GetPointer(capsule, legacy_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

static PyObject *export(struct storage *storage, bool versioned)
{
    union {
        struct legacy_export legacy;
        struct versioned_export versioned;
    } *managed = malloc(sizeof(*managed));
    if (!managed)
        return PyErr_NoMemory();
    if (versioned)
        managed->versioned =
            (struct versioned_export){1, 0, storage, delete_versioned, 0, storage->tensor};
    else
        managed->legacy = (struct legacy_export){storage->tensor, storage, delete_legacy};
    PyObject *capsule =
        PyCapsule_New(managed, versioned ? versioned_name : legacy_name, delete_unconsumed);
    if (capsule)
        atomic_fetch_add(&storage->references, 1);
    else
        free(managed);
    return capsule;
}

PyObject *tensor_capsule(PyObject *tensor)
{
    return export(((struct tensor *)tensor)->storage, false);
}

/* Returns channels-last images with that dimension last, and any other tensor as it is. */
static PyObject *tensor_as_nhwc(struct tensor *self, PyObject *Py_UNUSED(nothing))
{
    struct feedd_tensor view = self->storage->tensor;
    int channel = self->scope == ONE_ROW ? 0 : 1;
    if (view.ndim != channel + 3 || view.shape[channel] != 3 || view.strides[channel] != 1)
        return Py_NewRef((PyObject *)self);
    int64_t shape[4] = {view.shape[0]}, strides[4] = {view.strides[0]};
    for (int i = 0; i < 3; i++) {
        shape[channel + i] = view.shape[channel + (i + 1) % 3];
        strides[channel + i] = view.strides[channel + (i + 1) % 3];
    }
    view.shape = shape;
    view.strides = strides;
    return tensor_new(self->storage->batch, &view, self->scope);
}

static PyObject *tensor_dlpack(struct tensor *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream, *max_version = Py_None, *device, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOO", names, &stream, &max_version,
                                     &device, &copy))
        return NULL;
    if (copy == Py_True)
        return PyErr_Format(PyExc_BufferError, "feedd exports no copies");
    return export(self->storage, max_version != Py_None);
}

static PyObject *tensor_dlpack_device(struct tensor *self, PyObject *Py_UNUSED(nothing))
{
    const struct feedd_tensor *tensor = &self->storage->tensor;
    return Py_BuildValue("ii", tensor->device.type, tensor->device.id);
}

const char *dtype_name(uint8_t code, uint8_t bits)
{
    static const char *const names[][4] = {
        [FEEDD_INT] = {"int8", "int16", "int32", "int64"},
        [FEEDD_UINT] = {"uint8", "uint16", "uint32", "uint64"},
        [FEEDD_FLOAT] = {NULL, "float16", "float32", "float64"},
        [FEEDD_BFLOAT] = {NULL, "bfloat16"},
        [FEEDD_BOOL] = {"bool"},
    };
    return names[code][__builtin_ctz(bits / 8)];
}

PyObject *tuple_of(const int64_t *numbers, int count, int64_t factor)
{
    AUTO(reference) PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i] * factor);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            return NULL;
    }
    return TAKE(tuple);
}

/* bfloat16, which NumPy lacks, is described as two opaque bytes. */
static PyObject *tensor_array_interface(struct tensor *self, void *Py_UNUSED(nothing))
{
    static const char kinds[] = {[FEEDD_INT] = 'i',
                                 [FEEDD_UINT] = 'u',
                                 [FEEDD_FLOAT] = 'f',
                                 [FEEDD_BFLOAT] = 'V',
                                 [FEEDD_BOOL] = 'b'};
    const struct feedd_tensor *tensor = &self->storage->tensor;
    int size = tensor->dtype.bits / 8;
    const char type[] = {'=', kinds[tensor->dtype.code], (char)('0' + size), '\0'};
    return Py_BuildValue("{s:i, s:s, s:(NO), s:N, s:N}", "version", 3, "typestr", type, "data",
                         PyLong_FromVoidPtr(tensor->data), Py_False, "shape",
                         tuple_of(tensor->shape, tensor->ndim, 1), "strides",
                         tuple_of(tensor->strides, tensor->ndim, size));
}

static PyMethodDef methods[] = {
    {"as_nhwc", (PyCFunction)tensor_as_nhwc, METH_NOARGS, NULL},
    {"__dlpack__", (PyCFunction)(void (*)(void))tensor_dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", (PyCFunction)tensor_dlpack_device, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"__array_interface__", .get = (getter)tensor_array_interface},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, tensor_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec tensor_spec = {"feedd._native.Tensor", sizeof(struct tensor), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

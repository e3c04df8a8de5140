/* _native.Renderer. Its owner lets only one thread in at a time. */
#include "client/python/native/native.h"

#include "client/lib/renderer.h"
#include "common/dtype.h"
#include "common/text.h"

#define TIMEOUT_SECONDS 20
#define MAX_STEPS 255

struct renderer_object {
    PyObject_HEAD
    struct renderer_client *handle;
    PyThreadState *thread; /* during a call */
};

static bool signal_raised(void *context)
{
    struct renderer_object *self = context;
    PyEval_RestoreThread(self->thread);
    bool raised = PyErr_CheckSignals() < 0;
    self->thread = PyEval_SaveThread();
    return raised;
}

/* Runs a call of libfeedd without the GIL. */
#define UNLOCKED(self, call)                  \
    ({                                        \
        (self)->thread = PyEval_SaveThread(); \
        int result_ = (call);                 \
        PyEval_RestoreThread((self)->thread); \
        result_;                              \
    })

/* Raises SpecError for a refusal, and DaemonError if the renderer is lost. Returns NULL. */
static PyObject *raise_error(const struct error *error)
{
    AUTO(reference)
    PyObject *errors = PyErr_Occurred() ? NULL : PyImport_ImportModule("feedd.errors");
    const char *name = error->code == -EDOM ? "SpecError" : "DaemonError";
    AUTO(reference) PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    char text[2 * sizeof(error->text)];
    if (type)
        PyErr_SetString(type, text_escape(text, sizeof(text), error->text));
    return NULL;
}

static PyObject *renderer_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    struct renderer_options options = {.timeout_seconds = TIMEOUT_SECONDS,
                                       .interrupted = signal_raised};
    unsigned long long samples;
    if (!PyArg_ParseTuple(arguments, "sK", &options.dataset, &samples))
        return NULL;
    AUTO(reference) PyObject *object = PyType_GenericAlloc(type, 0);
    if (!object)
        return NULL;
    struct renderer_object *self = options.context = object;
    options.samples = samples;
    struct error error;
    if (UNLOCKED(self, renderer_open(&options, &self->handle, &error)) < 0)
        return raise_error(&error);
    return TAKE(object);
}

static void renderer_dealloc(struct renderer_object *self)
{
    renderer_client_free(self->handle);
    free_object((PyObject *)self);
}

static PyObject *takes_jpeg(struct renderer_object *self, PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(renderer_takes_jpeg(self->handle));
}

static PyObject *reserve(struct renderer_object *self, PyObject *arguments)
{
    unsigned long long bytes;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "K", &bytes))
        return NULL;
    if (UNLOCKED(self, renderer_reserve(self->handle, bytes, &error)) < 0)
        return raise_error(&error);
    Py_RETURN_NONE;
}

static PyObject *map(struct renderer_object *self, PyObject *arguments)
{
    unsigned index;
    int fd;
    unsigned long long size;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "IiK", &index, &fd, &size))
        return NULL;
    if (renderer_map(self->handle, index, fd, size, &error) < 0)
        return raise_error(&error);
    Py_RETURN_NONE;
}

static bool parse_input(PyObject *tuple, struct render_input *input)
{
    unsigned long long jpeg_size = 0;
    bool parsed = PyArg_ParseTuple(tuple, "KII", &jpeg_size, &input->width, &input->height);
    input->jpeg_size = jpeg_size;
    return parsed;
}

static bool parse_output(PyObject *tuple, struct render_output *output)
{
    unsigned long long offset;
    const char *dtype;
    int channels_last;
    float *gain = output->gain, *bias = output->bias;
    if (!PyArg_ParseTuple(tuple, "IK(II)(Ips(fff)(fff))", &output->buffer, &offset, &output->width,
                          &output->height, &output->channels, &channels_last, &dtype, gain,
                          gain + 1, gain + 2, bias, bias + 1, bias + 2))
        return false;
    output->offset = offset;
    output->channels_last = channels_last;
    output->dtype = dtype_named(dtype);
    return true;
}

struct step_list {
    size_t count;
    struct render_step items[MAX_STEPS];
};

static void step_list_cleanup(struct step_list *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        free(steps->items[i].numbers);
}

/* Each step is a tuple that starts with a name and a tuple of numbers. The names are borrowed. */
static bool parse_steps(PyObject *tuple, struct step_list *steps)
{
    if (PyTuple_Size(tuple) > MAX_STEPS)
        return PyErr_Format(PyExc_ValueError, "an image may have up to %d steps", MAX_STEPS);
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        struct render_step step;
        PyObject *numbers, *replay;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO!O", &step.name, &PyTuple_Type,
                              &numbers, &replay))
            return false;
        step.count = (size_t)PyTuple_Size(numbers);
        if (!(step.numbers = calloc(step.count + 1, sizeof(double))))
            return PyErr_NoMemory();
        steps->items[steps->count++] = step;
        for (size_t n = 0; n < step.count; n++)
            step.numbers[n] = PyFloat_AsDouble(PyTuple_GetItem(numbers, (Py_ssize_t)n));
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

static PyObject *render(struct renderer_object *self, PyObject *arguments)
{
    PyObject *input_tuple, *step_tuple, *output_tuple;
    int has_more_views;
    struct render_input input;
    struct render_output output;
    AUTO(step_list) struct step_list steps;
    steps.count = 0;
    if (!PyArg_ParseTuple(arguments, "OO!Op", &input_tuple, &PyTuple_Type, &step_tuple,
                          &output_tuple, &has_more_views) ||
        (input_tuple != Py_None && !parse_input(input_tuple, &input)) ||
        (output_tuple != Py_None && !parse_output(output_tuple, &output)) ||
        !parse_steps(step_tuple, &steps))
        return NULL;
    struct render request = {input_tuple == Py_None ? NULL : &input,
                             output_tuple == Py_None ? NULL : &output, steps.items, steps.count,
                             has_more_views};
    struct rendered done;
    struct error error;
    if (UNLOCKED(self, renderer_render(self->handle, &request, &done, &error)) < 0)
        return raise_error(&error);
    return Py_BuildValue("(III)KK", done.width, done.height, done.channels,
                         (unsigned long long)done.decode_ns, (unsigned long long)done.transform_ns);
}

static PyMethodDef methods[] = {
    {"takes_jpeg", (PyCFunction)takes_jpeg, METH_NOARGS, NULL},
    {"reserve", (PyCFunction)reserve, METH_VARARGS, NULL},
    {"map", (PyCFunction)map, METH_VARARGS, NULL},
    {"render", (PyCFunction)render, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, renderer_new},
    {Py_tp_dealloc, renderer_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec renderer_spec = {"feedd._native.Renderer", sizeof(struct renderer_object), 0,
                             Py_TPFLAGS_DEFAULT, slots};

/*
 * The loader. Calls into libfeedd hold the GIL and do not wait; waiting is a poll() without it. So
 * another thread or a signal handler may save, query or close a loader that is waiting.
 */
#include "client/python/native/native.h"

#include <poll.h>

#include "client/lib/look_ahead.h"

/* Ctrl-C may be delivered to another thread, and then interrupts no poll(). */
#define SIGNAL_CHECK_MS 50
#define QUIET_SECONDS 2

typedef unsigned long long wide;

struct loader {
    PyObject_HEAD
    struct feedd_loader *handle; /* NULL once closed */
    PyObject *is_text;           /* bytes: a bool for each field */
    void *stream;                /* the framework's current CUDA stream */
    bool is_loading;             /* a thread is in feedd_loader_load(), without the GIL */
};

/* Waits until no other thread is loading a state: a handle serves one thread at a time. */
static void await_load(const struct loader *self)
{
    while (self->is_loading) {
        PyThreadState *thread = PyEval_SaveThread();
        poll(NULL, 0, 1);
        PyEval_RestoreThread(thread);
    }
}

static bool is_open(const struct loader *self)
{
    await_load(self);
    if (self->handle)
        return true;
    AUTO(reference) PyObject *errors = PyImport_ImportModule("feedd.errors");
    AUTO(reference) PyObject *type = errors ? PyObject_GetAttrString(errors, "SpecError") : NULL;
    if (type)
        PyErr_SetString(type, "the loader is closed");
    return false;
}

static PyObject *none_or_error(int result)
{
    return result < 0 ? raise_feedd_error(result) : Py_NewRef(Py_None);
}

static bool list_outputs(struct loader *self)
{
    size_t count = 0;
    while (feedd_loader_field_name(self->handle, count))
        count++;
    PyObject *is_text = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)count);
    if (!is_text)
        return false;
    for (size_t i = 0; i < count; i++)
        PyBytes_AsString(is_text)[i] =
            strcmp(feedd_loader_field_type(self->handle, i), "Str") ? 0 : 1;
    Py_XDECREF(self->is_text);
    self->is_text = is_text;
    return true;
}

/* The options that are lists of bytes. Borrowed, and NULL if they were not given. */
struct lists {
    PyObject *sources, *signed_urls, *credentials_command;
};

static bool parse_options(PyObject *args, PyObject *keywords, struct lists *lists,
                          struct feedd_options *options)
{
    static char *names[] = {"sources",
                            "source_options",
                            "fields",
                            "transform",
                            "name",
                            "seed",
                            "batch_size",
                            "rank",
                            "world_size",
                            "last_step",
                            "prefetch",
                            "max_errors",
                            "device_type",
                            "device_id",
                            "handoff",
                            "shuffle",
                            "own_indices",
                            "channels_last",
                            "skip_damaged",
                            "pin_memory",
                            "normalize_on_device",
                            "timeout",
                            "batch_transform",
                            "repeats",
                            "epoch_size",
                            "shuffle_block",
                            "cache",
                            "staging",
                            "baseline",
                            "order_version",
                            "job_rank",
                            "job_size",
                            "ragged",
                            "signed_urls",
                            "credentials_command",
                            NULL};
    PyObject *baseline;
    wide seed, epoch_size, job_rank = 0, job_size = 0;
    int shuffle, own_indices, channels_last, skip_damaged, pin_memory, normalize_on_device, staging;
    int ragged = false;
    feedd_options_init(options, sizeof(*options));
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!zzzzKIIIIIIIiIppppppdzdKIIpO|IKKpO!O!", names, &PyList_Type,
            &lists->sources, &options->source_options, &options->fields, &options->transform,
            &options->name, &seed, &options->batch_size, &options->rank, &options->world_size,
            &options->last_step, &options->prefetch, &options->max_errors, &options->device_type,
            &options->device_id, &options->handoff, &shuffle, &own_indices, &channels_last,
            &skip_damaged, &pin_memory, &normalize_on_device, &options->timeout_seconds,
            &options->batch_transform, &options->repeats, &epoch_size, &options->shuffle_block,
            &options->cache, &staging, &baseline, &options->order_version, &job_rank, &job_size,
            &ragged, &PyList_Type, &lists->signed_urls, &PyList_Type, &lists->credentials_command))
        return false;
    options->seed = seed;
    options->job_rank = job_rank;
    options->job_size = job_size;
    options->staging = staging;
    options->baseline = PyBytes_Check(baseline) ? PyBytes_AsString(baseline) : NULL;
    options->epoch_size = epoch_size;
    options->shuffle = shuffle;
    options->own_indices = own_indices;
    options->channels_last = channels_last;
    options->ragged = ragged;
    options->skip_damaged = skip_damaged;
    options->pin_memory = pin_memory;
    options->normalize_on_device = normalize_on_device;
    return true;
}

/* The strings are borrowed from the list's bytes objects. */
static const char **strings_in(PyObject *list)
{
    Py_ssize_t count = list ? PyList_Size(list) : 0;
    AUTO_FREE const char **strings = calloc((size_t)count + 1, sizeof(*strings));
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < count; i++) {
        if (!(strings[i] = PyBytes_AsString(PyList_GetItem(list, i))))
            return NULL;
    }
    return TAKE(strings);
}

/* Opening runs without the GIL, and takes it back to look for signals and to report progress. */
struct opening {
    PyThreadState *thread;
    PyObject *progress;
};

/* A signal's handler may also have raised while progress was being reported. */
static bool exception_was_raised(void *context)
{
    struct opening *opening = context;
    PyEval_RestoreThread(opening->thread);
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    opening->thread = PyEval_SaveThread();
    return raised;
}

static void report_progress(void *context, const struct feedd_progress *progress)
{
    struct opening *opening = context;
    PyEval_RestoreThread(opening->thread);
    if (!PyErr_Occurred())
        Py_DecRef(PyObject_CallFunction(opening->progress, "Kss",
                                        (unsigned long long)progress->count, progress->activity,
                                        progress->summary));
    opening->thread = PyEval_SaveThread();
}

/* Opens a loader, and blocks. Returns false with an exception set; `handle` may still be set. */
static bool open_handle(struct feedd_options options, PyObject *sources,
                        struct feedd_loader **handle)
{
    AUTO(reference) PyObject *module = PyImport_ImportModule("feedd._progress");
    AUTO(reference)
    PyObject *progress = module ? PyObject_CallMethod(module, "Progress", "O", sources) : NULL;
    if (!progress)
        return false;
    struct opening opening = {PyEval_SaveThread(), progress};
    options.interrupted = exception_was_raised;
    options.detailed_progress = report_progress;
    options.context = &opening;
    int result = feedd_loader_open(&options, handle);
    PyEval_RestoreThread(opening.thread);
    if (result < 0 && !PyErr_Occurred())
        raise_feedd_error(result);
    return !PyErr_Occurred();
}

static PyObject *loader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct feedd_options options;
    struct lists lists = {0};
    if (!parse_options(args, keywords, &lists, &options))
        return NULL;
    AUTO_FREE const char **sources = strings_in(lists.sources);
    AUTO_FREE const char **signed_urls = sources ? strings_in(lists.signed_urls) : NULL;
    AUTO_FREE const char **command = signed_urls ? strings_in(lists.credentials_command) : NULL;
    if (!command)
        return NULL;
    options.sources = sources;
    options.signed_urls = signed_urls;
    options.credentials_command = command;
    AUTO(reference) PyObject *object = PyType_GenericAlloc(type, 0);
    if (!object)
        return NULL;
    struct loader *self = (struct loader *)object;

    if (!open_handle(options, lists.sources, &self->handle))
        return NULL;
    return list_outputs(self) ? TAKE(object) : NULL;
}

static PyObject *loader_close(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    await_load(self);
    struct feedd_loader *handle = TAKE(self->handle);
    /* Closing may wait for the GPU and the engine, so release the GIL. */
    PyThreadState *thread = PyEval_SaveThread();
    feedd_loader_close(handle);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static void loader_dealloc(struct loader *self)
{
    feedd_loader_close(self->handle);
    Py_XDECREF(self->is_text);
    free_object((PyObject *)self);
}

typedef int (*batch_call)(struct feedd_loader *loader, int wait_ms, struct feedd_batch **batch);

/* Warns if the daemon has been gone for QUIET_SECONDS, lest it look like a hang. True if so. */
static bool report_long_absence(const struct loader *self, double *since_seconds)
{
    struct feedd_stats stats = {.size = sizeof(stats)};
    feedd_loader_stats(self->handle, &stats);
    if (stats.ring_bytes > 0 || *since_seconds < 0)
        *since_seconds = stats.wait_seconds;
    if (stats.wait_seconds - *since_seconds < QUIET_SECONDS)
        return false;
    AUTO(reference) PyObject *message = PyUnicode_FromString(feedd_error_message());
    AUTO(reference) PyObject *module = message ? PyImport_ImportModule("feedd._progress") : NULL;
    Py_DecRef(module ? PyObject_CallMethod(module, "report_absence", "O", message) : NULL);
    return true;
}

/* 1 for a batch, 0 for the end of the pass, -1 with an exception. */
static int await_batch(struct loader *self, batch_call call, struct feedd_batch **batch)
{
    double since_seconds = -1;
    bool reported = false;
    for (bool has_slept = false; is_open(self); has_slept = true) {
        int result = call(self->handle, 0, batch);
        if (result >= 0)
            return result;
        int fd = result == -EAGAIN ? feedd_loader_fd(self->handle) : result;
        if (fd < 0) {
            raise_feedd_error(fd);
            break;
        }
        reported = reported || (has_slept && report_long_absence(self, &since_seconds));
        if (PyErr_Occurred())
            break;
        PyThreadState *thread = PyEval_SaveThread();
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, SIGNAL_CHECK_MS);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() < 0)
            break;
    }
    return -1;
}

/* Builds a Batch, and drops the reference to `batch`. */
static PyObject *wrap_batch(struct loader *self, struct feedd_batch *batch, PyObject *recipe)
{
    /* Building runs Python code, during which another thread's load may replace the list. */
    AUTO(reference) PyObject *is_text = Py_NewRef(self->is_text);
    struct outputs outputs = {(size_t)PyBytes_Size(is_text), (bool *)PyBytes_AsString(is_text)};
    PyObject *built = build_batch(recipe, batch, outputs, self->stream);
    await_load(self);
    /* Ctrl-C while it is being wrapped must not lose the batch. */
    if (built || !self->handle || feedd_loader_unget(self->handle, batch) < 0)
        feedd_batch_release_on(batch, self->stream);
    return built;
}

static PyObject *give_batch(struct loader *self, batch_call call, PyObject *recipe)
{
    struct feedd_batch *batch = NULL;
    int result = await_batch(self, call, &batch);
    if (result <= 0)
        return result < 0 ? NULL : Py_NewRef(Py_None);
    return wrap_batch(self, batch, recipe);
}

static int await_without_taking(struct feedd_loader *loader, int wait_ms,
                                struct feedd_batch **Py_UNUSED(batch))
{
    return loader_await_next(loader, wait_ms);
}

static PyObject *loader_await(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    int result = await_batch(self, await_without_taking, NULL);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *loader_view(struct loader *self, PyObject *args)
{
    PyObject *recipe;
    wide position;
    if (!PyArg_ParseTuple(args, "OK", &recipe, &position) || !is_open(self))
        return NULL;
    struct feedd_batch *view;
    int result = loader_look_ahead(self->handle, position, &view);
    return result <= 0 ? none_or_error(result) : wrap_batch(self, view, recipe);
}

static PyObject *loader_set_stream(struct loader *self, PyObject *address)
{
    void *stream = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred() || !is_open(self))
        return NULL;
    feedd_loader_set_stream(self->handle, self->stream = stream);
    return Py_NewRef(Py_None);
}

static PyObject *loader_next(struct loader *self, PyObject *recipe)
{
    return give_batch(self, feedd_loader_next, recipe);
}

static PyObject *loader_peek(struct loader *self, PyObject *recipe)
{
    return give_batch(self, feedd_loader_peek, recipe);
}

static PyObject *loader_new_pass(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    return is_open(self) ? none_or_error(feedd_loader_new_pass(self->handle)) : NULL;
}

static PyObject *loader_set_epoch(struct loader *self, PyObject *args)
{
    wide epoch;
    if (!PyArg_ParseTuple(args, "K", &epoch) || !is_open(self))
        return NULL;
    return none_or_error(feedd_loader_set_epoch(self->handle, epoch));
}

static PyObject *loader_show_epoch(struct loader *self, PyObject *args)
{
    wide epoch;
    if (!PyArg_ParseTuple(args, "K", &epoch) || !is_open(self))
        return NULL;
    feedd_loader_show_epoch(self->handle, epoch);
    return Py_NewRef(Py_None);
}

static PyObject *loader_set_mixing(struct loader *self, PyObject *enabled)
{
    return is_open(self) ? none_or_error(feedd_loader_set_mixing(self->handle, enabled == Py_True))
                         : NULL;
}

static PyObject *loader_indices_wanted(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    if (!is_open(self))
        return NULL;
    uint64_t supplied;
    size_t wanted = feedd_loader_indices_wanted(self->handle, &supplied);
    return Py_BuildValue("KK", (wide)wanted, (wide)supplied);
}

static PyObject *loader_supply_indices(struct loader *self, PyObject *args)
{
    const char *bytes;
    Py_ssize_t size;
    int last;
    if (!PyArg_ParseTuple(args, "y#p", &bytes, &size, &last) || !is_open(self))
        return NULL;
    return none_or_error(feedd_loader_supply_indices(self->handle, (const int64_t *)bytes,
                                                     (size_t)size / sizeof(int64_t), last));
}

static PyObject *loader_save(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    struct feedd_state state = {.size = sizeof(state)};
    if (!is_open(self))
        return NULL;
    feedd_loader_save(self->handle, &state);
    return Py_BuildValue("KKKKKKIIdy#", (wide)state.epoch, (wide)state.position, (wide)state.seed,
                         (wide)state.samples, (wide)state.names_hash, (wide)state.sizes_hash,
                         state.order, state.order_version, state.repeats,
                         (const char *)state.options, (Py_ssize_t)sizeof(state.options));
}

static PyObject *loader_load(struct loader *self, PyObject *args)
{
    wide epoch, position, seed, samples, names_hash, sizes_hash;
    const char *options;
    Py_ssize_t size;
    unsigned order, order_version;
    double repeats;
    if (!PyArg_ParseTuple(args, "KKKKKKIIdy#", &epoch, &position, &seed, &samples, &names_hash,
                          &sizes_hash, &order, &order_version, &repeats, &options, &size) ||
        !is_open(self))
        return NULL;
    struct feedd_state state = {sizeof(state), epoch, position,      seed,    samples, names_hash,
                                sizes_hash,    order, order_version, repeats, {0}};
    memcpy(state.options, options, Py_MIN((size_t)size, sizeof(state.options)));
    /* A state of an earlier order version reopens the dataset, which may take long and change the
     * fields. */
    self->is_loading = true;
    PyThreadState *thread = PyEval_SaveThread();
    int result = feedd_loader_load(self->handle, &state);
    PyEval_RestoreThread(thread);
    self->is_loading = false;
    return result < 0 || list_outputs(self) ? none_or_error(result) : NULL;
}

static PyObject *loader_stats(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    struct feedd_stats stats = {.size = sizeof(stats)};
    if (!is_open(self))
        return NULL;
    feedd_loader_stats(self->handle, &stats);
    return stats_to_dict(&stats);
}

static PyObject *loader_begin_step(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    if (self->handle && !self->is_loading)
        feedd_loader_begin_step(self->handle);
    return Py_NewRef(Py_None);
}

static PyObject *loader_end_step(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    if (self->handle && !self->is_loading)
        feedd_loader_end_step(self->handle);
    return Py_NewRef(Py_None);
}

static PyObject *loader_length(struct loader *self, PyObject *args)
{
    wide indices;
    if (!PyArg_ParseTuple(args, "K", &indices) || !is_open(self))
        return NULL;
    return PyLong_FromUnsignedLongLong(feedd_loader_length(self->handle, indices));
}

static PyObject *loader_normalization(struct loader *self, PyObject *args)
{
    unsigned field;
    if (!PyArg_ParseTuple(args, "I", &field) || !is_open(self))
        return NULL;
    struct feedd_normalization left = {.size = sizeof(left)};
    if (feedd_loader_normalization(self->handle, field, &left) <= 0)
        return Py_NewRef(Py_None);
    return Py_BuildValue("(fff)(fff)s", left.gain[0], left.gain[1], left.gain[2], left.bias[0],
                         left.bias[1], left.bias[2], dtype_name(left.code, left.bits));
}

static PyObject *list_of(const struct feedd_loader *handle,
                         const char *(*item)(const struct feedd_loader *loader, size_t index))
{
    AUTO(reference) PyObject *list = PyList_New(0);
    const char *bytes;
    for (size_t i = 0; list && (bytes = item(handle, i)); i++) {
        AUTO(reference)
        PyObject *text = PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "surrogateescape");
        if (!text || PyList_Append(list, text) < 0)
            return NULL;
    }
    return TAKE(list);
}

static PyObject *list_part_ends(const struct feedd_loader *handle)
{
    AUTO(reference) PyObject *list = PyList_New(0);
    wide end;
    for (size_t i = 0; list && (end = feedd_loader_part_end(handle, i)); i++) {
        AUTO(reference) PyObject *number = PyLong_FromUnsignedLongLong(end);
        if (!number || PyList_Append(list, number) < 0)
            return NULL;
    }
    return TAKE(list);
}

static PyObject *loader_describe(struct loader *self, PyObject *Py_UNUSED(nothing))
{
    if (!is_open(self))
        return NULL;
    return Py_BuildValue("NNNN", list_part_ends(self->handle),
                         list_of(self->handle, feedd_loader_class_name),
                         list_of(self->handle, feedd_loader_field_name),
                         list_of(self->handle, feedd_loader_warning));
}

static PyMethodDef methods[] = {
    {"await_next", (PyCFunction)loader_await, METH_NOARGS, NULL},
    {"close", (PyCFunction)loader_close, METH_NOARGS, NULL},
    {"describe", (PyCFunction)loader_describe, METH_NOARGS, NULL},
    {"indices_wanted", (PyCFunction)loader_indices_wanted, METH_NOARGS, NULL},
    {"length", (PyCFunction)loader_length, METH_VARARGS, NULL},
    {"load", (PyCFunction)loader_load, METH_VARARGS, NULL},
    {"look_ahead", (PyCFunction)loader_view, METH_VARARGS, NULL},
    {"new_pass", (PyCFunction)loader_new_pass, METH_NOARGS, NULL},
    {"next", (PyCFunction)loader_next, METH_O, NULL},
    {"normalization", (PyCFunction)loader_normalization, METH_VARARGS, NULL},
    {"peek", (PyCFunction)loader_peek, METH_O, NULL},
    {"save", (PyCFunction)loader_save, METH_NOARGS, NULL},
    {"set_epoch", (PyCFunction)loader_set_epoch, METH_VARARGS, NULL},
    {"show_epoch", (PyCFunction)loader_show_epoch, METH_VARARGS, NULL},
    {"set_mixing", (PyCFunction)loader_set_mixing, METH_O, NULL},
    {"set_stream", (PyCFunction)loader_set_stream, METH_O, NULL},
    {"begin_step", (PyCFunction)loader_begin_step, METH_NOARGS, NULL},
    {"end_step", (PyCFunction)loader_end_step, METH_NOARGS, NULL},
    {"stats", (PyCFunction)loader_stats, METH_NOARGS, NULL},
    {"supply_indices", (PyCFunction)loader_supply_indices, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, loader_new},
    {Py_tp_dealloc, loader_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec loader_spec = {"feedd._native.Loader", sizeof(struct loader), 0, Py_TPFLAGS_DEFAULT,
                           slots};

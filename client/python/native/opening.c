/* Opens a loader without the GIL, taking it back to look for signals and to report progress. */
#include "client/python/native/native.h"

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

static void report_progress(void *context, uint64_t count)
{
    struct opening *opening = context;
    PyEval_RestoreThread(opening->thread);
    if (!PyErr_Occurred())
        Py_DecRef(PyObject_CallFunction(opening->progress, "K", (unsigned long long)count));
    opening->thread = PyEval_SaveThread();
}

bool open_handle(struct feedd_options options, PyObject *sources, struct feedd_loader **handle)
{
    AUTO(reference) PyObject *module = PyImport_ImportModule("feedd._progress");
    AUTO(reference)
    PyObject *progress = module ? PyObject_CallMethod(module, "Progress", "O", sources) : NULL;
    if (!progress)
        return false;
    struct opening opening = {PyEval_SaveThread(), progress};
    options.interrupted = exception_was_raised;
    options.progress = report_progress;
    options.context = &opening;
    int result = feedd_loader_open(&options, handle);
    PyEval_RestoreThread(opening.thread);
    if (result < 0 && !PyErr_Occurred())
        raise_feedd_error(result);
    return !PyErr_Occurred();
}

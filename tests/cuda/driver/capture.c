#include "tests/cuda/driver/capture.h"

#include <stdlib.h>

#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/stream.h"

static LIST_HEAD(, capture) captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct capture *capture_find(uint64_t id)
{
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (capture->id == id)
            return capture;
    return NULL;
}

static bool bars_this_thread(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_bar_unsafe_call(void)
{
    bool barred = false;
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (bars_this_thread(capture))
            barred = capture->invalidated = true;
    if (barred)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "unsafe during a graph capture");
    return CUDA_SUCCESS;
}

static struct stream *as_capturing_stream(struct object *object)
{
    struct stream *stream = (struct stream *)object;
    return object->kind == KIND_STREAM && stream->capture ? stream : NULL;
}

CUresult capture_bar_context_call(const struct context *context)
{
    bool barred = false;
    struct object *object;
    LIST_FOREACH (object, &objects, link) {
        const struct stream *stream = as_capturing_stream(object);
        if (stream && object->context == context)
            barred = stream->capture->invalidated = true;
    }
    if (barred)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the context has a graph capture");
    return CUDA_SUCCESS;
}

static bool blocks_legacy_stream(struct object *object)
{
    const struct stream *stream = as_capturing_stream(object);
    return stream && stream->kind == LANE_BLOCKING && object->context == context_current();
}

CUresult capture_bar_legacy_stream(void)
{
    bool barred = false;
    struct object *object;
    LIST_FOREACH (object, &objects, link)
        if (blocks_legacy_stream(object))
            barred = ((struct stream *)object)->capture->invalidated = true;
    if (barred)
        return violation(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                         "the legacy stream is used while a blocking stream is captured");
    return CUDA_SUCCESS;
}

static CUresult check_mode(CUstreamCaptureMode mode)
{
    if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return violation(CUDA_ERROR_INVALID_VALUE, "%d is not a capture mode", mode);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER(NEEDS_INIT);
    TRY(check_mode(*mode));
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    ENTER(NEEDS_CONTEXT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    struct object *object;
    LIST_FOREACH (object, &objects, link)
        if (stream->kind == LANE_LEGACY && blocks_legacy_stream(object))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT; /* an answer, which harms no capture */

    if (!stream->capture)
        *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->invalidated)
        *captureStatus = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *captureStatus = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    ENTER(NEEDS_CONTEXT);
    struct stream *stream;
    TRY(check_mode(mode));
    TRY(stream_find(hStream, &stream));
    if (stream->kind == LANE_LEGACY)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    if (stream->capture)
        return violation(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured");

    struct capture *capture = malloc(sizeof(*capture));
    if (!capture)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *capture =
        (struct capture){.id = ++last_id, .origin = stream, .mode = mode, .thread = pthread_self()};
    LIST_INSERT_HEAD(&captures, capture, link);
    stream->capture = capture;
    return CUDA_SUCCESS;
}

/* Frees the capture and its streams, and says whether it makes a graph. */
static CUresult conclude(struct capture *capture)
{
    bool unjoined = false, invalidated = capture->invalidated;
    struct object *object;
    LIST_FOREACH (object, &objects, link) {
        struct stream *stream = as_capturing_stream(object);
        if (stream && stream->capture == capture) {
            unjoined |= stream != capture->origin && stream->joined < stream->captured;
            stream->capture = NULL;
            stream->captured = stream->joined = 0;
        }
    }
    LIST_REMOVE(capture, link);
    free(capture);
    if (invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (unjoined)
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not joined again");
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    ENTER(NEEDS_CONTEXT);
    struct stream *stream;
    TRY(stream_find(hStream, &stream));
    *phGraph = NULL;
    struct capture *capture = stream->capture;
    if (!capture)
        return violation(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (capture->origin != stream) {
        capture->invalidated = true;
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "it began on another stream");
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return violation(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "it began in another thread");

    TRY(conclude(capture));
    const struct object *graph = object_new(KIND_GRAPH, sizeof(*graph));
    if (!graph)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *phGraph = graph->handle;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    ENTER(NEEDS_INIT);
    struct object *graph = object_require(KIND_GRAPH, hGraph, NULL);
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    object_free(graph);
    return CUDA_SUCCESS;
}

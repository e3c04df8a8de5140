/* An event remembers the point in the queue, or in a capture, where it was last recorded. */
#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/settings.h"
#include "tests/cuda/driver/stream.h"

struct mark {
    uint64_t ticket;  /* 0 if never recorded, or captured */
    uint64_t capture; /* its id, or 0 */
    CUstream stream;
    uint64_t captured; /* by that stream until then */
};

struct event {
    struct object object;
    struct mark mark;
};

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    if (Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return violation(CUDA_ERROR_INVALID_VALUE, "flags %#x are not simulated", Flags);
    const struct event *event = object_new(KIND_EVENT, sizeof(*event));
    if (!event)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *phEvent = event->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    ENTER(NEEDS_CONTEXT);
    struct event *event = object_require(KIND_EVENT, hEvent, context_current());
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    object_free(&event->object);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    struct event *event = object_require(KIND_EVENT, hEvent, context_current());
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    struct stream *stream;
    TRY(stream_for_work(hStream, &stream));
    struct mark mark = {.capture = stream->capture ? stream->capture->id : 0,
                        .stream = stream->object.handle,
                        .captured = stream->captured};
    TRY(stream_submit(stream, (struct work){0}, &mark.ticket));
    event->mark = mark;
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    ENTER(NEEDS_INIT);
    if (settings.driver_version < 12050)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct context *context;
    TRY(context_find(hCtx, &context));
    struct event *event = object_require(KIND_EVENT, hEvent, context);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(capture_bar_context_call(context));
    struct mark mark = {0};
    TRY(queue_add((struct work){.lane = whole_context(context)}, &mark.ticket));
    event->mark = mark;
    return CUDA_SUCCESS;
}

static CUresult ticket_to_watch(CUevent handle, uint64_t *ticket)
{
    const struct event *event = object_require(KIND_EVENT, handle, context_current());
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (event->mark.capture) {
        struct capture *capture = capture_find(event->mark.capture);
        if (capture)
            capture->invalidated = true;
        return violation(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
    }
    *ticket = event->mark.ticket;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER(NEEDS_NO_CAPTURE);
    uint64_t ticket;
    TRY(ticket_to_watch(hEvent, &ticket));
    return queue_is_done(ticket) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER(NEEDS_NO_CAPTURE);
    uint64_t ticket;
    TRY(ticket_to_watch(hEvent, &ticket));
    return queue_wait(ticket);
}

/* Waiting for a captured event draws a stream into that capture, or joins two of its branches. */
static CUresult wait_for_captured(struct stream *stream, const struct mark *mark)
{
    struct capture *capture = capture_find(mark->capture);
    if (!capture)
        return violation(CUDA_ERROR_CAPTURED_EVENT, "the event's capture has ended");
    if (stream->kind == LANE_LEGACY) {
        capture->invalidated = true;
        return violation(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot capture");
    }
    if (stream->capture && stream->capture != capture) {
        capture->invalidated = stream->capture->invalidated = true;
        return violation(CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event is of another capture");
    }
    stream->capture = capture;
    struct stream *source = object_find(KIND_STREAM, mark->stream);
    if (source && source != stream && mark->captured > source->joined) {
        source->joined = mark->captured;
        stream->captured += source != capture->origin; /* it now answers for that work */
    }
    return stream_submit(stream, (struct work){0}, NULL);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    struct stream *stream;
    TRY(stream_for_work(hStream, &stream));
    const struct event *event = object_require(KIND_EVENT, hEvent, NULL);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (Flags && (Flags != CU_EVENT_WAIT_EXTERNAL || !stream->capture))
        return violation(CUDA_ERROR_INVALID_VALUE, "flags %#x are not valid here", Flags);
    if (event->mark.capture && !Flags)
        return wait_for_captured(stream, &event->mark);
    if (stream->capture && event->mark.ticket && !Flags) {
        stream->capture->invalidated = true;
        return violation(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture waits for outside work");
    }
    return stream_submit(stream, (struct work){.after = event->mark.ticket}, NULL);
}

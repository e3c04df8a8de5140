#include "tests/cuda/driver/stream.h"

#include <unistd.h>

#include "tests/cuda/driver/call.h"

static struct stream *stream_new(enum lane_kind kind, pid_t thread)
{
    struct stream *stream = object_new(KIND_STREAM, sizeof(*stream));
    if (stream) {
        stream->kind = kind;
        stream->thread = thread;
    }
    return stream;
}

static struct stream *default_stream(enum lane_kind kind, pid_t thread)
{
    struct object *object;
    LIST_FOREACH (object, &objects, link) {
        struct stream *stream = (struct stream *)object;
        if (object->kind == KIND_STREAM && object->context == context_current() &&
            stream->kind == kind && stream->thread == thread)
            return stream;
    }
    return stream_new(kind, thread);
}

static struct lane lane_of(const struct stream *stream)
{
    return (struct lane){stream->object.context, stream->kind, stream->object.handle};
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    if (!handle || handle == CU_STREAM_LEGACY)
        *stream = default_stream(LANE_LEGACY, 0);
    else if (handle == CU_STREAM_PER_THREAD)
        *stream = default_stream(LANE_BLOCKING, gettid());
    else
        *stream = object_require(KIND_STREAM, handle, context_current());
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult stream_for_work(CUstream handle, struct stream **stream)
{
    TRY(stream_find(handle, stream));
    return (*stream)->kind == LANE_LEGACY ? capture_bar_legacy_stream() : CUDA_SUCCESS;
}

CUresult stream_submit(struct stream *stream, struct work work, uint64_t *ticket)
{
    if (stream->capture) {
        stream->captured += work.size || work.duration_ns;
        return stream->capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    }
    work.lane = lane_of(stream);
    return queue_add(work, ticket);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    if (Flags & ~CU_STREAM_NON_BLOCKING)
        return violation(CUDA_ERROR_INVALID_VALUE, "flags %#x are not valid", Flags);
    const struct stream *stream = stream_new(Flags ? LANE_NON_BLOCKING : LANE_BLOCKING, 0);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *phStream = stream->object.handle;
    return CUDA_SUCCESS;
}

static CUresult check_not_capturing(const struct stream *stream)
{
    if (!stream->capture)
        return CUDA_SUCCESS;
    stream->capture->invalidated = true;
    return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

CUresult cuStreamDestroy(CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    struct stream *stream = object_require(KIND_STREAM, hStream, context_current());
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_not_capturing(stream));
    object_free(&stream->object);
    return CUDA_SUCCESS;
}

static CUresult lane_to_watch(CUstream handle, struct lane *lane)
{
    struct stream *stream;
    TRY(stream_for_work(handle, &stream));
    TRY(check_not_capturing(stream));
    *lane = lane_of(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct lane lane;
    TRY(lane_to_watch(hStream, &lane));
    return queue_is_busy(lane) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct lane lane;
    TRY(lane_to_watch(hStream, &lane));
    return queue_is_busy(lane) ? queue_finish((struct work){.lane = lane}) : CUDA_SUCCESS;
}

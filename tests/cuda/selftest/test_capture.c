#include <pthread.h>

#include "tests/cuda/selftest/fixture.h"

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED
#define UNSUPPORTED CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
#define INVALIDATED CUDA_ERROR_STREAM_CAPTURE_INVALIDATED

static const struct meeting {
    CUstreamCaptureMode capture, caller;
    bool same_thread, barred;
} MEETINGS[] = {
    {GLOBAL, GLOBAL, true, true},    {GLOBAL, GLOBAL, false, true},  {GLOBAL, LOCAL, true, true},
    {GLOBAL, LOCAL, false, false},   {GLOBAL, RELAXED, true, false}, {LOCAL, GLOBAL, true, true},
    {GLOBAL, RELAXED, false, false}, {LOCAL, GLOBAL, false, false},  {RELAXED, GLOBAL, true, false},
};

static CUresult end_capture(CUstream stream)
{
    CUgraph graph;
    return cuStreamEndCapture(stream, &graph) ?: cuGraphDestroy(graph);
}

static CUstreamCaptureStatus status_of(CUstream stream)
{
    CUstreamCaptureStatus status;
    OK(cuStreamIsCapturing(stream, &status));
    return status;
}

static void *query_event(void *argument)
{
    const struct meeting *meeting = argument;
    CUstreamCaptureMode mode = meeting->caller;
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    RETURNS(GLOBAL, mode);
    if (meeting->barred)
        REFUSED(UNSUPPORTED, cuEventQuery(gpu.event), "unsafe");
    else
        OK(cuEventQuery(gpu.event));
    return NULL;
}

static void run_in_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, function, argument));
    OK(pthread_join(thread, NULL));
}

START_TEST(modes_decide_who_may_make_unsafe_calls)
{
    struct meeting meeting = MEETINGS[_i];
    start_gpu();
    OK(cuStreamBeginCapture(gpu.stream, meeting.capture));
    if (meeting.same_thread)
        query_event(&meeting);
    else
        run_in_thread(query_event, &meeting);
    RETURNS(meeting.barred ? INVALIDATED : CUDA_SUCCESS, end_capture(gpu.stream));
}
END_TEST

START_TEST(allocating_and_waiting_are_unsafe)
{
    start_gpu();
    CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address;
    void *pointer;
    char byte;
    OK(cuStreamBeginCapture(gpu.stream, GLOBAL));
    REFUSED(UNSUPPORTED, cuMemAlloc(&address, 1), "unsafe");
    RETURNS(CU_STREAM_CAPTURE_STATUS_INVALIDATED, status_of(gpu.stream));
    REFUSED(UNSUPPORTED, cuMemFree(gpu.slot), "unsafe");
    REFUSED(UNSUPPORTED, cuMemAllocHost(&pointer, 1), "unsafe");
    REFUSED(UNSUPPORTED, cuMemFreeHost(gpu.pinned), "unsafe");
    REFUSED(UNSUPPORTED, cuMemHostRegister(&byte, 1, 0), "unsafe");
    REFUSED(UNSUPPORTED, cuMemHostUnregister(&byte), "unsafe");
    REFUSED(UNSUPPORTED, cuMemcpyDtoH(&byte, gpu.slot, 1), "unsafe");
    REFUSED(UNSUPPORTED, cuStreamQuery(other), "unsafe");
    REFUSED(UNSUPPORTED, cuStreamSynchronize(other), "unsafe");
    REFUSED(UNSUPPORTED, cuEventSynchronize(gpu.event), "unsafe");
    RETURNS(INVALIDATED, cuEventRecord(gpu.event, gpu.stream));
}
END_TEST

#define SPOILS_CAPTURE(stream, code, call, reason) \
    do {                                           \
        OK(cuStreamBeginCapture(stream, RELAXED)); \
        REFUSED(code, call, reason);               \
        RETURNS(INVALIDATED, end_capture(stream)); \
    } while (0)

START_TEST(some_calls_are_barred_in_every_mode)
{
    start_gpu();
    CUstream stream = gpu.stream, blocking = new_stream(CU_STREAM_DEFAULT);
    SPOILS_CAPTURE(stream, UNSUPPORTED, cuCtxSynchronize(), "has a graph capture");
    SPOILS_CAPTURE(stream, UNSUPPORTED, cuCtxRecordEvent(gpu.context, gpu.event), "has a graph");
    SPOILS_CAPTURE(stream, UNSUPPORTED, cuStreamSynchronize(stream), "being captured");
    SPOILS_CAPTURE(stream, UNSUPPORTED, cuStreamDestroy(stream), "being captured");
    SPOILS_CAPTURE(blocking, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuEventRecord(gpu.event, NULL),
                   "legacy");
    OK(cuEventRecord(gpu.event, NULL));
    SPOILS_CAPTURE(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                   cuStreamWaitEvent(stream, gpu.event, 0), "outside work");
    SPOILS_CAPTURE(stream, CUDA_ERROR_CAPTURED_EVENT,
                   cuEventRecord(gpu.event, stream) ?: cuEventQuery(gpu.event), "in a capture");
    REFUSED(UNSUPPORTED, cuStreamBeginCapture(NULL, RELAXED), "legacy");
}
END_TEST

START_TEST(captured_work_does_not_run_but_other_work_does)
{
    start_gpu();
    gpu.pinned[0] = 1;
    OK(cuStreamBeginCapture(gpu.stream, GLOBAL));
    RETURNS(CU_STREAM_CAPTURE_STATUS_ACTIVE, status_of(gpu.stream));
    OK(cuMemcpyHtoDAsync(gpu.slot, gpu.pinned, 1, gpu.stream));
    OK(cuMemcpyHtoDAsync(gpu.slot + 1, gpu.pinned, 1, NULL));
    OK(cuEventRecord(gpu.event, gpu.stream));
    OK(end_capture(gpu.stream));
    RETURNS(CU_STREAM_CAPTURE_STATUS_NONE, status_of(gpu.stream));
    OK(cuCtxSynchronize());
    RETURNS(0, first_byte(gpu.slot));
    RETURNS(1, first_byte(gpu.slot + 1));
    REFUSED(CUDA_ERROR_CAPTURED_EVENT, cuEventQuery(gpu.event), "in a capture");
}
END_TEST

static void fork_capture(CUstream branch)
{
    OK(cuStreamBeginCapture(gpu.stream, GLOBAL));
    OK(cuEventRecord(gpu.event, gpu.stream));
    OK(cuStreamWaitEvent(branch, gpu.event, 0));
    RETURNS(CU_STREAM_CAPTURE_STATUS_ACTIVE, status_of(branch));
    OK(cuMemcpyHtoDAsync(gpu.slot, gpu.pinned, 1, branch));
}

START_TEST(a_branch_of_a_capture_must_join_it_again)
{
    start_gpu();
    CUstream branch = new_stream(CU_STREAM_NON_BLOCKING);
    fork_capture(branch);
    REFUSED(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, end_capture(gpu.stream), "not joined");
    fork_capture(branch);
    OK(cuEventRecord(gpu.event, branch));
    OK(cuStreamWaitEvent(gpu.stream, gpu.event, 0));
    OK(end_capture(gpu.stream));
}
END_TEST

static void *end_from_another_thread(void *stream)
{
    OK(cuCtxSetCurrent(gpu.context));
    REFUSED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, end_capture(stream), "another thread");
    return NULL;
}

START_TEST(a_capture_ends_in_its_own_thread)
{
    start_gpu();
    OK(cuStreamBeginCapture(gpu.stream, GLOBAL));
    run_in_thread(end_from_another_thread, gpu.stream);
}
END_TEST

void add_capture_tests(TCase *tests)
{
    tcase_add_loop_test(tests, modes_decide_who_may_make_unsafe_calls, 0, ARRAY_SIZE(MEETINGS));
    tcase_add_test(tests, allocating_and_waiting_are_unsafe);
    tcase_add_test(tests, some_calls_are_barred_in_every_mode);
    tcase_add_test(tests, captured_work_does_not_run_but_other_work_does);
    tcase_add_test(tests, a_branch_of_a_capture_must_join_it_again);
    tcase_add_test(tests, a_capture_ends_in_its_own_thread);
}

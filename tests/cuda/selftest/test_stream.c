#include <stdlib.h>

#include "tests/cuda/selftest/fixture.h"

#define NOT_READY CUDA_ERROR_NOT_READY

static void upload_after_a_while(CUstream stream, unsigned char byte)
{
    gpu.pinned[0] = byte;
    spin(stream, A_WHILE_NS);
    OK(cuMemcpyHtoDAsync(gpu.slot, gpu.pinned, 1, stream));
}

static unsigned char download_on(CUstream stream)
{
    OK(cuMemcpyDtoHAsync(gpu.pinned + 64, gpu.slot, 1, stream));
    OK(cuStreamSynchronize(stream));
    return gpu.pinned[64];
}

START_TEST(a_copy_reads_and_writes_when_it_ends)
{
    setenv("CUDA_SIM_DELAY_US", "300000", 1);
    start_gpu();
    CUstream stream = _i ? gpu.stream : NULL;
    gpu.pinned[0] = 1;
    OK(cuMemcpyHtoDAsync(gpu.slot, gpu.pinned, 1, stream));
    OK(cuMemcpyDtoHAsync(gpu.pinned + 64, gpu.slot, 1, stream));
    gpu.pinned[0] = 2;
    RETURNS(0, gpu.pinned[64]);
    RETURNS(NOT_READY, cuStreamQuery(stream));
    OK(cuStreamSynchronize(stream));
    OK(cuStreamQuery(stream));
    RETURNS(2, gpu.pinned[64]);
}
END_TEST

START_TEST(only_blocking_streams_keep_order_with_the_legacy_one)
{
    start_gpu();
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    upload_after_a_while(NULL, 1);
    RETURNS(0, download_on(gpu.stream));
    RETURNS(1, download_on(blocking));
    upload_after_a_while(CU_STREAM_PER_THREAD, 2);
    RETURNS(1, download_on(blocking));
    RETURNS(2, first_byte(gpu.slot));
    upload_after_a_while(gpu.stream, 3);
    RETURNS(2, first_byte(gpu.slot));
}
END_TEST

START_TEST(an_event_marks_the_work_before_its_last_record)
{
    start_gpu();
    OK(cuEventQuery(gpu.event));
    upload_after_a_while(gpu.stream, 1);
    OK(cuEventRecord(gpu.event, gpu.stream));
    spin(gpu.stream, FOREVER_NS);
    RETURNS(NOT_READY, cuEventQuery(gpu.event));

    CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamWaitEvent(other, gpu.event, 0));
    OK(cuEventRecord(gpu.event, gpu.stream));
    RETURNS(1, download_on(other));
    RETURNS(NOT_READY, cuEventQuery(gpu.event));
}
END_TEST

START_TEST(a_context_waits_for_all_its_streams_even_destroyed_ones)
{
    start_gpu();
    upload_after_a_while(gpu.stream, 1);
    OK(cuCtxSynchronize());
    RETURNS(1, first_byte(gpu.slot));

    upload_after_a_while(gpu.stream, 2);
    OK(cuStreamDestroy(gpu.stream));
    OK(cuCtxRecordEvent(gpu.context, gpu.event));
    spin(new_stream(CU_STREAM_NON_BLOCKING), FOREVER_NS);
    RETURNS(1, first_byte(gpu.slot));
    OK(cuEventSynchronize(gpu.event));
    RETURNS(2, first_byte(gpu.slot));
}
END_TEST

START_TEST(handles_serve_one_live_context)
{
    start_gpu();
    CUcontext popped;
    OK(cuCtxPopCurrent(&popped));
    ck_assert_ptr_eq(popped, gpu.context);
    REFUSED(CUDA_ERROR_INVALID_CONTEXT, cuEventQuery(gpu.event), "no context");

    enter_device(1);
    REFUSED(CUDA_ERROR_INVALID_HANDLE, cuStreamQuery(gpu.stream), "another context");
    REFUSED(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(gpu.event, NULL), "another context");
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuMemFree(gpu.slot), "another context");
    OK(cuStreamWaitEvent(NULL, gpu.event, 0));

    OK(cuCtxPushCurrent(gpu.context));
    OK(cuEventDestroy(gpu.event));
    REFUSED(CUDA_ERROR_INVALID_HANDLE, cuEventQuery(gpu.event), "destroyed");
    OK(cuDevicePrimaryCtxRelease(0));
    REFUSED(CUDA_ERROR_INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0), "not retained");
    REFUSED(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuStreamQuery(gpu.stream), "context is destroyed");
    enter_device(0);
    REFUSED(CUDA_ERROR_INVALID_HANDLE, cuStreamQuery(gpu.stream), "destroyed");
}
END_TEST

void add_stream_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_copy_reads_and_writes_when_it_ends, 0, 2);
    tcase_add_test(tests, only_blocking_streams_keep_order_with_the_legacy_one);
    tcase_add_test(tests, an_event_marks_the_work_before_its_last_record);
    tcase_add_test(tests, a_context_waits_for_all_its_streams_even_destroyed_ones);
    tcase_add_test(tests, handles_serve_one_live_context);
}

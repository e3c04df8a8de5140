/* Initialisation, settings and records. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/selftest/fixture.h"

static const char *calls(void)
{
    char name[32];
    snprintf(name, sizeof(name), "calls.%d", getpid());
    return record(name);
}

static const char *line_of_this_process(const char *text)
{
    static char line[64];
    snprintf(line, sizeof(line), "%d %s\n", getpid(), text);
    return line;
}

START_TEST(without_a_folder_there_is_no_device)
{
    unsetenv("CUDA_SIM_DIR");
    int count = -1;
    RETURNS(CUDA_ERROR_NO_DEVICE, cuInit(0));
    RETURNS(cudaErrorNoDevice, cudaGetDeviceCount(&count));
    ck_assert_str_eq(cudaGetErrorName(cudaGetLastError()), "cudaErrorNoDevice");
    OK(cudaGetLastError());
}
END_TEST

START_TEST(calls_need_a_good_initialisation)
{
    int count;
    REFUSED(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&count), "before cuInit");
    setenv("CUDA_SIM_FAIL", "cuInit:1", 1);
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuInit(0), "CUDA_SIM_FAIL is malformed");
}
END_TEST

START_TEST(a_forked_child_can_do_nothing)
{
    int count, status;
    OK(cudaGetDeviceCount(&count));
    for (int use_runtime = 0; use_runtime < 2; use_runtime++) {
        pid_t child = fork();
        if (child == 0)
            _exit(use_runtime ? (int)cudaSetDevice(0) : (int)cuInit(0));
        RETURNS(child, waitpid(child, &status, 0));
        REFUSED(3, WEXITSTATUS(status), "after fork");
    }
}
END_TEST

START_TEST(visible_devices_are_renumbered)
{
    setenv("CUDA_SIM_DEVICES", "4", 1);
    setenv("CUDA_SIM_NUMA", "0,0,1,1", 1);
    setenv("CUDA_SIM_PCI", "a,b,c,d", 1);
    setenv("CUDA_SIM_MPS", "1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "3,GPU-10111213-1415-1617-1819-1a1b1c1d1e1f,7,0", 1);
    int value;
    OK(cudaGetDeviceCount(&value));
    RETURNS(2, value);
    struct cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, 1));
    ck_assert_str_eq(properties.name, "Simulated GPU 1");
    RETURNS(0x1f, properties.uuid.bytes[15]);
    RETURNS(cudaErrorInvalidDevice, cudaSetDevice(2));

    char bus_id[16];
    OK(cuDeviceGetPCIBusId(bus_id, sizeof(bus_id), 0));
    ck_assert_str_eq(bus_id, "d");
    OK(cuDeviceGetAttribute(&value, ATTRIBUTE_HOST_NUMA_ID, 0));
    RETURNS(1, value);
    OK(cuDeviceGetAttribute(&value, ATTRIBUTE_HOST_NUMA_ID, 1));
    RETURNS(0, value);
    OK(cuDeviceGetAttribute(&value, ATTRIBUTE_MPS_ENABLED, 0));
    RETURNS(1, value);
    ck_assert_str_eq(record("contexts"), "");
}
END_TEST

START_TEST(an_old_driver_lacks_features)
{
    setenv("CUDA_SIM_DRIVER_VERSION", "11080", 1);
    int count = -1;
    RETURNS(35, cudaGetDeviceCount(&count));
    RETURNS(-1, count);
    RETURNS(35, cudaGetLastError());
    RETURNS(35, cudaGetLastError());
    start_gpu();
    RETURNS(CUDA_ERROR_NOT_SUPPORTED, cuCtxRecordEvent(gpu.context, gpu.event));
}
END_TEST

START_TEST(calls_and_contexts_are_recorded)
{
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    static char bytes[100];
    CUdeviceptr slot;
    OK(cudaHostRegister(bytes, sizeof(bytes), 0));
    OK(cuMemAlloc(&slot, SLOT_BYTES));
    OK(cudaMemcpyAsync(as_pointer(slot), bytes, 100, cudaMemcpyHostToDevice, NULL));
    OK(cuMemcpyHtoDAsync(slot, bytes, 7, NULL));
    ck_assert_str_eq(calls(),
                     "cudaHostRegister\ncuMemAlloc\ncudaMemcpyAsync 100\ncuMemcpyHtoDAsync 7\n");
    ck_assert_str_eq(record("contexts"), line_of_this_process("1"));
}
END_TEST

START_TEST(the_nth_call_fails_once)
{
    setenv("CUDA_SIM_FAIL", _i ? "cuMemAlloc:2:2" : "*:3:2", 1);
    CUdeviceptr slot;
    OK(cudaSetDevice(0));
    OK(cuMemAlloc(&slot, 1));
    RETURNS(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&slot, 1));
    OK(cuMemAlloc(&slot, 1));
    ck_assert_str_eq(record("faults"), line_of_this_process("cuMemAlloc"));
}
END_TEST

START_TEST(a_sticky_error_fails_every_later_call)
{
    setenv("CUDA_SIM_FAIL", "cudaEventSynchronize:1:700", 1);
    start_gpu();
    RETURNS(700, cudaEventSynchronize(gpu.event));
    RETURNS(700, cudaGetLastError());
    RETURNS(700, cudaGetLastError());
    RETURNS(700, cudaDeviceReset());
    RETURNS(700, cuMemFree(gpu.slot));
    const char *name;
    OK(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &name));
    ck_assert_str_eq(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
END_TEST

void add_process_tests(TCase *tests)
{
    tcase_add_test(tests, without_a_folder_there_is_no_device);
    tcase_add_test(tests, calls_need_a_good_initialisation);
    tcase_add_test(tests, a_forked_child_can_do_nothing);
    tcase_add_test(tests, visible_devices_are_renumbered);
    tcase_add_test(tests, an_old_driver_lacks_features);
    tcase_add_test(tests, calls_and_contexts_are_recorded);
    tcase_add_loop_test(tests, the_nth_call_fails_once, 0, 2);
    tcase_add_test(tests, a_sticky_error_fails_every_later_call);
}

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/selftest/fixture.h"

#define INVALID CUDA_ERROR_INVALID_VALUE
#define WRITABLE (PROT_READ | PROT_WRITE)

START_TEST(the_host_cannot_read_a_device_address)
{
    start_gpu();
    int ends[2];
    OK(pipe(ends));
    /* The kernel reads it for us, since a sanitizer would take the signal. */
    RETURNS(1, write(ends[1], gpu.pinned, 1));
    RETURNS(-1, write(ends[1], as_pointer(gpu.slot), 1));
}
END_TEST

START_TEST(device_memory_runs_out)
{
    setenv("CUDA_SIM_MEMORY_MB", "20", 1);
    start_gpu();
    ck_assert_uint_eq(free_bytes(), 2 * MIB);
    CUdeviceptr address;
    RETURNS(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&address, 4 * MIB));
    OK(cuMemFree(gpu.slot));
    REFUSED(INVALID, cuMemFree(gpu.slot), "not the start");
    OK(cuMemAlloc(&address, 4 * MIB));
}
END_TEST

START_TEST(copies_stay_within_pinned_and_device_memory)
{
    start_gpu();
    char pageable[8] = {0};
    CUstream stream = gpu.stream;
    REFUSED(INVALID, cuMemcpyHtoDAsync(gpu.slot, pageable, 8, stream), "not pinned");
    REFUSED(INVALID, cuMemcpyDtoHAsync(pageable, gpu.slot, 8, stream), "not pinned");
    REFUSED(INVALID, cudaMemcpyAsync(as_pointer(gpu.slot), pageable, 8, cudaMemcpyDefault, stream),
            "not pinned");
    REFUSED(INVALID, cuMemcpyDtoDAsync(gpu.slot, (uintptr_t)gpu.pinned, 8, stream), "not device");
    REFUSED(INVALID, cuMemcpyHtoDAsync(gpu.slot + 1, gpu.pinned, SLOT_BYTES, stream), "bounds");
    REFUSED(INVALID, cuMemcpyHtoDAsync(gpu.slot, gpu.pinned + 1, SLOT_BYTES, stream), "bounds");
    REFUSED(INVALID, cuMemcpyDtoDAsync(gpu.slot + 7, gpu.slot, 8, stream), "overlap");
    OK(cuMemcpyDtoDAsync(gpu.slot + 8, gpu.slot, 8, stream));
    OK(cuMemcpyHtoDAsync(gpu.slot, gpu.pinned, SLOT_BYTES, stream));
}
END_TEST

START_TEST(memory_is_registered_once)
{
    start_gpu();
    char *pages = map_pages(MIB, WRITABLE), *half = pages + MIB / 2;
    unsigned type = 0, flags;
    RETURNS(INVALID, cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (size_t)half));
    OK(cuMemHostRegister(half, MIB / 2, 0));
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (size_t)half));
    RETURNS(CU_MEMORYTYPE_HOST, type);
    RETURNS(INVALID, cuMemHostGetFlags(&flags, half));
    OK(cuMemHostGetFlags(&flags, gpu.pinned));

    REFUSED(712, cuMemHostRegister(half, 1, 0), "already");
    REFUSED(712, cudaHostRegister(pages, MIB, 0), "already");
    REFUSED(713, cuMemHostUnregister(half + 1), "not the start");
    OK(cuMemHostUnregister(half));
    REFUSED(713, cudaHostUnregister(half), "not the start");
}
END_TEST

START_TEST(read_only_memory_needs_its_flag)
{
    start_gpu();
    void *pages = map_pages(MIB, PROT_READ);
    if (madvise(pages, 0, MADV_POPULATE_WRITE) == 0) /* Linux 5.14 */
        REFUSED(INVALID, cuMemHostRegister(pages, MIB, 0), "forbids");
    OK(cuMemHostRegister(pages, MIB, CU_MEMHOSTREGISTER_READ_ONLY));
    REFUSED(INVALID, cuMemcpyDtoHAsync(pages, gpu.slot, 1, gpu.stream), "read-only");
}
END_TEST

START_TEST(only_portable_memory_is_pinned_for_other_contexts)
{
    enter_device(1);
    void *local = map_pages(MIB, WRITABLE), *portable = map_pages(MIB, WRITABLE);
    OK(cuMemHostRegister(local, MIB, 0));
    OK(cuMemHostRegister(portable, MIB, CU_MEMHOSTREGISTER_PORTABLE));
    start_gpu();
    REFUSED(INVALID, cuMemcpyHtoDAsync(gpu.slot, local, 1, gpu.stream), "another context");
    OK(cuMemcpyHtoDAsync(gpu.slot, portable, 1, gpu.stream));
}
END_TEST

START_TEST(memory_that_queued_work_uses_stays)
{
    start_gpu();
    void *pages = map_pages(MIB, WRITABLE);
    OK(cuMemHostRegister(pages, MIB, 0));
    spin(gpu.stream, FOREVER_NS);
    OK(cuMemcpyHtoDAsync(gpu.slot, pages, 1, gpu.stream));
    OK(cuMemcpyDtoHAsync(gpu.pinned, gpu.slot, 1, gpu.stream));
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuMemFree(gpu.slot), "queued work");
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuMemFreeHost(gpu.pinned), "queued work");
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuMemHostUnregister(pages), "queued work");
    REFUSED(cudaErrorIllegalState, cudaDeviceReset(), "queued work");
}
END_TEST

START_TEST(registered_memory_stays_mapped)
{
    start_gpu();
    void *pages = map_pages(MIB, WRITABLE);
    OK(cuMemHostRegister(pages, MIB, 0));
    spin(gpu.stream, A_WHILE_NS);
    OK(cuMemcpyHtoDAsync(gpu.slot, pages, MIB, gpu.stream));
    OK(munmap(pages, MIB));
    OK(cuStreamSynchronize(gpu.stream));
    ck_assert(take_violation("unmapped under a queued copy"));
    REFUSED(INVALID, cuMemHostUnregister(pages), "unmapped while registered");
    REFUSED(INVALID, cuMemHostRegister(pages, MIB, 0), "not mapped");
}
END_TEST

START_TEST(a_file_truncated_after_pinning_raises_no_signal)
{
    start_gpu();
    int fd = memfd_create("ring", 0);
    OK(ftruncate(fd, MIB));
    void *pages = mmap(NULL, MIB, WRITABLE, MAP_SHARED, fd, 0);
    OK(cuMemHostRegister(pages, MIB, 0));
    OK(ftruncate(fd, 0));
    OK(cuMemcpyHtoDAsync(gpu.slot, pages, MIB, gpu.stream));
    OK(cuStreamSynchronize(gpu.stream));
    OK(cuMemHostUnregister(pages));
}
END_TEST

void add_memory_tests(TCase *tests)
{
    tcase_add_test(tests, the_host_cannot_read_a_device_address);
    tcase_add_test(tests, device_memory_runs_out);
    tcase_add_test(tests, copies_stay_within_pinned_and_device_memory);
    tcase_add_test(tests, memory_is_registered_once);
    tcase_add_test(tests, read_only_memory_needs_its_flag);
    tcase_add_test(tests, only_portable_memory_is_pinned_for_other_contexts);
    tcase_add_test(tests, memory_that_queued_work_uses_stays);
    tcase_add_test(tests, registered_memory_stays_mapped);
    tcase_add_test(tests, a_file_truncated_after_pinning_raises_no_signal);
}

#include "tests/cuda/selftest/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/cleanup.h"

struct fixture gpu;

static char machines[PATH_MAX / 2], machine[PATH_MAX];
static int machine_fd = -1;

CUcontext enter_device(CUdevice device)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

void start_gpu(void)
{
    gpu.context = enter_device(0);
    gpu.stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuEventCreate(&gpu.event, CU_EVENT_DISABLE_TIMING));
    OK(cuMemAlloc(&gpu.slot, SLOT_BYTES));
    OK(cuMemAllocHost((void **)&gpu.pinned, SLOT_BYTES));
}

void spin(CUstream stream, uint64_t nanoseconds)
{
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, "image"));
    OK(cuModuleGetFunction(&function, module, "feedd_spin"));
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&nanoseconds}, NULL));
}

unsigned char first_byte(CUdeviceptr address)
{
    unsigned char byte = 0xee;
    OK(cuMemcpyDtoH(&byte, address, 1));
    return byte;
}

size_t free_bytes(void)
{
    size_t available, total;
    OK(cuMemGetInfo(&available, &total));
    return available;
}

void *map_pages(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(pages, MAP_FAILED);
    return pages;
}

const char *record(const char *name)
{
    static char text[4096];
    AUTO_CLOSE int fd = openat(machine_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);
    text[MAX(length, 0)] = 0;
    return text;
}

bool take_violation(const char *reason)
{
    const char *lines = record("violations");
    unlinkat(machine_fd, "violations", 0);
    return strstr(lines, reason) && strchr(lines, '\n') == strrchr(lines, '\n');
}

static void make_root(void)
{
    snprintf(machines, sizeof(machines), "%s/cuda-simulator.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(machines));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    nftw(machines, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void make_machine(void)
{
    snprintf(machine, sizeof(machine), "%s/XXXXXX", machines);
    ck_assert_ptr_nonnull(mkdtemp(machine));
    machine_fd = open(machine, O_PATH | O_CLOEXEC);
    setenv("CUDA_SIM_DIR", machine, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
}

static void expect_no_violation(void)
{
    ck_assert_str_eq(record("violations"), "");
}

void add_tests(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, make_root, remove_root);
    tcase_add_checked_fixture(tests, make_machine, expect_no_violation);
    add_capture_tests(tests);
    add_ipc_tests(tests);
    add_memory_tests(tests);
    add_process_tests(tests);
    add_stream_tests(tests);
}

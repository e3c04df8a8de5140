#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/cuda/selftest/fixture.h"
#include "tests/cuda/selftest/peer.h"

#define LAZY CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

static pid_t peer;
static int peer_socket;
static struct message last;

static void start_peer(void)
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    OK(posix_spawn(&peer, PEER_PATH, &actions, NULL, (char *[]){PEER_PATH, NULL}, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    peer_socket = ends[0];
}

/* Waits only for its socket to close, which is all that the other side of feedd learns. */
static void kill_peer(void)
{
    char byte;
    OK(kill(peer, SIGKILL));
    OK(read(peer_socket, &byte, 1));
    close(peer_socket);
}

static int ask(enum verb verb, uint64_t value)
{
    last.verb = verb;
    last.value = value;
    RETURNS(sizeof(last), write(peer_socket, &last, sizeof(last)));
    RETURNS(sizeof(last), read(peer_socket, &last, sizeof(last)));
    return last.result;
}

static void export_to_peer(void)
{
    start_gpu();
    OK(cuIpcGetMemHandle(&last.handle, gpu.slot));
    start_peer();
}

static void peer_exports(void)
{
    start_peer();
    OK(ask(PEER_SET_DEVICE, 0));
    OK(ask(PEER_EXPORT, 0));
}

START_TEST(memory_crosses_processes_at_another_address)
{
    export_to_peer();
    OK(ask(PEER_OPEN, 0));
    ck_assert_uint_ne(last.value, gpu.slot);
    OK(ask(PEER_WRITE, 42));
    RETURNS(42, first_byte(gpu.slot));
}
END_TEST

START_TEST(memory_is_freed_only_after_every_open_is_closed)
{
    export_to_peer();
    OK(ask(PEER_OPEN, 0));
    uint64_t address = last.value;
    OK(ask(PEER_OPEN, 0));
    ck_assert_uint_eq(last.value, address);
    OK(ask(PEER_CLOSE, 0));
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuMemFree(gpu.slot), "an importer still has");
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuDevicePrimaryCtxRelease(0), "an importer still has");
    OK(ask(PEER_CLOSE, 0));
    OK(cuMemFree(gpu.slot));
    REFUSED(cudaErrorInvalidValue, ask(PEER_CLOSE, 0), "cudaIpcCloseMemHandle");

    OK(cuMemAlloc(&gpu.slot, SLOT_BYTES));
    RETURNS(cudaErrorInvalidResourceHandle, ask(PEER_OPEN, 0));
}
END_TEST

START_TEST(a_killed_importer_leaves_the_bytes_and_returns_its_context)
{
    export_to_peer();
    size_t before = free_bytes();
    OK(ask(PEER_OPEN, 0));
    OK(ask(PEER_WRITE, 42));
    ck_assert_uint_eq(free_bytes(), before - CONTEXT_BYTES);
    kill_peer();
    ck_assert_uint_eq(free_bytes(), before);
    RETURNS(42, first_byte(gpu.slot));
    OK(cuMemFree(gpu.slot));
}
END_TEST

START_TEST(a_killed_exporters_memory_lasts_until_it_is_closed)
{
    enter_device(0);
    size_t before = free_bytes();
    peer_exports();
    OK(ask(PEER_WRITE, 42));
    CUdeviceptr address;
    OK(cuIpcOpenMemHandle(&address, last.handle, LAZY));
    kill_peer();
    ck_assert_uint_eq(free_bytes(), before - SLOT_BYTES);
    RETURNS(42, first_byte(address));
    OK(cuIpcCloseMemHandle(address));
    ck_assert_uint_eq(free_bytes(), before);
    RETURNS(CUDA_ERROR_INVALID_HANDLE, cuIpcOpenMemHandle(&address, last.handle, LAZY));
}
END_TEST

START_TEST(bad_exports_are_refused)
{
    start_gpu();
    CUipcMemHandle handle;
    CUdeviceptr address;
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuIpcGetMemHandle(&handle, gpu.slot + 256), "not the start");
    OK(cuMemAlloc(&address, 3 * MIB));
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuIpcGetMemHandle(&handle, address), "2 MiB");
    OK(cuIpcGetMemHandle(&handle, gpu.slot));
    REFUSED(CUDA_ERROR_INVALID_CONTEXT, cuIpcOpenMemHandle(&address, handle, LAZY), "own");
}
END_TEST

START_TEST(bad_imports_are_refused)
{
    peer_exports();
    CUdeviceptr address;
    enter_device(1);
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuIpcOpenMemHandle(&address, last.handle, LAZY), "GPU");
    start_gpu();
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuIpcOpenMemHandle(&address, last.handle, 0), "flag");
    CUipcMemHandle damaged = last.handle;
    damaged.reserved[63] ^= 1;
    RETURNS(CUDA_ERROR_INVALID_HANDLE, cuIpcOpenMemHandle(&address, damaged, LAZY));

    OK(cuIpcOpenMemHandle(&address, last.handle, LAZY));
    REFUSED(CUDA_ERROR_INVALID_VALUE, cuMemFree(address), "not the start of allocated");
    spin(gpu.stream, FOREVER_NS);
    OK(cuMemcpyHtoDAsync(address, gpu.pinned, 1, gpu.stream));
    REFUSED(CUDA_ERROR_ILLEGAL_STATE, cuIpcCloseMemHandle(address), "queued work");
}
END_TEST

START_TEST(processes_may_number_a_gpu_differently)
{
    start_gpu();
    OK(cuIpcGetMemHandle(&last.handle, gpu.slot));
    setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
    start_peer();
    OK(ask(PEER_SET_DEVICE, 1));
    OK(ask(PEER_OPEN, 0));
}
END_TEST

START_TEST(ipc_can_be_refused)
{
    setenv("CUDA_SIM_IPC", "refuse", 1);
    export_to_peer();
    RETURNS(cudaErrorInvalidResourceHandle, ask(PEER_OPEN, 0));
}
END_TEST

START_TEST(ipc_can_open_other_memory)
{
    setenv("CUDA_SIM_IPC", "detached", 1);
    export_to_peer();
    OK(ask(PEER_OPEN, 0));
    OK(ask(PEER_WRITE, 42));
    OK(ask(PEER_READ, 0));
    RETURNS(42, last.value);
    RETURNS(0, first_byte(gpu.slot));
}
END_TEST

START_TEST(an_exclusive_gpu_has_one_context)
{
    setenv("CUDA_SIM_EXCLUSIVE", "1", 1);
    start_peer();
    OK(ask(PEER_SET_DEVICE, 0));
    int mode;
    OK(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, 0));
    RETURNS(cudaComputeModeExclusiveProcess, mode);
    RETURNS(46, cudaSetDevice(0));
    OK(cudaSetDevice(1));
    RETURNS(46, ask(PEER_SET_DEVICE, 1));
    OK(cudaDeviceReset());
    OK(ask(PEER_SET_DEVICE, 1));
    kill_peer();
    OK(cudaSetDevice(0));
}
END_TEST

void add_ipc_tests(TCase *tests)
{
    tcase_add_test(tests, memory_crosses_processes_at_another_address);
    tcase_add_test(tests, memory_is_freed_only_after_every_open_is_closed);
    tcase_add_test(tests, a_killed_importer_leaves_the_bytes_and_returns_its_context);
    tcase_add_test(tests, a_killed_exporters_memory_lasts_until_it_is_closed);
    tcase_add_test(tests, bad_exports_are_refused);
    tcase_add_test(tests, bad_imports_are_refused);
    tcase_add_test(tests, processes_may_number_a_gpu_differently);
    tcase_add_test(tests, ipc_can_be_refused);
    tcase_add_test(tests, ipc_can_open_other_memory);
    tcase_add_test(tests, an_exclusive_gpu_has_one_context);
}

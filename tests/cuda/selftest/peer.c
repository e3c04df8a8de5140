#include "tests/cuda/selftest/peer.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

static void *slot;

static int export_slot(CUipcMemHandle *handle)
{
    CUdeviceptr address = 0;
    CUresult result = cuMemAlloc(&address, 2 * MIB);
    slot = as_pointer(address);
    return result ?: cuIpcGetMemHandle(handle, address);
}

static int open_slot(struct message *message)
{
    cudaIpcMemHandle_t handle;
    memcpy(&handle, &message->handle, sizeof(handle));
    cudaError_t result = cudaIpcOpenMemHandle(&slot, handle, cudaIpcMemLazyEnablePeerAccess);
    message->value = (uintptr_t)slot;
    return result;
}

static int copy_byte(uint64_t *value, enum cudaMemcpyKind kind)
{
    static unsigned char byte;
    byte = *value;
    bool up = kind == cudaMemcpyHostToDevice;
    cudaError_t result = cudaHostRegister(&byte, 1, 0);
    result = result ?: cudaMemcpyAsync(up ? slot : &byte, up ? &byte : slot, 1, kind, NULL);
    result = result ?: cudaStreamSynchronize(NULL);
    *value = byte;
    return result ?: cudaHostUnregister(&byte);
}

static int answer(struct message *message)
{
    switch (message->verb) {
    case PEER_SET_DEVICE:
        return cudaSetDevice((int)message->value);
    case PEER_EXPORT:
        return export_slot(&message->handle);
    case PEER_OPEN:
        return open_slot(message);
    case PEER_WRITE:
        return copy_byte(&message->value, cudaMemcpyHostToDevice);
    case PEER_READ:
        return copy_byte(&message->value, cudaMemcpyDeviceToHost);
    case PEER_CLOSE:
        return cudaIpcCloseMemHandle(slot);
    }
    return -1;
}

int main(void)
{
    struct message message;
    while (read(STDIN_FILENO, &message, sizeof(message)) == sizeof(message)) {
        message.result = answer(&message);
        if (write(STDIN_FILENO, &message, sizeof(message)) != sizeof(message))
            return 1;
    }
    return 0;
}

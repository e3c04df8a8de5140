#include "gpu/gds.h"

#include <inttypes.h>

#include "common/util.h"
#include "gpu/import_private.h"
#include "gpu/libcufile.h"

struct gds {
    int ordinal;
    void *buffer;
    bool is_registered;
};

static int prepare_buffer(struct gds *gds, size_t size, struct error *error)
{
    void *buffer = NULL;
    if (runtime_check(runtime.cudaMalloc(&buffer, size), "allocate a buffer on the GPU", error) < 0)
        return error->code;
    gds->buffer = buffer;
    CUfileOpError result = cufile.cuFileBufRegister(buffer, size, 0).err;
    gds->is_registered = result == CU_FILE_SUCCESS;
    return cufile_check(result, "register a buffer on the GPU", error);
}

int gds_open(const struct import *import, size_t buffer_size, struct gds **opened,
             enum gds_mode *mode, struct error *error)
{
    struct gds *gds = calloc(1, sizeof(*gds));
    if (!gds)
        return fail_no_memory(error);
    gds->ordinal = import->ordinal;
    if (cufile_enter(import->ordinal, mode, error) < 0) {
        free(gds);
        return error->code;
    }
    int result = prepare_buffer(gds, buffer_size, error);
    if (result < 0)
        gds_close(gds);
    else
        *opened = gds;
    return result;
}

void gds_close(struct gds *gds)
{
    if (!gds)
        return;
    /* If cuFile cannot deregister the buffer, leave it to be freed with the context. */
    if (gds->is_registered && cufile.cuFileBufDeregister(gds->buffer).err != CU_FILE_SUCCESS)
        gds->buffer = NULL;
    if (gds->buffer)
        runtime.cudaFree(gds->buffer);
    cufile_leave(gds->ordinal);
    free(gds);
}

int gds_register(int fd, struct gds_handle **handle, struct error *error)
{
    CUfileDescr_t description = {.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD, .handle.fd = fd};
    CUfileHandle_t registered = NULL;
    CUfileOpError result = cufile.cuFileHandleRegister(&registered, &description).err;
    if (result == CU_FILE_SUCCESS)
        *handle = registered;
    return cufile_check(result, "use the file", error);
}

void gds_deregister(struct gds_handle *handle)
{
    cufile.cuFileHandleDeregister(handle);
}

int gds_read(const struct gds *gds, const struct gds_read *read, struct error *error)
{
    if (runtime_check(runtime.cudaSetDevice(gds->ordinal), "use the GPU", error) < 0)
        return error->code;
    uint64_t size = align_up(read->length, GDS_ALIGNMENT);
    for (uint64_t done = 0; done < read->length;) {
        ssize_t count = cufile.cuFileRead(read->handle, gds->buffer, size - done,
                                          (off_t)(read->file_offset + done),
                                          (off_t)(read->buffer_offset + done));
        if (count == -1)
            return fail(error, ENODEV, "cuFile cannot read the file: %m");
        if (count < 0)
            return cufile_check((CUfileOpError)-count, "read the file", error);
        done += (uint64_t)count;
        if (done < read->length && (count == 0 || done % GDS_ALIGNMENT))
            return fail(error, EIO, "the file ends at byte %" PRIu64, read->file_offset + done);
    }
    return 0;
}

int gds_move(const struct gds *gds, const struct import *import, const struct gds_move *moves,
             size_t count, struct error *error)
{
    cudaError_t result = cudaSuccess;
    for (const struct gds_move *move = moves; move < moves + count && !result; move++)
        result = runtime.cudaMemcpyAsync((uint8_t *)import->device_memory + move->device_offset,
                                         (uint8_t *)gds->buffer + move->buffer_offset, move->size,
                                         cudaMemcpyDeviceToDevice, import->stream);
    return import_await_copies(import, result, "copy records on the GPU", error);
}

/* For a build without CUDA's headers. */
#include "gpu/import.h"

static int refuse(struct error *error)
{
    return fail(error, ENODEV, "the daemon was built without CUDA's headers");
}

int import_open(const struct import_request *request, struct import **import, struct error *error)
{
    return refuse(error);
}

int import_copy(struct import *import, uint64_t device_offset, const void *host, size_t size,
                struct error *error)
{
    return refuse(error);
}

int import_close(struct import *import, struct error *error)
{
    return refuse(error);
}

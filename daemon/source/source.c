#include "source/source.h"

#include <string.h>

#include "common/util.h"
#include "rootfs.h"

static const struct source_format *const formats[] = {
    &image_folder_format,
};

int source_open(const struct source_request *request, struct source **source, struct error *error)
{
    struct stat status;
    int result = rootfs_stat(request->root_fd, request->path, &status);
    if (result == -ENOENT || result == -ENOTDIR)
        return fail(error, EINVAL, "%s does not exist: check the path of the dataset",
                    request->path);
    if (result < 0)
        return fail(error, EIO, "cannot open %s: %s", request->path, strerror(-result));

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        if (formats[i]->recognises(request->path, &status))
            return formats[i]->open(request, &status, source, error);
    }
    return fail(error, EINVAL, "%s is not a dataset that feedd can read: give a folder of images",
                request->path);
}

void source_free(struct source *source)
{
    if (!source)
        return;
    strings_cleanup(&source->classes);
    strings_cleanup(&source->warnings);
    source->format->free(source);
}

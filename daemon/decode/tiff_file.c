#include "decode/tiff_file.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"

static tmsize_t read_bytes(thandle_t handle, void *destination, tmsize_t size)
{
    struct tiff_file *file = handle;
    if (size < 0 || file->position >= file->size)
        return 0;
    size_t count = MIN((uint64_t)size, file->size - file->position);
    memcpy(destination, file->data + file->position, count);
    file->position += count;
    return (tmsize_t)count;
}

static tmsize_t refuse_write(thandle_t handle, void *source, tmsize_t size)
{
    (void)handle, (void)source, (void)size;
    return -1;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff_file *file = handle;
    uint64_t base = whence == SEEK_CUR ? file->position : whence == SEEK_END ? file->size : 0;
    return file->position = base + offset;
}

static int keep_open(thandle_t handle)
{
    (void)handle;
    return 0;
}

static toff_t file_size(thandle_t handle)
{
    return ((struct tiff_file *)handle)->size;
}

/* libtiff has no error codes: only errno tells a failed allocation from damage. */
__attribute__((format(printf, 4, 0))) static int
on_error(TIFF *handle, void *state, const char *module, const char *format, va_list args)
{
    (void)handle, (void)module;
    struct tiff_file *file = state;
    file->out_of_memory |= errno == ENOMEM;
    if (!file->complaint[0])
        vsnprintf(file->complaint, sizeof(file->complaint), format, args);
    return 1;
}

/* Most warnings concern tags. These mean that the fax or JPEG codec made up missing pixels. */
static bool means_invented_pixels(const char *warning)
{
    static const char *const signs[] = {
        "remature",       "Line length mismatch",          "bad Huffman code",
        "instead of RST", "Improper JPEG strip/tile size",
    };
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (strstr(warning, signs[i]))
            return true;
    return false;
}

__attribute__((format(printf, 4, 0))) static int
on_warning(TIFF *handle, void *state, const char *module, const char *format, va_list args)
{
    (void)handle, (void)module;
    struct tiff_file *file = state;
    file->out_of_memory |= errno == ENOMEM;
    char text[sizeof(file->complaint)];
    vsnprintf(text, sizeof(text), format, args);
    if (!file->complaint[0] && means_invented_pixels(text))
        memcpy(file->complaint, text, sizeof(text));
    return 1;
}

/* A few messages bypass a file's own handlers. */
static void silence_library(void)
{
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
}

void tiff_file_begin(struct tiff_file *file)
{
    file->complaint[0] = '\0';
    errno = 0;
}

int tiff_file_end(struct tiff_file *file, bool succeeded, struct error *error)
{
    if (file->out_of_memory || (!succeeded && errno == ENOMEM))
        return fail_no_memory(error);
    if (file->complaint[0])
        return fail(error, EBADMSG, "%s", file->complaint);
    return succeeded ? 0 : fail(error, EBADMSG, "the data is corrupt");
}

int tiff_file_open(struct tiff_file *file, const uint8_t *data, size_t size, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);

    file->data = data;
    file->size = size;
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return fail_no_memory(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, file);
    tiff_file_begin(file);
    file->handle = TIFFClientOpenExt("image", "rm", file, read_bytes, refuse_write, seek, keep_open,
                                     file_size, NULL, NULL, options);
    /* libtiff silently drops a tag that it has no memory for, and may crash on that later. */
    file->out_of_memory |= errno == ENOMEM;
    TIFFOpenOptionsFree(options);
    if (file->handle)
        file->complaint[0] = '\0'; /* any error was about a tag that libtiff can ignore */
    return tiff_file_end(file, file->handle != NULL, error);
}

void tiff_file_close(struct tiff_file *file)
{
    if (file->handle)
        TIFFClose(file->handle);
    file->handle = NULL;
}

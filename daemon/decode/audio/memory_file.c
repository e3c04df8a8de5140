#include "decode/audio/memory_file.h"

#include <stdio.h>
#include <string.h>

#include "common/util.h"

int64_t memory_file_seek(struct memory_file *file, int64_t offset, int whence)
{
    int64_t from = whence == SEEK_SET   ? 0
                   : whence == SEEK_CUR ? file->position
                                        : (int64_t)file->size;
    if (__builtin_add_overflow(from, offset, &offset) || offset < 0)
        return -1;
    return file->position = offset;
}

int64_t memory_file_read(struct memory_file *file, void *out, int64_t count)
{
    count = MIN(count, (int64_t)file->size - file->position);
    if (count <= 0)
        return 0;
    size_t start = (size_t)file->position, end = start + (size_t)count;
    memcpy(out, file->data + start, end - start);
    size_t patch_end = MIN(end, file->patch_offset + file->patch_size);
    for (size_t at = MAX(start, file->patch_offset); at < patch_end; at++)
        ((uint8_t *)out)[at - start] = file->patch[at - file->patch_offset];
    file->position += count;
    return count;
}

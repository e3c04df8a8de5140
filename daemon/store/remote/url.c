#include "store/remote/url.h"

#include <xxhash.h>

#include "common/url.h"
#include "common/util.h"

uint64_t object_url_hash_in(uint64_t folder_hash, const void *name, size_t size)
{
    return XXH3_64bits_withSeed(name, size, folder_hash) ?: 1;
}

/* Copies the path's parts up to `end`, which follow the `root` bytes that `text` has already. */
static size_t resolve(char *text, size_t root, const char *part, const char *end)
{
    size_t length = root;
    for (size_t size; part < end; part += size) {
        size = 1 + MIN(strcspn(part + 1, "/"), (size_t)(end - part - 1)); /* with its slash */
        if (size == 3 && memcmp(part, "/..", size) == 0) {
            const char *slash = memrchr(text + root, '/', length - root);
            length = slash ? (size_t)(slash - text) : root;
        } else if (size != 2 || part[1] != '.') {
            memcpy(text + length, part, size);
            length += size;
        }
    }
    while (length > root && text[length - 1] == '/')
        length--;
    return length;
}

void object_url_init(struct object_url *url, const char *path)
{
    size_t whole = strnlen(path, PATH_MAX - 1);
    size_t end = is_web_url(path) ? MIN(strcspn(path, "?"), whole) : whole;
    size_t root = MIN(url_root_length(path), end);
    memcpy(url->text, path, root);
    size_t length = resolve(url->text, root, path + root, path + end);
    /* A query, as a manifest's URLs may have, counts as a part of the last name. */
    memcpy(url->text + length, path + end, whole - end);
    url->text[length + whole - end] = '\0';

    url->folder_length = 0;
    url->folder_hash = url->hash = object_url_hash_in(0, url->text, root);
    for (size_t slash = root, next; slash < length; slash = next) {
        next = MIN(slash + 1 + strcspn(url->text + slash + 1, "/"), length);
        url->folder_length = slash;
        url->folder_hash = url->hash;
        url->hash = object_url_hash_in(url->hash, url->text + slash + 1, next - slash - 1);
    }
    if (whole > end)
        url->hash = object_url_hash_in(url->hash, path + end, whole - end);
}

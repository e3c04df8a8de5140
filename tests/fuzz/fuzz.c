#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "cache/disk/disk_cache.h"
#include "cache/memory/memory_caches.h"
#include "common/cleanup.h"
#include "common/util.h"

void fuzz_abort(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: this must hold: %s\n", file, line, what);
    abort();
}

void fuzz_refused(const struct error *error)
{
    int code = -error->code;
    bool blames_input = code == EINVAL || code == EBADMSG || code == EIO || code == EPROTO;
    if (!blames_input || !*error->text || getenv("FEEDD_FUZZ_SEEDS")) {
        fprintf(stderr, "wrongly refused (%s): %s\n", strerror(code), error->text);
        abort();
    }
}

void fuzz_touch(const void *bytes, size_t size)
{
    static uint8_t sink[4 * KIB];
    for (size_t done = 0; done < size; done += sizeof(sink)) {
        memcpy(sink, (const uint8_t *)bytes + done, MIN(sizeof(sink), size - done));
        __asm__ volatile("" : : "r"(sink) : "memory");
    }
}

size_t fuzz_mutate_text(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static const char *const limits[] = {
        "0",          "1",          "-1",         "2",       "7",
        "255",        "256",        "65535",      "65536",   "2147483647",
        "2147483648", "4294967295", "4294967296", "0.5",     "1e-300",
        "1e300",      "null",       "[]",         "[1,300]", "9223372036854775807",
    };
    size_t start = size && rand_r(&seed) % 4 == 0 ? (size_t)rand_r(&seed) % size : size;
    while (start < size && !isdigit(data[start]))
        start++;
    size_t end = start;
    while (end < size && (isdigit(data[end]) || data[end] == '.'))
        end++;
    const char *limit = limits[(size_t)rand_r(&seed) % ARRAY_SIZE(limits)];
    size_t length = strlen(limit), new_size = size - (end - start) + length;
    if (start == size || new_size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    memmove(data + start + length, data + end, size - end);
    for (size_t i = 0; i < length; i++)
        data[start + i] = (uint8_t)limit[i];
    return new_size;
}

static void remove_folder(void)
{
    fuzz_remove_tree("");
}

const char *fuzz_folder(void)
{
    static char path[256];
    if (!*path) {
        snprintf(path, sizeof(path), "%s/feedd-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        REQUIRE(mkdtemp(path));
        atexit(remove_folder);
    }
    return path;
}

int fuzz_folder_fd(void)
{
    static int fd = -1;
    if (fd < 0)
        fd = open(fuzz_folder(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    REQUIRE(fd >= 0);
    return fd;
}

void fuzz_write_file(const char *path, const void *bytes, size_t size)
{
    char whole[PATH_MAX];
    snprintf(whole, sizeof(whole), "%s/%s", fuzz_folder(), path);
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    AUTO_CLOSE int fd = open(whole, flags, 0600);
    if (fd < 0 && cache_make_folders(whole) == 0)
        fd = open(whole, flags, 0600);
    REQUIRE(fd < 0 || write(fd, bytes, size) == (ssize_t)size);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

void fuzz_remove_tree(const char *path)
{
    char whole[PATH_MAX];
    snprintf(whole, sizeof(whole), "%s/%s", fuzz_folder(), path);
    REQUIRE(nftw(whole, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT);
}

struct memory_caches *fuzz_memory_caches(void)
{
    static struct memory_caches *caches;
    REQUIRE(caches || memory_caches_new(0, &caches, &(struct error){0}) == 0);
    return caches;
}

size_t fuzz_mutate_in_place(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    size_t length = 16;
    if (size <= length || seed % 8 == 0)
        return fuzz_mutate_text(data, size, capacity, seed);
    LLVMFuzzerMutate(data + seed / 8 % (size - length), length, length);
    return size;
}

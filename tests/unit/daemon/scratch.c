#include "tests/unit/daemon/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"

static char directory[32];

static void create(void)
{
    snprintf(directory, sizeof(directory), "/tmp/feedd-unit-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(directory));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static void destroy(void)
{
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void scratch_add_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, create, destroy);
}

const char *scratch_directory(void)
{
    return directory;
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", directory, name);
    return path;
}

void scratch_write(const char *name, const void *bytes, size_t size)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *parent = strndup(name, slash - name);
        mkdir(scratch_path(parent), 0700);
    }
    AUTO_CLOSE int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(write(fd, bytes, size), size);
}

/* Every test runs on each back end, and expects what a blocking read gives. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/unit/daemon/scratch.h"

#include "common/util.h"
#include "store/posix.h"

#define FILE_SIZE 300000
#define REQUESTS 600 /* more than io_uring's queue takes */

static const char *const backend_names[] = {"threads", "uring"};
static uint8_t contents[FILE_SIZE];

static const struct {
    const char *path;
    uint64_t offset, length, file_size;
    const char *complaint;
} cases[] = {
    {"/data/file", 0, FILE_SIZE, FILE_SIZE, NULL},
    {"/data/file", 4097, 70001, FILE_SIZE, NULL},
    {"/empty", 0, 0, 0, NULL},
    {"/absolute", 1, 10, FILE_SIZE, NULL},
    {"/../../data/file", 2, 10, FILE_SIZE, NULL},
    {"/outside", 0, 10, FILE_SIZE, "No such file"},
    {"/missing", 0, 10, 10, "No such file"},
    {"/loop", 0, 10, 10, "Too many levels"},
    {"/data", 0, 10, 10, "not a regular file"},
    {"/fifo", 0, 10, 10, "not a regular file"},
    {"/data/file", 0, 10, 10, "changed from 10 to 300000 bytes"},
    {"/data/file", FILE_SIZE - 5, 10, FILE_SIZE, "cut short"},
};

struct attempt {
    struct read_request request;
    struct error error;
};

static int make_root(void)
{
    for (size_t i = 0; i < FILE_SIZE; i++)
        contents[i] = (uint8_t)(i * i >> 7);
    scratch_write("data/file", contents, FILE_SIZE);
    scratch_write("empty", "", 0);
    int root = open(scratch_directory(), O_PATH);
    ck_assert_int_ge(root, 0);
    ck_assert_int_eq(symlinkat("/data/file", root, "absolute"), 0);
    ck_assert_int_eq(symlinkat(scratch_path("data/file"), root, "outside"), 0);
    ck_assert_int_eq(symlinkat("loop", root, "loop"), 0);
    ck_assert_int_eq(mkfifoat(root, "fifo", 0600), 0);
    return root;
}

/* NULL where io_uring is blocked. */
static struct reader *create_reader(const char *name)
{
    const struct reader_backend *backend;
    struct reader *reader;
    struct error error;
    if (reader_choose_backend(name, &backend, &error) == -EOPNOTSUPP) {
        fprintf(stderr, "left out: %s\n", error.text);
        return NULL;
    }
    ck_assert_int_eq(backend->create(&reader, &error), 0);
    return reader;
}

static void prepare(struct attempt *attempt, struct store *store, size_t index)
{
    attempt->request = (struct read_request){
        .store = store,
        .path = cases[index].path,
        .offset = cases[index].offset,
        .length = cases[index].length,
        .file_size = cases[index].file_size,
        .data = malloc(cases[index].length + 1),
        .error = &attempt->error,
    };
    store->ops->prepare(store, &attempt->request);
}

static void check_and_free(struct attempt *attempt, struct store *store, size_t index)
{
    struct attempt blocking;
    prepare(&blocking, store, index);
    ck_assert_int_eq(store_read(&blocking.request), cases[index].complaint ? -EIO : 0);
    ck_assert_int_eq(attempt->error.code, blocking.error.code);
    ck_assert_int_eq(attempt->request.fd, -1);
    if (cases[index].complaint) {
        ck_assert_str_eq(attempt->error.text, blocking.error.text);
        ck_assert_ptr_nonnull(strstr(attempt->error.text, cases[index].complaint));
    } else {
        const uint8_t *expected = contents + cases[index].offset;
        ck_assert(memcmp(attempt->request.data, expected, cases[index].length) == 0);
    }
    free(blocking.request.data);
    free(attempt->request.data);
}

START_TEST(a_full_queue_gives_the_right_bytes_and_errors)
{
    static struct attempt attempts[REQUESTS];
    struct reader *reader = create_reader(backend_names[_i]);
    if (!reader)
        return;
    AUTO(store) struct store *store = posix_store_new(make_root());
    for (size_t i = 0; i < REQUESTS; i++) {
        prepare(&attempts[i], store, i % ARRAY_SIZE(cases));
        attempts[i].request.is_local = i % 5 > 0;
        reader->backend->submit(reader, &attempts[i].request);
    }
    for (size_t left = REQUESTS; left > 0;) {
        struct read_list finished = STAILQ_HEAD_INITIALIZER(finished);
        reader->backend->wait(reader, 0, &finished);
        for (struct read_request *read = STAILQ_FIRST(&finished); read; left--) {
            struct attempt *attempt = CONTAINER_OF(read, struct attempt, request);
            read = STAILQ_NEXT(read, link);
            check_and_free(attempt, store, (attempt - attempts) % ARRAY_SIZE(cases));
        }
    }
    reader->backend->free(reader);
}

static void *wake(void *argument)
{
    struct reader *reader = argument;
    reader->backend->wake(reader);
    return NULL;
}

START_TEST(a_wake_ends_a_wait_whichever_comes_first)
{
    struct reader *reader = create_reader(backend_names[_i]);
    if (!reader)
        return;
    for (int round = 0; round < 100; round++) {
        struct read_list finished = STAILQ_HEAD_INITIALIZER(finished);
        pthread_t waker;
        ck_assert_int_eq(pthread_create(&waker, NULL, wake, reader), 0);
        if (round % 2)
            pthread_join(waker, NULL);
        reader->backend->wait(reader, 0, &finished);
        if (round % 2 == 0)
            pthread_join(waker, NULL);
        ck_assert(STAILQ_EMPTY(&finished));
    }
    reader->backend->free(reader);
}

START_TEST(a_wait_ends_with_its_timeout)
{
    struct reader *reader = create_reader(backend_names[_i]);
    if (!reader)
        return;
    struct read_list finished = STAILQ_HEAD_INITIALIZER(finished);
    uint64_t began = now_ns();
    reader->backend->wait(reader, 20 * NS_PER_MS, &finished);
    ck_assert_uint_ge(now_ns() - began, 20 * NS_PER_MS);
    reader->backend->free(reader);
}

void add_tests(TCase *tests)
{
    const int backends = ARRAY_SIZE(backend_names);
    scratch_add_fixture(tests);
    tcase_add_loop_test(tests, a_full_queue_gives_the_right_bytes_and_errors, 0, backends);
    tcase_add_loop_test(tests, a_wake_ends_a_wait_whichever_comes_first, 0, backends);
    tcase_add_loop_test(tests, a_wait_ends_with_its_timeout, 0, backends);
}

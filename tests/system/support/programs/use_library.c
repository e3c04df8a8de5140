/* use_library FOLDER SCENARIO: drives libfeedd over fifty 40 x 48 images in five classes. */
#include <errno.h>
#include <feedd/feedd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static struct feedd_options options;

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, feedd_error_message());
    exit(EXIT_FAILURE);
}

static struct feedd_loader *open_loader(void)
{
    struct feedd_loader *loader = NULL;
    CHECK(feedd_loader_open(&options, &loader) == 0);
    return loader;
}

static struct feedd_batch *next(struct feedd_loader *loader)
{
    struct feedd_batch *batch = NULL;
    CHECK(feedd_loader_next(loader, -1, &batch) == 1);
    return batch;
}

/* Releases the batch. */
static int64_t first_id(struct feedd_batch *batch)
{
    int64_t id = *(const int64_t *)feedd_batch_ids(batch)->data;
    feedd_batch_release(batch);
    return id;
}

static void read_an_epoch(struct feedd_loader *loader)
{
    CHECK(feedd_loader_dataset_size(loader) == 50 && feedd_loader_length(loader, 0) == 7);
    CHECK(strcmp(feedd_loader_class_name(loader, 4), "class4") == 0);
    struct feedd_batch *batch;
    int64_t id = 0;
    while (feedd_loader_next(loader, -1, &batch) == 1) {
        const struct feedd_tensor *images = feedd_batch_field(batch, 0);
        const int64_t *labels = feedd_batch_field(batch, 1)->data;
        CHECK(images->ndim == 4 && images->shape[2] == 40 && images->shape[3] == 48);
        for (uint32_t row = 0; row < feedd_batch_rows(batch); row++, id++) {
            CHECK(labels[row] == id / 10);
            CHECK(((const uint8_t *)images->data)[row * images->strides[0]] == id * 5);
        }
        feedd_batch_release(batch);
    }
    CHECK(id == 50);
    CHECK(first_id(next(loader)) == 0);
}

static void wait_by_polling(struct feedd_loader *loader)
{
    struct pollfd readable = {.fd = feedd_loader_fd(loader), .events = POLLIN};
    for (int waits = 0, rounds = 0; waits < 200; rounds++) {
        CHECK(rounds < 100000);
        /* A seek throws the prefetched batches away, so there is something to wait for. */
        CHECK(feedd_loader_set_epoch(loader, 2 * (uint64_t)rounds) == 0);
        CHECK(feedd_loader_new_pass(loader) == 0);
        struct feedd_batch *batch;
        int result;
        for (; (result = feedd_loader_next(loader, 0, &batch)) == -EAGAIN; waits++)
            CHECK(poll(&readable, 1, 30000) == 1);
        CHECK(result == 1 && feedd_batch_epoch(batch) == 2 * (uint64_t)rounds);
        feedd_batch_release(batch);
    }
}

static void peek_and_unget(struct feedd_loader *loader)
{
    struct feedd_batch *first = next(loader), *peeked;
    CHECK(feedd_loader_peek(loader, -1, &peeked) == 1 && first_id(peeked) == 8);
    struct feedd_batch *second = next(loader);
    CHECK(feedd_loader_unget(loader, second) == 0);
    CHECK(feedd_loader_unget(loader, first) == -EINVAL);
    CHECK(first_id(first) == 0 && first_id(next(loader)) == 8 && first_id(next(loader)) == 16);
}

static void resume(struct feedd_loader *loader)
{
    struct feedd_state state = {.size = sizeof(state)};
    feedd_batch_release(next(loader));
    CHECK(feedd_loader_save(loader, &state) == 0 && state.position == 8);
    options.batch_size = 3;
    struct feedd_loader *other = open_loader();
    CHECK(feedd_loader_load(other, &state) == 0 && first_id(next(other)) == 8);
    state.samples++;
    CHECK(feedd_loader_load(other, &state) == -EINVAL);
    feedd_loader_close(other);
}

static void survive_a_fork(struct feedd_loader *loader)
{
    struct feedd_batch *held = next(loader), *refused;
    pid_t child = fork();
    if (child == 0) {
        CHECK(feedd_loader_next(loader, -1, &refused) == -ECHILD);
        feedd_batch_release(held);
        feedd_loader_close(loader);
        read_an_epoch(open_loader());
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    for (int64_t id = 8; id < 50; id += 8)
        CHECK(first_id(next(loader)) == id);
    CHECK(((const uint8_t *)feedd_batch_field(held, 0)->data)[1] == 3 && first_id(held) == 0);
}

/* With no limit, so that only the descriptor can end a wait. */
static int poll_for_next(struct feedd_loader *loader, struct feedd_batch **batch)
{
    int result;
    while ((result = feedd_loader_next(loader, 0, batch)) == -EAGAIN)
        CHECK(poll(&(struct pollfd){.fd = feedd_loader_fd(loader), .events = POLLIN}, 1, -1) == 1);
    return result;
}

static void pause_for_test(void)
{
    CHECK(puts("paused") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
}

/* In the first pause the engine is frozen, and in the second the daemon is restarted. */
static void outlive_the_daemon(struct feedd_loader *loader)
{
    feedd_loader_close(loader);
    options.timeout_seconds = 1;
    loader = open_loader();
    const char *name = feedd_loader_field_name(loader, 0);
    struct feedd_batch *held = next(loader), *batch;
    int64_t id = 8;
    int result;
    pause_for_test();
    for (; (result = poll_for_next(loader, &batch)) == 1; id += 8)
        CHECK(first_id(batch) == id);
    CHECK(result == -ETIMEDOUT && strstr(feedd_error_message(), "frozen"));
    pause_for_test();
    for (; poll_for_next(loader, &batch) == 1; id += 8)
        CHECK(first_id(batch) == id);
    CHECK(id == 56 && strcmp(name, "image") == 0 && first_id(held) == 0);
    exit(EXIT_SUCCESS);
}

static void read_ragged_rows(struct feedd_loader *loader)
{
    struct feedd_batch *stacked = next(loader);
    const struct feedd_tensor *images = feedd_batch_field(stacked, 0);
    options.ragged = true;
    struct feedd_loader *ragged = open_loader();
    struct feedd_batch *batch = next(ragged);
    CHECK(!feedd_batch_field(batch, 0) && feedd_batch_field(batch, 1));
    for (uint32_t row = 0; row < feedd_batch_rows(batch); row++) {
        struct feedd_tensor image;
        CHECK(feedd_batch_ragged_row(batch, 0, row, &image) == 0 && image.ndim == 3);
        for (int dim = 0; dim < 3; dim++)
            CHECK(image.shape[dim] == images->shape[dim + 1] &&
                  image.strides[dim] == images->strides[dim + 1]);
        const uint8_t *expected = (const uint8_t *)images->data + row * images->strides[0];
        CHECK(memcmp(image.data, expected, (size_t)images->strides[0]) == 0);
    }
    feedd_batch_release(stacked);
    feedd_batch_release(batch);
    feedd_loader_close(ragged);
}

static const struct {
    const char *name;
    void (*run)(struct feedd_loader *loader);
} scenarios[] = {
    {"next", read_an_epoch},      {"poll", wait_by_polling},
    {"peek", peek_and_unget},     {"state", resume},
    {"fork", survive_a_fork},     {"outlive", outlive_the_daemon},
    {"ragged", read_ragged_rows},
};

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    feedd_options_init(&options, sizeof(options));
    options.source = argv[1];
    options.batch_size = 8;
    for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]); i++) {
        if (strcmp(argv[2], scenarios[i].name) != 0)
            continue;
        struct feedd_loader *loader = open_loader();
        scenarios[i].run(loader);
        feedd_loader_close(loader);
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}

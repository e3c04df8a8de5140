/*
 * borrow_batches FOLDER SCENARIO PATH: borrows GPU batches of fifty 40 x 48 images, on the CUDA
 * simulator, and compares what the GPU read with host batches.
 */
#include <cuda.h>
#include <feedd/feedd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROWS 5
#define BATCH_BYTES ((size_t)ROWS * 3 * 40 * 48)
#define MAX_BATCHES 24
#define LAG_NS UINT64_C(20000000)

enum {
    EXIT_WRONG = 1,
    EXIT_REFUSED = 2 /* a call said that it had failed */
};

#define CHECK(condition) check(condition, EXIT_WRONG, #condition)
#define CUDA(call) check((call) == CUDA_SUCCESS, EXIT_REFUSED, #call)

static struct feedd_options options;
static struct feedd_loader *loader;
static CUcontext context;
static CUstream stream;
static CUfunction spin;
static CUdeviceptr results;
static uint8_t *host_results;
static unsigned read_count;
static size_t free_before;

static void check(bool holds, int status, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n", what);
    feedd_loader_close(loader);
    _exit(status);
}

static size_t free_bytes(void)
{
    size_t available = 0, total = 0;
    CUDA(cuMemGetInfo(&available, &total));
    return available;
}

static void close_loader(void)
{
    feedd_loader_close(loader);
    loader = NULL;
}

/* Through exit(), so that LeakSanitizer looks at the heap. */
static void end(int status)
{
    close_loader();
    printf("%zd bytes kept\n", (ssize_t)(free_before - free_bytes()));
    exit(status);
}

static void check_library(int result)
{
    if (result >= 0)
        return;
    fprintf(stderr, "failed: %s\n", feedd_error_message());
    end(EXIT_REFUSED);
}

static struct feedd_batch *next(struct feedd_loader *from)
{
    struct feedd_batch *batch = NULL;
    while (!batch)
        check_library(feedd_loader_next(from, -1, &batch));
    return batch;
}

static struct feedd_stats stats(void)
{
    struct feedd_stats now = {.size = sizeof(now)};
    check_library(feedd_loader_stats(loader, &now));
    return now;
}

/* Queues a read of the batch, behind `lag_ns` of other work. */
static void read_later(const struct feedd_batch *batch, uint64_t lag_ns)
{
    const struct feedd_tensor *images = feedd_batch_field(batch, 0);
    CUdeviceptr target = results + read_count++ * BATCH_BYTES;
    CUDA(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&lag_ns}, NULL));
    CHECK(images->device.type == (int32_t)options.device_type && images->device.id == 0);
    CUDA(cuMemcpyAsync(target, (CUdeviceptr)images->data, BATCH_BYTES, stream));
}

static void compare_with_host(void)
{
    CUDA(cuMemcpyDtoHAsync(host_results, results, read_count * BATCH_BYTES, stream));
    CUDA(cuStreamSynchronize(stream));
    options.device_type = FEEDD_DEVICE_CPU;
    options.pin_memory = false;
    struct feedd_loader *reference = NULL;
    check_library(feedd_loader_open(&options, &reference));
    for (unsigned i = 0; i < read_count; i++) {
        struct feedd_batch *batch = next(reference);
        const void *expected = feedd_batch_field(batch, 0)->data;
        check(!memcmp(host_results + i * BATCH_BYTES, expected, BATCH_BYTES), EXIT_WRONG,
              "wrong bytes");
        feedd_batch_release(batch);
    }
    feedd_loader_close(reference);
}

static void release_on_stream(struct feedd_batch *batch)
{
    feedd_batch_release_on(batch, stream);
}

static void *release_here(void *batch)
{
    release_on_stream(batch);
    return NULL;
}

/* The other reference's holder may have used any stream, so the one that is named is no help. */
static void release_shared(struct feedd_batch *batch)
{
    feedd_batch_retain(batch);
    feedd_batch_release(batch);
    feedd_batch_release_on(batch, NULL);
}

static void consume(unsigned count, uint64_t lag_ns, void (*release)(struct feedd_batch *batch))
{
    for (unsigned i = 0; i < count; i++) {
        struct feedd_batch *batch = next(loader);
        read_later(batch, lag_ns);
        release(batch);
    }
}

static void eager(void)
{
    for (unsigned i = 0; i < 12; i++) {
        consume(1, 0, release_on_stream);
        CUDA(cuStreamSynchronize(stream));
    }
}

static void lagging(void)
{
    consume(12, LAG_NS, release_on_stream);
}

static void lagging_without_a_stream(void)
{
    consume(8, LAG_NS, feedd_batch_release);
    consume(8, LAG_NS, release_shared);
}

/* Those threads have no context, and run while the loader is in use. */
static void release_in_threads(void)
{
    pthread_t threads[MAX_BATCHES];
    for (unsigned i = 0; i < MAX_BATCHES; i++) {
        struct feedd_batch *batch = next(loader);
        read_later(batch, LAG_NS / 4);
        CHECK(pthread_create(&threads[i], NULL, release_here, batch) == 0);
    }
    close_loader();
    for (unsigned i = 0; i < MAX_BATCHES; i++)
        pthread_join(threads[i], NULL);
}

static void hold_many_past_close(void)
{
    struct feedd_batch *held[MAX_BATCHES];
    for (unsigned i = 0; i < MAX_BATCHES; i++)
        held[i] = next(loader);
    CHECK(stats().held_batches == 3 && stats().copied_batches == MAX_BATCHES - 3);
    close_loader();
    for (unsigned i = 0; i < MAX_BATCHES; i++) {
        read_later(held[i], LAG_NS / 4);
        release_on_stream(held[i]);
    }
}

/* Slots and copies alike, with and without a stream, before and after closing. */
static void release_during_a_capture(void)
{
    struct feedd_batch *held[8];
    for (unsigned i = 0; i < 8; i++)
        read_later(held[i] = next(loader), LAG_NS);
    CUstream captured;
    CUDA(cuStreamCreate(&captured, CU_STREAM_NON_BLOCKING));
    CUDA(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    feedd_loader_set_stream(loader, captured);
    feedd_batch_release(held[0]);
    feedd_batch_release_on(held[1], captured);
    feedd_batch_release(held[4]);
    feedd_batch_release_on(held[5], captured);
    check_library(feedd_loader_new_pass(loader));
    close_loader();
    feedd_batch_release_on(held[2], captured);
    feedd_batch_release_on(held[6], captured);
    feedd_batch_release(held[7]);
    feedd_batch_release(held[3]);
    CUgraph graph;
    CUDA(cuStreamEndCapture(captured, &graph));
    check_library(feedd_loader_open(&options, &loader));
}

/* Few calls, of every kind, for failing each in turn. */
static void short_run(void)
{
    struct feedd_batch *copy = NULL;
    check_library(feedd_loader_peek(loader, -1, &copy));
    release_on_stream(copy);
    consume(2, LAG_NS / 40, release_on_stream);
    consume(2, LAG_NS / 40, feedd_batch_release);
}

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    {"eager", eager},
    {"lagging", lagging},
    {"no_stream", lagging_without_a_stream},
    {"threads", release_in_threads},
    {"hold", hold_many_past_close},
    {"capture", release_during_a_capture},
    {"short", short_run},
};

static void prepare_gpu(void)
{
    CUmodule module;
    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuModuleLoadData(&module, ""));
    CUDA(cuModuleGetFunction(&spin, module, "feedd_spin"));
    CUDA(cuMemAlloc(&results, MAX_BATCHES * BATCH_BYTES));
    CUDA(cuMemAllocHost((void **)&host_results, MAX_BATCHES * BATCH_BYTES));
}

static void set_options(const char *folder, const char *path, bool is_short)
{
    feedd_options_init(&options, sizeof(options));
    options.source = folder;
    options.batch_size = ROWS;
    options.shuffle = true;
    options.prefetch = is_short ? 1 : 3;
    options.timeout_seconds = 30;
    options.pin_memory = strcmp(path, "pinned") == 0;
    options.device_type = options.pin_memory ? FEEDD_DEVICE_CPU : FEEDD_DEVICE_CUDA;
    options.handoff = strcmp(path, "ipc") == 0      ? FEEDD_HANDOFF_IPC
                      : strcmp(path, "upload") == 0 ? FEEDD_HANDOFF_UPLOAD
                                                    : FEEDD_HANDOFF_AUTO;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    set_options(argv[1], argv[3], strcmp(argv[2], "short") == 0);
    prepare_gpu();
    free_before = free_bytes();
    check_library(feedd_loader_open(&options, &loader));
    check(stats().pinned_bytes > 0, EXIT_REFUSED, stats().handoff_reason);
    for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
        if (strcmp(argv[2], scenarios[i].name) == 0)
            scenarios[i].run();
    }
    CHECK(read_count > 0);
    close_loader();
    compare_with_host();
    end(EXIT_SUCCESS);
}

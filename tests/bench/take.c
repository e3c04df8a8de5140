/* Prints what taking a ready batch and releasing the last one costs from C, in ns, one per line. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util.h"
#include "feedd/feedd.h"

/* As when the trainer is the slower side: the engine has filled the ring and gone to sleep. */
static void wait_until_full(const struct feedd_loader *loader, uint32_t prefetch)
{
    struct feedd_stats stats = {.size = sizeof(stats)};
    do
        usleep(2000);
    while (feedd_loader_stats(loader, &stats) == 0 && stats.ready_batches < prefetch);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: take DIR BATCH_SIZE COUNT\n", stderr);
        return 2;
    }
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.source = argv[1];
    options.batch_size = (uint32_t)strtoul(argv[2], NULL, 10);
    options.shuffle = true;
    options.transform = "[{\"op\": \"RandomResizedCrop\", \"size\": 224}]";

    struct feedd_loader *loader = NULL;
    struct feedd_batch *held = NULL;
    int result = feedd_loader_open(&options, &loader);
    for (long left = strtol(argv[3], NULL, 10); result >= 0 && left > 0; left -= result) {
        wait_until_full(loader, options.prefetch);
        struct feedd_batch *batch;
        uint64_t began = now_ns();
        result = feedd_loader_next(loader, -1, &batch);
        if (result > 0) {
            feedd_batch_release(held);
            printf("%" PRIu64 "\n", now_ns() - began);
            held = batch;
        }
    }
    if (result < 0)
        fprintf(stderr, "%s\n", feedd_error_message());
    feedd_batch_release(held);
    feedd_loader_close(loader);
    return result < 0;
}

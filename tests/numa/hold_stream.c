/*
 * hold_stream BATCH_SIZE BATCHES [BUS_ID CUDA_NODE]: takes batches of /images, prints a hash of
 * them, and keeps the stream open until it is killed.
 */
#include <inttypes.h>
#include <stdio.h>

#include "feedd/feedd.h"
#include "proto/channel.h"

static Wire__Gpu gpu = WIRE__GPU__INIT;

/* The guest has no GPU, so the linker lets us name one in libfeedd's Open. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(channel_send) __real_channel_send, __wrap_channel_send;

int __wrap_channel_send(struct channel *channel, const Wire__Message *message, int passed_fd)
{
    if (message->body_case == WIRE__MESSAGE__BODY_OPEN && *gpu.pci_bus_id)
        message->open->gpu = &gpu;
    return __real_channel_send(channel, message, passed_fd);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static uint64_t hash_images(const struct feedd_batch *batch, uint64_t hash)
{
    const struct feedd_tensor *images = feedd_batch_field(batch, 0);
    const uint8_t *bytes = images->data;
    int64_t size = images->shape[0] * images->strides[0];
    /* Every page, so that all of them show in this process's numa_maps. */
    for (int64_t i = 0; i < size; i += 1000) /* which divides an image, so batching is no matter */
        hash = hash * 31 + bytes[i];
    return hash;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5)
        return 2;
    if (argc == 5) {
        static uint8_t uuid[16];
        gpu.uuid = (ProtobufCBinaryData){sizeof(uuid), uuid};
        gpu.pci_bus_id = argv[3];
        gpu.numa_node = (int32_t)strtol(argv[4], NULL, 10);
    }
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.source = "/images";
    options.batch_size = (uint32_t)strtoul(argv[1], NULL, 10);
    /* Padding twice takes an intermediate image, which shows where a worker's scratch memory is. */
    options.transform = "[{\"op\": \"RandomCrop\", \"size\": 300, \"padding\": 1},"
                        " {\"op\": \"RandomCrop\", \"size\": 300, \"padding\": 1}]";

    struct feedd_loader *loader = NULL;
    uint64_t hash = 0;
    int result = feedd_loader_open(&options, &loader);
    for (long left = strtol(argv[2], NULL, 10); result >= 0 && left > 0; left -= result) {
        struct feedd_batch *batch;
        if ((result = feedd_loader_next(loader, -1, &batch)) > 0) {
            hash = hash_images(batch, hash);
            feedd_batch_release(batch);
        }
    }
    if (result < 0)
        printf("failed: %s\n", feedd_error_message());
    else
        printf("%016" PRIx64 "\n", hash);
    fflush(stdout);
    pause();
}

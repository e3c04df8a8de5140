/*
 * One epoch of a folder of images, from C.
 *
 *   cc load.c $(pkg-config --cflags --libs feedd) -o load && ./load DIR
 */
#include <inttypes.h>
#include <stdio.h>

#include <feedd/feedd.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: %s DIR\n", argv[0]);
        return 2;
    }
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.source = argv[1];
    options.batch_size = 32;
    options.shuffle = true;
    options.transform = "[{\"op\": \"RandomResizedCrop\", \"size\": 224},"
                        " {\"op\": \"RandomHorizontalFlip\"}]";

    struct feedd_loader *loader = NULL;
    int result = feedd_loader_open(&options, &loader);
    if (result == 0) {
        struct feedd_batch *batch;
        while ((result = feedd_loader_next(loader, -1, &batch)) > 0) {
            const int64_t *shape = feedd_batch_field(batch, 0)->shape;
            printf("%" PRId64 " images of %" PRId64 " x %" PRId64 " x %" PRId64 "\n", shape[0],
                   shape[1], shape[2], shape[3]);
            feedd_batch_release(batch);
        }
    }
    if (result < 0)
        fprintf(stderr, "%s\n", feedd_error_message());
    feedd_loader_close(loader);
    return result < 0;
}

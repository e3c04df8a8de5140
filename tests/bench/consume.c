/*
 * A trainer in C that does nothing with its batches. It prints the size of the first batch and its
 * bytes. Then, for each number of seconds that it reads, it takes batches for so long and prints
 * how many samples they had.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "feedd/feedd.h"

enum {
    FIRST_SOURCE = 6
}; /* among the arguments */

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "%s\n", feedd_error_message());
        exit(1);
    }
}

/* Releases the last batch only once it has the next, as a Python loop does. */
static void take_next(struct feedd_loader *loader, struct feedd_batch **held)
{
    struct feedd_batch *batch = NULL;
    while (!batch)
        check(feedd_loader_next(loader, -1, &batch));
    feedd_batch_release(*held);
    *held = batch;
}

static void write_tensor(const struct feedd_tensor *tensor, FILE *stream)
{
    size_t elements = 1;
    for (int32_t axis = 0; axis < tensor->ndim; axis++)
        elements *= (size_t)tensor->shape[axis];
    fwrite(tensor->data, tensor->dtype.bits / 8, elements, stream);
}

static void write_field(const struct feedd_batch *batch, size_t field, FILE *stream)
{
    const struct feedd_tensor *dense = feedd_batch_field(batch, field);
    if (dense) {
        write_tensor(dense, stream);
        return;
    }
    for (uint32_t row = 0; row < feedd_batch_rows(batch); row++) {
        struct feedd_tensor tensor;
        check(feedd_batch_ragged_row(batch, field, row, &tensor));
        write_tensor(&tensor, stream);
    }
}

static void print_batch(const struct feedd_loader *loader, const struct feedd_batch *batch)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream) {
        perror("open_memstream");
        exit(1);
    }
    for (size_t field = 0; feedd_loader_field_name(loader, field); field++)
        write_field(batch, field, stream);
    fclose(stream);
    printf("%zu\n", size);
    fwrite(bytes, 1, size, stdout);
    fflush(stdout);
    free(bytes);
}

static uint64_t take_for(struct feedd_loader *loader, struct feedd_batch **held, double seconds)
{
    uint64_t deadline = now_ns() + (uint64_t)(seconds * 1e9), samples = 0;
    do {
        take_next(loader, held);
        samples += feedd_batch_rows(*held);
    } while (now_ns() < deadline);
    return samples;
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_SOURCE) {
        fputs("Usage: consume BATCH_SIZE SOURCE_OPTIONS FIELDS TRANSFORM BATCH_TRANSFORM "
              "SOURCE...\n",
              stderr);
        return 2;
    }
    struct feedd_options options;
    feedd_options_init(&options, sizeof(options));
    options.batch_size = (uint32_t)strtoul(argv[1], NULL, 10);
    options.source_options = unless_empty(argv[2]);
    options.fields = unless_empty(argv[3]);
    options.transform = unless_empty(argv[4]);
    options.batch_transform = unless_empty(argv[5]);
    options.sources = (const char *const *)&argv[FIRST_SOURCE];
    options.shuffle = true;
    options.last_step = FEEDD_LAST_DROP;
    options.prefetch = 0; /* as in Python */

    struct feedd_loader *loader = NULL;
    struct feedd_batch *held = NULL;
    check(feedd_loader_open(&options, &loader));
    take_next(loader, &held);
    print_batch(loader, held);
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        printf("%" PRIu64 "\n", take_for(loader, &held, strtod(line, NULL)));
        fflush(stdout);
    }
    feedd_batch_release(held);
    feedd_loader_close(loader);
    return 0;
}

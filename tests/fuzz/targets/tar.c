/* WebDataset shards, plain or compressed, and their index files. */
#include "source/webdataset/tar.h"

#include <stdio.h>

#include "tests/fuzz/dataset.h"

enum {
    CHECKSUM = 148,
    CHECKSUM_LENGTH = 8,
    MAGIC = 257
};

static void mend_checksum(uint8_t *header)
{
    memset(header + CHECKSUM, ' ', CHECKSUM_LENGTH);
    unsigned sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += header[i];
    snprintf((char *)header + CHECKSUM, CHECKSUM_LENGTH, "%06o", sum);
}

/* Otherwise hardly any change to a header would get past its checksum and its place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (size < TAR_BLOCK || rand_r(&seed) % 8 == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    /* The seeds have an index file after the shard, whose blocks must stay where they are. */
    uint8_t *mark = memmem(data, size, NEXT_FILE, strlen(NEXT_FILE));
    size_t text_start = mark ? (size_t)(mark - data) + strlen(NEXT_FILE) : size;
    if (text_start < size && rand_r(&seed) % 2 == 0)
        return text_start +
               fuzz_mutate_text(data + text_start, size - text_start, capacity - text_start, seed);
    uint8_t *block = data + (size_t)rand_r(&seed) % (size / TAR_BLOCK) * TAR_BLOCK;
    bool is_header = memcmp(block + MAGIC, "ustar", 5) == 0;
    size_t start = is_header ? (size_t)rand_r(&seed) % (MAGIC + 100) : 0;
    size_t length = is_header ? 12 : 128;
    fuzz_mutate_text(block + start, length, length, seed);
    if (is_header)
        mend_checksum(block);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_dataset(data, size, "0.tar", "/data/*[!x]"); /* all but the .idx files */
    return 0;
}

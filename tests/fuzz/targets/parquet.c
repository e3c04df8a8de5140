/* Parquet files, alone or in a folder. */
#include <stdbool.h>
#include <string.h>

#include "tests/fuzz/dataset.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_in_place(data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool has_more_files = memmem(data, size, NEXT_FILE, strlen(NEXT_FILE));
    fuzz_dataset(data, size, "0.parquet", has_more_files ? "/data" : "/data/0.parquet");
    return 0;
}

/* Arrow files, alone or in a Hugging Face folder. */
#include <string.h>

#include "tests/fuzz/dataset.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_in_place(data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char state[] = NEXT_FILE "state.json";
    fuzz_dataset(data, size, "0.arrow",
                 memmem(data, size, state, strlen(state)) ? "/data" : "/data/*");
    return 0;
}

/* The drop-in loader's lists of files, and a few files for them to list. */
#include "tests/fuzz/dataset.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_dataset(data, size, "0.files", "/data/*.files");
    return 0;
}

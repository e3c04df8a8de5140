/*
 * Manifests, and a few files for them to list. The first file is a manifest; or it is a JSON object
 * of feedd.Manifest's options, and the manifests or their folders are those whose names start
 * "list".
 */
#include "tests/fuzz/dataset.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *given = json_loadb((const char *)data, size, JSON_DISABLE_EOF_CHECK, NULL);
    if (!given) {
        fuzz_dataset(data, size, "0.csv", "/data/*.csv");
        return 0;
    }
    json_auto_t *options = json_pack("{s:o}", "manifest", given);
    struct strings patterns = {(char *[]){"/data/list*"}, 1, 1};
    fuzz_dataset_with(data, size, "options", &patterns, options);
    return 0;
}

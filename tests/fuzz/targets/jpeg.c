/* Whatever file our JPEG decoder takes, libjpeg-turbo must take too, and give the same pixels. */
#include <xxhash.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/decode/baseline_check.h"

#define MAX_PIXELS 100000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Kept from input to input, as a worker's are, so that what one leaves behind is tried too. */
    static struct baseline *baselines[SIMD_LEVELS];
    for (enum simd_level level = SIMD_NEON; level < SIMD_LEVELS; level++) {
        if (!simd_has(level))
            continue;
        REQUIRE(baselines[level] || (baselines[level] = baseline_new(baseline_kernels(level))));
        struct verdict verdict =
            check_baseline(baselines[level], data, size, XXH3_64bits(data, size), MAX_PIXELS, true);
        if (verdict.fault)
            fuzz_abort(__FILE__, __LINE__, verdict.fault);
        if (verdict.declined)
            fuzz_refused(&(struct error){-EBADMSG, "it is left to libjpeg-turbo"});
    }
    return 0;
}

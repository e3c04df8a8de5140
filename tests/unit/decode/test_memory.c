/* Replaces malloc, for the libraries too, to weigh what a decode takes and to make it fail. */
#include <malloc.h>
#include <string.h>

#include "common/util.h"
#include "tests/unit/decode/samples.h"

#define EXPORTED __attribute__((visibility("default")))

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *pointer, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void *pointer) __asm__("__libc_free");

static volatile int64_t held, peak;
static volatile int calls_until_failure; /* 0: none is to fail */
static size_t smallest_to_fail;

static bool must_fail(size_t size)
{
    if (size < smallest_to_fail || calls_until_failure == 0)
        return false;
    if (--calls_until_failure > 0)
        return false;
    errno = ENOMEM;
    return true;
}

static void *weigh(void *pointer)
{
    held += (int64_t)malloc_usable_size(pointer);
    peak = MAX(peak, held);
    return pointer;
}

EXPORTED void *malloc(size_t size)
{
    return must_fail(size) ? NULL : weigh(glibc_malloc(size));
}

EXPORTED void *calloc(size_t nmemb, size_t size)
{
    return must_fail(nmemb * size) ? NULL : weigh(glibc_calloc(nmemb, size));
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail(size) ? NULL : weigh(glibc_memalign(alignment, size));
}

EXPORTED void *realloc(void *ptr, size_t size)
{
    if (must_fail(size))
        return NULL;
    held -= (int64_t)malloc_usable_size(ptr);
    return weigh(glibc_realloc(ptr, size));
}

EXPORTED void free(void *ptr)
{
    held -= (int64_t)malloc_usable_size(ptr);
    glibc_free(ptr);
}

struct hasher {
    struct row_sink sink;
    size_t row_bytes;
    uint64_t hash;
};

static void hash_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct hasher *hasher = CONTAINER_OF(sink, struct hasher, sink);
    for (size_t y = 0; y < count; y++)
        for (size_t i = 0; i < hasher->row_bytes; i++)
            hasher->hash = hasher->hash * 31 + rows[y * stride + i];
}

struct outcome {
    int code;
    uint64_t hash;
    int64_t stated, taken, kept;
    struct error error;
};

static struct outcome decode_and_weigh(struct decoder *decoder, struct blob file)
{
    struct outcome out = {0};
    struct image_header header;
    int64_t before = held;
    struct encoded_image image = request_for(file);
    out.code = decoder_open(decoder, &image, &header, &out.error);
    if (out.code == 0) {
        struct hasher hasher = {{hash_rows}, header.size.width * pixel_bytes(header.pixel), 0};
        struct image_rect all = {0, 0, header.size.width, header.size.height};
        int64_t opened = peak = held;
        out.code = decoder_read(decoder, all, &hasher.sink, &out.error);
        out.hash = hasher.hash;
        out.stated = (int64_t)header.scratch_bytes;
        out.taken = peak - opened;
    }
    out.kept = held - before;
    return out;
}

START_TEST(scratch_bytes_bounds_what_a_read_takes)
{
    static const struct image_size sizes[] = {{600, 500}, {9000, 20}, {20, 9000}, {3, 3}};
    AUTO(decoder) struct decoder *decoder = decoder_new();
    seed_random(_i);
    for (size_t round = 0; round < 24; round++) {
        choose_random_request();
        AUTO_BLOB struct blob file = random_file(_i, sizes[round % ARRAY_SIZE(sizes)]);
        struct outcome out = decode_and_weigh(decoder, file);
        ck_assert_msg(out.code == 0, "%s", out.error.text);
        ck_assert_int_gt(out.taken, 0);
        ck_assert_int_le(out.taken, out.stated + 16 * (int64_t)KIB); /* malloc rounds to pages */
        ck_assert_int_eq(out.kept, 0);
    }
}
END_TEST

START_TEST(lack_of_memory_is_never_taken_for_damage)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    /* libwebp 1.2 and libtiff 4.5 themselves crash when certain small allocations fail. */
    smallest_to_fail = _i == FORMAT_WEBP || _i == FORMAT_TIFF ? 4 * KIB : 0;
    seed_random(_i);
    for (int round = 0; round < 30; round++) {
        choose_random_request();
        AUTO_BLOB struct blob file = random_file(_i, (struct image_size){40, 30});
        uint64_t expected = decode_and_weigh(decoder, file).hash;
        for (int call = 1, unused = 0; !unused; call++) {
            calls_until_failure = call;
            struct outcome out = decode_and_weigh(decoder, file);
            unused = calls_until_failure;
            calls_until_failure = 0;
            REQUIRE(out.code == -ENOMEM || (out.code == 0 && out.hash == expected),
                    "round %d, call %d: %d, %s", round, call, out.code, out.error.text);
        }
    }
}
END_TEST

START_TEST(our_jpeg_decoder_allocates_for_large_images_only)
{
    decoder_select_kernels(simd_supported());
    AUTO(decoder) struct decoder *decoder = decoder_new();
    struct jpeg_options options = {.components = 3, .content = CONTENT_PATCHES};
    AUTO_BLOB struct blob ordinary = make_jpeg((struct image_size){600, 500}, options);
    AUTO_BLOB struct blob wide = make_jpeg((struct image_size){30000, 9}, options);
    for (int call = 1; call <= 2; call++) {
        AUTO(decoder) struct decoder *starved = decoder_new();
        calls_until_failure = call;
        ck_assert_int_eq(decode_and_weigh(starved, ordinary).code, -ENOMEM);
    }
    struct outcome first = decode_and_weigh(decoder, ordinary);
    ck_assert_int_le(first.taken, first.stated + 16 * (int64_t)KIB);

    calls_until_failure = 1;
    struct outcome again = decode_and_weigh(decoder, ordinary);
    bool allocated = calls_until_failure == 0;
    calls_until_failure = 0;
    ck_assert(!allocated && again.code == 0 && again.hash == first.hash);

    struct outcome large = decode_and_weigh(decoder, wide);
    ck_assert_int_gt(large.taken, 4 * MIB);
    ck_assert_int_le(large.taken, large.stated);
    ck_assert_int_le(large.kept, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    if (simd_supported() > SIMD_SCALAR)
        tcase_add_test(tests, our_jpeg_decoder_allocates_for_large_images_only);
    tcase_add_loop_test(tests, scratch_bytes_bounds_what_a_read_takes, 0, FORMATS);
    tcase_add_loop_test(tests, lack_of_memory_is_never_taken_for_damage, 0, FORMATS);
}

/* What holds for every format. */
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "decode/file_kind.h"
#include "tests/unit/decode/samples.h"

START_TEST(a_crop_equals_its_part_of_the_whole)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    seed_random(_i);
    for (int round = 0; round < (_i == FORMAT_JPEG ? 600 : 100); round++) {
        choose_random_request();
        AUTO_BLOB struct blob file = random_file(_i, random_size(90));
        AUTO_DECODED struct decoded whole = decode(decoder, file, NULL);
        REQUIRE(whole.error.code == 0, "%s", whole.error.text);
        for (int i = 0; i < 12; i++) {
            struct image_rect crop = random_crop(whole.header.size);
            AUTO_DECODED struct decoded part = decode(decoder, file, &crop);
            require_part_of(&part, &whole);
        }
    }
}
END_TEST

START_TEST(rows_come_in_strips)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    AUTO_BLOB struct blob file = random_file(_i, (struct image_size){70, 70});
    AUTO_DECODED struct decoded whole = decode(decoder, file, NULL);
    ck_assert_int_eq(whole.puts, 5);
}
END_TEST

/* A cut that takes only a trailer may go unreported, but then no pixel may change. */
START_TEST(truncation_is_an_error_whatever_the_crop)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    seed_random(_i);
    for (int round = 0; round < 60; round++) {
        choose_random_request();
        AUTO_BLOB struct blob file = random_file(_i, random_size(60));
        AUTO_DECODED struct decoded whole = decode(decoder, file, NULL);
        for (int i = 0; i < 20; i++) {
            AUTO_BLOB struct blob cut = resized(file, random_below(file.size - 5));
            AUTO_DECODED struct decoded all = decode(decoder, cut, NULL);
            AUTO_DECODED struct decoded corner =
                decode(decoder, cut, &(struct image_rect){0, 0, 1, 1});
            REQUIRE(corner.error.code == all.error.code, "the crop decides: %s", all.error.text);
            if (all.error.code != -EBADMSG)
                require_part_of(&all, &whole);
        }
    }
}
END_TEST

static void damage(struct blob file)
{
    for (uint32_t count = 1 + random_below(3); count > 0; count--) {
        /* Mostly near either end, where headers and directories lie. */
        size_t at = random_below(random_below(3) ? MIN(file.size, 200) : file.size);
        file.data[random_below(2) ? at : file.size - 1 - at] ^= 1 + random_below(255);
    }
}

static void decode_damaged(struct decoder *decoder, struct blob file)
{
    struct image_header header;
    struct error error;
    struct encoded_image image = request_for(file);
    int r = decoder_open(decoder, &image, &header, &error);
    REQUIRE(r == 0 || r == -EBADMSG, "%s", error.text);
    if (r < 0 || header.scratch_bytes > 16 * MIB || header.size.width * header.size.height > MIB)
        return;
    struct image_rect crop = random_crop(header.size);
    AUTO_DECODED struct decoded first = decode(decoder, file, &crop);
    AUTO_DECODED struct decoded again = decode(decoder, file, &crop);
    REQUIRE(first.error.code == 0 || first.error.code == -EBADMSG, "%s", first.error.text);
    REQUIRE(first.error.code == again.error.code, "the verdict changed");
    REQUIRE(memcmp(first.pixels.data, again.pixels.data, first.pixels.size) == 0, "pixels changed");
}

START_TEST(damage_is_quiet_and_leaves_the_decoder_working)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    /* Only the stream, so that a sanitizer still reports through the descriptor. */
    FILE *real_stderr = stderr;
    AUTO_FREE char *printed = NULL;
    size_t printed_size = 0;
    stderr = open_memstream(&printed, &printed_size);
    seed_random(_i);
    for (int round = 0; round < 60; round++) {
        choose_random_request();
        AUTO_BLOB struct blob file = random_file(_i, random_size(40));
        AUTO_DECODED struct decoded before = decode(decoder, file, NULL);
        for (int i = 0; i < 30; i++) {
            AUTO_BLOB struct blob damaged = resized(file, file.size);
            damage(damaged);
            decode_damaged(decoder, damaged);
        }
        AUTO_DECODED struct decoded after = decode(decoder, file, NULL);
        require_part_of(&after, &before);
    }
    fclose(stderr);
    stderr = real_stderr;
    ck_assert_str_eq(printed, "");
}
END_TEST

START_TEST(a_file_is_told_from_raw_numbers)
{
    seed_random(_i);
    for (int round = 0; round < 100; round++) {
        AUTO_BLOB struct blob file = random_file(_i, random_size(40));
        ck_assert(is_image_file(file.data, file.size));
        AUTO_BLOB struct blob numbers = random_bytes(random_below(600) + 2);
        memcpy(numbers.data, file.data, 2);
        ck_assert(!is_image_file(numbers.data, numbers.size));
        ck_assert_ptr_null(other_file_kind(numbers.data, numbers.size));
    }
}
END_TEST

START_TEST(png_damage_below_the_crop_is_found)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    AUTO_BLOB struct blob file = random_png((struct image_size){200, 200});
    file.data[file.size - 30] ^= 1;
    AUTO_DECODED struct decoded corner = decode(decoder, file, &(struct image_rect){0, 0, 1, 1});
    ck_assert_int_eq(corner.error.code, -EBADMSG);
}
END_TEST

void add_tests(TCase *tests)
{
    decoder_select_kernels(simd_supported());
    tcase_add_loop_test(tests, a_crop_equals_its_part_of_the_whole, 0, FORMATS);
    tcase_add_loop_test(tests, rows_come_in_strips, 0, FORMATS);
    tcase_add_loop_test(tests, truncation_is_an_error_whatever_the_crop, 0, FORMATS);
    tcase_add_loop_test(tests, damage_is_quiet_and_leaves_the_decoder_working, 0, FORMATS);
    /* A raw Pillow image is known by its column. */
    tcase_add_loop_test(tests, a_file_is_told_from_raw_numbers, 0, FORMAT_PILLOW);
    tcase_add_test(tests, png_damage_below_the_crop_is_found);
}

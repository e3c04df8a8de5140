/* Where the line runs between an odd JPEG and a damaged one. */
#include <string.h>

#include "tests/unit/decode/samples.h"

static const struct image_size size = {75, 70};
static const struct image_rect corner = {0, 0, 1, 1};
static const struct jpeg_options baseline = {.components = 3, .sampling = 1};

static size_t find_last_marker(struct blob file, uint8_t code)
{
    size_t at = file.size - 2;
    while (file.data[at] != 0xff || file.data[at + 1] != code)
        at--;
    return at;
}

static void require_same_pixels(struct blob file, struct blob original)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    AUTO_DECODED struct decoded expected = decode(decoder, original, NULL);
    AUTO_DECODED struct decoded whole = decode(decoder, file, NULL);
    AUTO_DECODED struct decoded part = decode(decoder, file, &corner);
    require_part_of(&whole, &expected);
    require_part_of(&part, &expected);
}

static void require_damage(struct blob file, const struct image_rect *crop, const char *cause)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    AUTO_DECODED struct decoded result = decode(decoder, file, crop);
    ck_assert_int_eq(result.error.code, -EBADMSG);
    ck_assert_msg(strstr(result.error.text, cause), "%s", result.error.text);
}

START_TEST(every_edge_of_a_crop_is_exact)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    struct jpeg_options options = {.components = 3, .sampling = _i / 2, .scans = _i % 2};
    AUTO_BLOB struct blob file = make_jpeg((struct image_size){size.height, size.height}, options);
    AUTO_DECODED struct decoded whole = decode(decoder, file, NULL);
    for (uint32_t start = 0; start < size.height; start++) {
        uint32_t rest = size.height - start;
        const struct image_rect crops[] = {{start, start, 1, 1}, {start, start, rest, rest}};
        for (int i = 0; i < 2; i++) {
            AUTO_DECODED struct decoded part = decode(decoder, file, &crops[i]);
            require_part_of(&part, &whole);
        }
    }
}
END_TEST

START_TEST(a_lost_end_marker_or_junk_after_it_is_harmless)
{
    AUTO_BLOB struct blob file = make_jpeg(size, (struct jpeg_options){3, .scans = _i});
    AUTO_BLOB struct blob longer = resized(file, file.size + 100);
    require_same_pixels(longer, file);
    require_same_pixels((struct blob){file.data, file.size - 2}, file);
}
END_TEST

START_TEST(harmless_warnings_are_accepted)
{
    AUTO_BLOB struct blob file = make_jpeg(size, baseline);
    AUTO_BLOB struct blob odd = resized(file, file.size);
    odd.data[11] = 9;                               /* the JFIF version */
    odd.data[find_last_marker(odd, 0xda) + 12] = 0; /* the scan's last coefficient */
    require_same_pixels(odd, file);
    memcpy(odd.data + 3, (uint8_t[]){0xee, 0, 14, 'A', 'd', 'o', 'b', 'e'}, 8);
    odd.data[17] = 7; /* Adobe's transform; the two bytes that follow are now extraneous */
    require_same_pixels(odd, file);
}
END_TEST

START_TEST(a_download_padded_with_zeros_is_truncated)
{
    AUTO_BLOB struct blob file = make_jpeg(size, baseline);
    memset(file.data + file.size / 2, 0, file.size - file.size / 2);
    AUTO_BLOB struct blob padded = resized(file, 4 * file.size);
    require_damage(padded, &corner, "truncated");
}
END_TEST

START_TEST(a_cut_between_scans_is_truncation)
{
    enum scans scans = _i ? SCANS_PROGRESSIVE : SCANS_PER_COMPONENT;
    AUTO_BLOB struct blob file = make_jpeg(size, (struct jpeg_options){3, .scans = scans});
    require_damage((struct blob){file.data, find_last_marker(file, 0xda)}, &corner, "truncated");
}
END_TEST

START_TEST(invented_pixels_are_damage)
{
    AUTO_BLOB struct blob file = make_jpeg(size, (struct jpeg_options){3, .restart_interval = 3});
    AUTO_BLOB struct blob ended = resized(file, file.size);
    memcpy(ended.data + find_last_marker(file, 0xd3) - 20, (uint8_t[]){0xff, 0xd9}, 2);
    require_damage(ended, NULL, "premature end");
    AUTO_BLOB struct blob garbled = resized(file, file.size);
    for (size_t i = 1; i <= 8; i++)
        memcpy(garbled.data + find_last_marker(file, 0xd3) + 2 * i, (uint8_t[]){0xff, 0}, 2);
    require_damage(garbled, NULL, "bad Huffman code");
    file.data[find_last_marker(file, 0xd3) + 1] = 0xd4;
    require_damage(file, NULL, "instead of RST");
}
END_TEST

START_TEST(tables_are_not_taken_from_the_previous_image)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    AUTO_BLOB struct blob full = make_jpeg(size, (struct jpeg_options){.components = 3});
    AUTO_BLOB struct blob bare = make_jpeg(size, (struct jpeg_options){3, .without_tables = true});
    AUTO_DECODED struct decoded first = decode(decoder, full, NULL);
    AUTO_DECODED struct decoded second = decode(decoder, bare, NULL);
    ck_assert_int_eq(first.error.code, 0);
    ck_assert_int_eq(second.error.code, -EBADMSG);
}
END_TEST

START_TEST(scans_and_pixels_are_limited)
{
    AUTO_BLOB struct blob file = make_jpeg(size, (struct jpeg_options){1, .scans = SCANS_HUNDREDS});
    require_damage(file, NULL, "limit of 256 scans");
    uint8_t *dimensions = file.data + find_last_marker(file, 0xc2) + 5;
    memset(dimensions, 0xf0, 4);
    require_damage(file, &corner, "61680x61680 pixels is over the limit");
    memset(dimensions, 0x50, 4);
    require_damage(file, &corner, "truncated");
}
END_TEST

/* Returns whether a copy was made. */
static bool require_equal_copy(struct decoder *decoder, struct blob file)
{
    AUTO_BLOB struct blob copy = resized(file, 4 * file.size + 4096);
    if (jpeg_copy_as_baseline(file.data, file.size, copy.data, &copy.size) < 0)
        return false;
    AUTO_DECODED struct decoded original = decode(decoder, file, NULL);
    AUTO_DECODED struct decoded copied = decode(decoder, copy, NULL);
    require_part_of(&copied, &original);
    return true;
}

/* Damage to a scan often still decodes, to coefficients that no encoder would write. */
START_TEST(a_baseline_copy_has_the_same_pixels_or_is_not_made)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    int copies = 0, copies_of_damage = 0;
    seed_random(0);
    for (int round = 0; round < 300; round++) {
        AUTO_BLOB struct blob file = random_jpeg(random_size(50));
        if (!require_equal_copy(decoder, file))
            continue;
        copies++;
        for (int i = 0; i < 200; i++) {
            AUTO_BLOB struct blob damaged = resized(file, file.size);
            damaged.data[random_below(file.size)] ^= 1 << random_below(8);
            copies_of_damage += require_equal_copy(decoder, damaged);
        }
    }
    ck_assert_int_gt(copies, 5);
    ck_assert_int_gt(copies_of_damage, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    decoder_select_kernels(simd_supported());
    tcase_add_loop_test(tests, every_edge_of_a_crop_is_exact, 0, 2 * JPEG_SAMPLINGS);
    tcase_add_loop_test(tests, a_lost_end_marker_or_junk_after_it_is_harmless, 0, 2);
    tcase_add_test(tests, harmless_warnings_are_accepted);
    tcase_add_test(tests, a_download_padded_with_zeros_is_truncated);
    tcase_add_loop_test(tests, a_cut_between_scans_is_truncation, 0, 2);
    tcase_add_test(tests, invented_pixels_are_damage);
    tcase_add_test(tests, tables_are_not_taken_from_the_previous_image);
    tcase_add_test(tests, a_baseline_copy_has_the_same_pixels_or_is_not_made);
    tcase_add_test(tests, scans_and_pixels_are_limited);
}

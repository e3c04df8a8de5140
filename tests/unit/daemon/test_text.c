#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"
#include "tests/unit/unit.h"

static const char *const escapes[][2] = {
    {"", ""},
    {"plain \\ \"text\"", "plain \\ \"text\""},
    {"é猫🐈", "é猫🐈"},
    {"\n\x1b[2J\x7f", "\\x0a\\x1b[2J\\x7f"},
    {"\xc2\x9b", "\\xc2\\x9b"},                   /* a C1 control */
    {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
    {"\xe0\x80\xaf", "\\xe0\\x80\\xaf"},          /* overlong */
    {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
    {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past U+10FFFF */
    {"\xf0\x9f", "\\xf0\\x9f"},                   /* cut short */
    {"\xe9z", "\\xe9z"},
    {"https://h/a.jpg?sig=x:y: gone?", "https://h/a.jpg: gone?"},
    {"'http://me:pw@h:80/a@b?c', or s3://b/what?", "'http://h:80/a@b', or s3://b/what?"},
};

START_TEST(only_printable_utf8_survives)
{
    AUTO_FREE char *once = text_escaped(escapes[_i][0]);
    ck_assert_str_eq(once, escapes[_i][1]);
    AUTO_FREE char *twice = text_escaped(once);
    ck_assert_str_eq(twice, once);
}

START_TEST(text_is_cut_between_characters)
{
    static const char *const by_size[] = {
        NULL, "", "a", "a", "a", "a猫", "a猫", "a猫", "a猫", "a猫\\x01", "a猫\\x01z",
    };
    for (size_t size = 1; size < ARRAY_SIZE(by_size); size++) {
        char out[16];
        memset(out, '#', sizeof(out));
        text_escape(out, size, "a猫\x01z");
        ck_assert_str_eq(out, by_size[size]);
        ck_assert_int_eq(out[size], '#');
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_printable_utf8_survives, 0, ARRAY_SIZE(escapes));
    tcase_add_test(tests, text_is_cut_between_characters);
}

#include <string.h>

#include "common/util.h"
#include "store/remote/url.h"
#include "tests/unit/unit.h"

/* As written, as sent, and its folder. */
static const char *const urls[][3] = {
    {"s3://b", "s3://b", ""},
    {"s3://b/", "s3://b", ""},
    {"s3://b/a/./c/../d.jpg", "s3://b/a/d.jpg", "s3://b/a"},
    {"s3://b/../../other/x", "s3://b/other/x", "s3://b/other"},
    {"s3://b/data/.", "s3://b/data", "s3://b"},
    {"s3://b/a//..b/what?", "s3://b/a//..b/what?", "s3://b/a//..b"},
    {"http://h:80/a/../x?next=/../y/", "http://h:80/x?next=/../y/", "http://h:80"},
    {"https://h?id=1", "https://h?id=1", ""},
};

START_TEST(dots_are_resolved_within_the_bucket)
{
    struct object_url url, folder;
    object_url_init(&url, urls[_i][0]);
    ck_assert_str_eq(url.text, urls[_i][1]);
    ck_assert_uint_eq(url.folder_length, strlen(urls[_i][2]));
    if (url.folder_length) {
        object_url_init(&folder, urls[_i][2]);
        ck_assert_uint_eq(url.folder_hash, folder.hash);
    }
}

START_TEST(a_listed_name_has_the_hash_of_its_url)
{
    struct object_url folder, url, one, other;
    object_url_init(&folder, "gs://b/data/");
    object_url_init(&url, "gs://b/data/a b.png");
    ck_assert_uint_eq(object_url_hash_in(folder.hash, "a b.png", 7), url.hash);
    object_url_init(&one, "https://h/get?id=1");
    object_url_init(&other, "https://h/get?id=2");
    ck_assert_uint_ne(one.hash, other.hash);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, dots_are_resolved_within_the_bucket, 0, ARRAY_SIZE(urls));
    tcase_add_test(tests, a_listed_name_has_the_hash_of_its_url);
}

/* Addresses that the system tests may not contact. */
#include "tests/unit/unit.h"

#include "common/cleanup.h"
#include "common/util.h"
#include "fetcher/http/uri.h"
#include "fetcher/stores/s3_settings.h"

static const struct {
    struct s3_settings settings;
    const char *bucket, *region, *path, *url;
} s3_urls[] = {
    {{0}, "b-1", "eu-west-1", "k/x", "https://b-1.s3.eu-west-1.amazonaws.com/k/x"},
    {{0},
     "b-1",
     "us-east-1",
     "?list-type=2",
     "https://b-1.s3.us-east-1.amazonaws.com/?list-type=2"},
    {{0}, "b-1", "cn-north-1", "k", "https://b-1.s3.cn-north-1.amazonaws.com.cn/k"},
    {{0}, "b.1", "us-east-1", "k", "https://s3.us-east-1.amazonaws.com/b.1/k"},
    {{0}, "B_1", "us-east-1", "k", "https://s3.us-east-1.amazonaws.com/B_1/k"},
    {{.addressing = ADDRESSING_PATH}, "b", "r", "k", "https://s3.r.amazonaws.com/b/k"},
    {{.endpoint = "http://host:9/s3"}, "b", "r", "k", "http://host:9/s3/b/k"},
    {{.endpoint = "https://host", .addressing = ADDRESSING_VIRTUAL},
     "b",
     "r",
     "k",
     "https://b.host/k"},
};

START_TEST(buckets_are_hosts_where_they_can_be)
{
    AUTO_FREE char *url =
        s3_url(&s3_urls[_i].settings, s3_urls[_i].bucket, s3_urls[_i].region, s3_urls[_i].path);
    ck_assert_str_eq(url, s3_urls[_i].url);
}
END_TEST

START_TEST(a_region_cannot_name_another_host)
{
    ck_assert(is_region("us-gov-west-1"));
    ck_assert(!is_region("elsewhere.invalid/"));
    ck_assert(!is_region(""));
}
END_TEST

/* libcurl leaves the default port out of the Host header, so the signature must too. */
START_TEST(an_endpoint_loses_its_default_port)
{
    AUTO_FREE char *url = NULL;
    struct error error;
    ck_assert_int_eq(uri_endpoint("X", "https://host:443/", NULL, &url, &error), 0);
    ck_assert_str_eq(url, "https://host");
    ck_assert_int_eq(uri_endpoint("X", "host", NULL, &url, &error), -EINVAL);
    ck_assert_int_eq(uri_endpoint("X", "https://me:pw@host", NULL, &url, &error), -EINVAL);
}
END_TEST

START_TEST(origins_that_look_alike_differ)
{
    static const char *const others[] = {
        "http://host/",        "https://host:8/", "https://host.other/",
        "https://host@other/", "https://hos",
    };
    ck_assert(uri_same_origin("https://host/a", "https://HOST?b"));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        ck_assert(!uri_same_origin("https://host/a", others[i]));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, buckets_are_hosts_where_they_can_be, 0, ARRAY_SIZE(s3_urls));
    tcase_add_test(tests, a_region_cannot_name_another_host);
    tcase_add_test(tests, an_endpoint_loses_its_default_port);
    tcase_add_test(tests, origins_that_look_alike_differ);
}

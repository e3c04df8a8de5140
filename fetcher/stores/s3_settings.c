#include "fetcher/stores/s3_settings.h"

#include <ctype.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/credentials/aws_profile.h"
#include "fetcher/http/uri.h"
#include "fetcher/parse.h"

static int load_endpoint(struct s3_settings *settings, const struct aws_profile *profile,
                         struct error *error)
{
    const char *name = variable("AWS_ENDPOINT_URL_S3") ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL";
    const char *value = variable(name);
    if (!value) {
        name = "the AWS profile's endpoint_url";
        value =
            aws_profile_get(profile, "s3.endpoint_url") ?: aws_profile_get(profile, "endpoint_url");
    }
    return value ? uri_endpoint(name, value, NULL, &settings->endpoint, error) : 0;
}

int s3_settings_load(struct s3_settings *settings, struct error *error)
{
    AUTO(aws_profile) struct aws_profile profile = {0};
    if (aws_profile_load(&profile, error) < 0 || load_endpoint(settings, &profile, error) < 0)
        return error->code;

    const char *style = aws_profile_get(&profile, "s3.addressing_style") ?: "";
    if (strcmp(style, "path") == 0)
        settings->addressing = ADDRESSING_PATH;
    else if (strcmp(style, "virtual") == 0)
        settings->addressing = ADDRESSING_VIRTUAL;

    const char *region = variable("AWS_REGION") ?: variable("AWS_DEFAULT_REGION");
    settings->region_is_from_profile = !region;
    region = region ?: aws_profile_get(&profile, "region");
    const char *ca_file = variable("AWS_CA_BUNDLE") ?: aws_profile_get(&profile, "ca_bundle");
    if ((region && !(settings->region = strdup(region))) ||
        (ca_file && !(settings->ca_file = expand_home(ca_file)))) {
        s3_settings_cleanup(settings);
        return fail_no_memory(error);
    }
    return 0;
}

void s3_settings_cleanup(struct s3_settings *settings)
{
    free(settings->endpoint);
    free(settings->region);
    free(settings->ca_file);
    *settings = (struct s3_settings){0};
}

bool is_region(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '-' || text[length] == '_')
        length++;
    return length > 0 && length < REGION_SIZE && !text[length];
}

/* A dot would take the name outside the wildcard in the server's certificate. */
static bool is_host_label(const char *bucket)
{
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length < 64 && !bucket[length];
}

char *s3_url(const struct s3_settings *settings, const char *bucket, const char *region,
             const char *path)
{
    char amazon[REGION_SIZE + 32];
    const char *endpoint = settings->endpoint;
    if (!endpoint) {
        snprintf(amazon, sizeof(amazon), "https://s3.%s.amazonaws.com%s", region,
                 strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
        endpoint = amazon;
    }
    bool prefers_virtual = settings->addressing == ADDRESSING_VIRTUAL ||
                           (settings->addressing == ADDRESSING_AUTO && !settings->endpoint);
    if (!prefers_virtual || !is_host_label(bucket))
        return text_format("%s/%s%s%s", endpoint, bucket, *path == '?' ? "" : "/", path);
    const char *host = uri_host(endpoint);
    return text_format("%.*s%s.%s/%s", (int)(host - endpoint), endpoint, bucket, host, path);
}

#include "fetcher/stores/sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/http/uri.h"

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define DIGEST_SIZE SHA256_DIGEST_LENGTH
#define HEX_SIZE (2 * DIGEST_SIZE + 1)

void signing_key_cleanup(struct signing_key *key)
{
    free(TAKE(key->scope));
    free(TAKE(key->secret_key));
}

static bool hmac(const void *key, size_t key_size, const char *text, size_t length,
                 uint8_t digest[DIGEST_SIZE])
{
    return HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)text, length, digest, NULL);
}

static const char *to_hex(const uint8_t digest[DIGEST_SIZE], char hex[HEX_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < DIGEST_SIZE; i++) {
        hex[2 * i] = digits[digest[i] >> 4];
        hex[2 * i + 1] = digits[digest[i] & 15];
    }
    hex[HEX_SIZE - 1] = '\0';
    return hex;
}

/* The key is a chain of HMACs, over each part of "DAY/REGION/s3/aws4_request" in turn. */
static bool derive_key(struct signing_key *key, const char *scope, const char *secret_key)
{
    if (key->scope && key->secret_key && strcmp(key->scope, scope) == 0 &&
        strcmp(key->secret_key, secret_key) == 0)
        return true;
    signing_key_cleanup(key);
    AUTO_FREE char *first = text_format("AWS4%s", secret_key);
    size_t length = strcspn(scope, "/");
    if (!first || !hmac(first, strlen(first), scope, length, key->bytes))
        return false;
    for (const char *part = scope; part[length];) {
        uint8_t previous[DIGEST_SIZE];
        memcpy(previous, key->bytes, DIGEST_SIZE);
        part += length + 1;
        length = strcspn(part, "/");
        if (!hmac(previous, DIGEST_SIZE, part, length, key->bytes))
            return false;
    }
    key->scope = strdup(scope);
    key->secret_key = strdup(secret_key);
    return true;
}

static const char *signed_headers(const struct keys *keys)
{
    return keys->token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                       : "host;x-amz-content-sha256;x-amz-date";
}

static char *canonical_request(const struct sigv4_request *request, const struct keys *keys,
                               const char *timestamp)
{
    const char *host = uri_host(request->url);
    const char *path = request->url + uri_origin_length(request->url);
    const char *query = strchrnul(path, '?');
    return text_format("%s\n%.*s\n%s\n"
                       "host:%.*s\nx-amz-content-sha256:" EMPTY_SHA256 "\nx-amz-date:%s\n%s%s%s\n"
                       "%s\n" EMPTY_SHA256,
                       request->method, (int)(query - path), path, *query ? query + 1 : "",
                       (int)(path - host), host, timestamp,
                       keys->token ? "x-amz-security-token:" : "", keys->token ?: "",
                       keys->token ? "\n" : "", signed_headers(keys));
}

int sigv4_sign(const struct sigv4_request *request, const struct keys *keys,
               struct signing_key *cache, struct strings *headers)
{
    char timestamp[32], hex[HEX_SIZE];
    uint8_t digest[DIGEST_SIZE];
    struct tm fields;
    strftime(timestamp, sizeof(timestamp), "%Y%m%dT%H%M%SZ", gmtime_r(&request->time, &fields));
    AUTO_FREE char *scope = text_format("%.8s/%s/s3/aws4_request", timestamp, request->region);
    AUTO_FREE char *canonical = canonical_request(request, keys, timestamp);
    if (!scope || !canonical || !derive_key(cache, scope, keys->secret_key) ||
        !SHA256((const uint8_t *)canonical, strlen(canonical), digest))
        return -ENOMEM;
    AUTO_FREE char *to_sign =
        text_format("AWS4-HMAC-SHA256\n%s\n%s\n%s", timestamp, scope, to_hex(digest, hex));
    if (!to_sign || !hmac(cache->bytes, DIGEST_SIZE, to_sign, strlen(to_sign), digest))
        return -ENOMEM;

    char *authorization = text_format(
        "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
        keys->access_key, scope, signed_headers(keys), to_hex(digest, hex));
    if (strings_add(headers, authorization) < 0 ||
        strings_add(headers, strdup("x-amz-content-sha256: " EMPTY_SHA256)) < 0 ||
        strings_add(headers, text_format("x-amz-date: %s", timestamp)) < 0)
        return -ENOMEM;
    return keys->token ? strings_add(headers, text_format("x-amz-security-token: %s", keys->token))
                       : 0;
}

#include "fetcher/credentials/keys.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "fetcher/parse.h"

/* A secret that was pasted or mounted from a file often ends with a newline. */
static int copy_trimmed(char **copy, const char *text, const char *origin, struct error *error)
{
    if (!text || !*text)
        return 0;
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\r\n", text[length - 1]))
        length--;
    if (!(*copy = strndup(text, length)))
        return fail_no_memory(error);
    if (!is_token(*copy))
        return fail(error, EINVAL, "the credentials in %s hold a space or an unprintable byte",
                    origin);
    return 0;
}

int keys_set(struct keys *keys, const char *access_key, const char *secret_key, const char *token,
             const char *origin, struct error *error)
{
    if (copy_trimmed(&keys->access_key, access_key, origin, error) < 0 ||
        copy_trimmed(&keys->secret_key, secret_key, origin, error) < 0 ||
        copy_trimmed(&keys->token, token, origin, error) < 0)
        return error->code;
    if (!keys->access_key != !keys->secret_key)
        return fail(error, EINVAL, "the credentials in %s lack the %s", origin,
                    keys->access_key ? "secret access key" : "access key's ID");
    return 0;
}

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

int keys_parse(struct keys *keys, const char *json, size_t size, struct error *error)
{
    /* jansson's own error is not shown, since it quotes the text. */
    json_auto_t *root = json_loadb(json, size, 0, NULL);
    const char *access_key = member(root, "AccessKeyId"), *region = member(root, "Region");
    const char *token = member(root, access_key ? "SessionToken" : "Token");
    if (keys_set(keys, access_key, member(root, "SecretAccessKey"), token, "the command's output",
                 error) < 0)
        return error->code;
    if (!keys->access_key && !keys->token)
        return fail(error, EINVAL, "the command's output is not JSON with credentials");
    const char *expiry = member(root, "Expiration");
    if (expiry && !(keys->expiry_seconds = parse_iso_time(expiry)))
        return fail(error, EINVAL, "the Expiration in the command's output is no ISO 8601 time");
    if (region && *region && !(keys->region = strdup(region)))
        return fail_no_memory(error);
    return 0;
}

void keys_cleanup(struct keys *keys)
{
    free(keys->access_key);
    free(keys->secret_key);
    free(keys->token);
    free(keys->region);
    *keys = (struct keys){0};
}

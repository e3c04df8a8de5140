#include "fetcher/credentials/sources.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/credentials/aws_profile.h"
#include "fetcher/parse.h"

static int aws_unsigned(struct keys *keys, struct strings *command, struct error *error)
{
    return variable_is_true("AWS_NO_SIGN_REQUEST") ? FOUND_KEYS : FOUND_NOTHING;
}

static int aws_environment(struct keys *keys, struct strings *command, struct error *error)
{
    const char *access_key = variable("AWS_ACCESS_KEY_ID");
    if (!access_key)
        return FOUND_NOTHING;
    return keys_set(keys, access_key, variable("AWS_SECRET_ACCESS_KEY"),
                    variable("AWS_SESSION_TOKEN"), "the environment", error)
               ?: FOUND_KEYS;
}

static int aws_caller(struct keys *keys, struct strings *command, struct error *error)
{
    return credentials_from_caller("aws", command, error);
}

static int aws_profile(struct keys *keys, struct strings *command, struct error *error)
{
    static const char *const beyond_us[] = {"role_arn", "sso_session", "sso_start_url",
                                            "login_session"};
    AUTO(aws_profile) struct aws_profile profile = {0};
    if (aws_profile_load(&profile, error) < 0)
        return error->code;
    if (!profile.exists && strcmp(profile.name, "default") != 0)
        return fail(error, EINVAL,
                    "the AWS profile \"%s\" is in neither the config file nor the "
                    "credentials file",
                    profile.name);
    const char *process = aws_profile_get(&profile, "credential_process");
    for (size_t i = 0; !process && i < ARRAY_SIZE(beyond_us); i++)
        if (aws_profile_get(&profile, beyond_us[i]))
            return fail(error, EINVAL,
                        "the AWS profile \"%s\" has %s, which needs botocore: install it and use "
                        "feedd from Python, or use a profile with \"credential_process = aws "
                        "configure export-credentials --profile %s\"",
                        profile.name, beyond_us[i], profile.name);

    const char *access_key = aws_profile_get(&profile, "aws_access_key_id");
    if (access_key)
        return keys_set(keys, access_key, aws_profile_get(&profile, "aws_secret_access_key"),
                        aws_profile_get(&profile, "aws_session_token"), "the AWS profile", error)
                   ?: FOUND_KEYS;
    if (!process)
        return FOUND_NOTHING;
    if (strings_add(command, strdup("/bin/sh")) < 0 || strings_add(command, strdup("-c")) < 0 ||
        strings_add(command, strdup(process)) < 0)
        return fail_no_memory(error);
    return FOUND_COMMAND;
}

const struct credential_source aws_sources[] = {
    {.name = "AWS_NO_SIGN_REQUEST", .find = aws_unsigned},
    {.name = "AWS_ACCESS_KEY_ID", .find = aws_environment},
    {.name = "the credentials command", .find = aws_caller, .may_decline = true},
    {.name = "the AWS profile", .find = aws_profile},
    {0},
};

static int token_from(const char *token, const char *origin, struct keys *keys, struct error *error)
{
    return token ? keys_set(keys, NULL, NULL, token, origin, error) ?: FOUND_KEYS : FOUND_NOTHING;
}

static int google_environment(struct keys *keys, struct strings *command, struct error *error)
{
    return token_from(variable("GOOGLE_OAUTH_ACCESS_TOKEN"), "the environment", keys, error);
}

static int google_caller(struct keys *keys, struct strings *command, struct error *error)
{
    return credentials_from_caller("google", command, error);
}

const struct credential_source google_sources[] = {
    {.name = "GOOGLE_OAUTH_ACCESS_TOKEN", .find = google_environment},
    {.name = "the credentials command", .find = google_caller, .may_decline = true},
    {0},
};

static int hub_environment(struct keys *keys, struct strings *command, struct error *error)
{
    const char *token = variable("HF_TOKEN") ?: variable("HUGGING_FACE_HUB_TOKEN");
    return token_from(token, "the environment", keys, error);
}

static char *hub_token_path(void)
{
    if (variable("HF_TOKEN_PATH"))
        return expand_home(variable("HF_TOKEN_PATH"));
    AUTO_FREE char *path =
        variable("HF_HOME")
            ? text_format("%s/token", variable("HF_HOME"))
            : text_format("%s/huggingface/token", variable("XDG_CACHE_HOME") ?: "~/.cache");
    return path ? expand_home(path) : NULL;
}

static int hub_file(struct keys *keys, struct strings *command, struct error *error)
{
    AUTO_FREE char *path = hub_token_path();
    if (!path)
        return fail_no_memory(error);
    AUTO(file) FILE *file = fopen(path, "re");
    char token[4096];
    /* NOLINTNEXTLINE(clang-analyzer-unix.Stream): it cannot see AUTO */
    bool has_token = file && fscanf(file, "%4095s", token) == 1;
    return token_from(has_token ? token : NULL, path, keys, error);
}

const struct credential_source hub_sources[] = {
    {.name = "HF_TOKEN", .find = hub_environment},
    {.name = "the Hub's token file", .find = hub_file},
    {0},
};

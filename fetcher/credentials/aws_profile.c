/* Not read with inih, which cuts lines at 200 bytes: a session token has about 1,000. */
#include "fetcher/credentials/aws_profile.h"

#include <ctype.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/parse.h"

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* Whether the text between the brackets is `name`, after the word `kind` if that is not NULL. */
static bool is_section(char *title, const char *kind, const char *name)
{
    title[strcspn(title, "]")] = '\0';
    title = trim(title);
    if (!kind || (strcmp(kind, "profile") == 0 && strcmp(title, "default") == 0))
        return strcmp(title, name) == 0;
    size_t length = strlen(kind);
    if (strncmp(title, kind, length) != 0 || !isspace((unsigned char)title[length]))
        return false;
    title = trim(title + length);
    if (*title == '"' || *title == '\'') {
        *strchrnul(title + 1, *title) = '\0';
        title++;
    }
    return strcmp(title, name) == 0;
}

/* The last setting that had no value, under which others may be indented. */
struct parent {
    char name[64];
    size_t indent;
};

static int add_setting(struct aws_profile *profile, char *line, size_t indent,
                       struct parent *parent)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return 0;
    *separator = '\0';
    const char *key = trim(line), *value = trim(separator + 1);
    if (*parent->name && indent > parent->indent)
        return strings_add(&profile->settings, text_format("%s.%s=%s", parent->name, key, value));
    snprintf(parent->name, sizeof(parent->name), "%s", *value ? "" : key);
    parent->indent = indent;
    return strings_add(&profile->settings, text_format("%s=%s", key, value));
}

static int read_section(struct aws_profile *profile, const char *path, const char *kind,
                        const char *name, struct error *error)
{
    AUTO_FREE char *expanded = expand_home(path);
    if (!expanded)
        return fail_no_memory(error);
    AUTO(file) FILE *file = fopen(expanded, "re");
    if (!file) /* Like botocore, which also passes over a file that it may not read. */
        return 0;

    AUTO_FREE char *buffer = NULL;
    struct parent parent = {0};
    bool is_inside = false;
    for (size_t capacity = 0; getline(&buffer, &capacity, file) > 0;) {
        char *line = trim(buffer);
        if (*line == '[') {
            is_inside = is_section(line + 1, kind, name);
            profile->exists |= is_inside;
            parent = (struct parent){0};
        } else if (is_inside && *line != '#' && *line != ';' &&
                   add_setting(profile, line, (size_t)(line - buffer), &parent) < 0) {
            return fail_no_memory(error);
        }
    }
    return 0; /* NOLINT(clang-analyzer-unix.Stream): it cannot see AUTO */
}

int aws_profile_load(struct aws_profile *profile, struct error *error)
{
    const char *config = variable("AWS_CONFIG_FILE") ?: "~/.aws/config";
    const char *credentials = variable("AWS_SHARED_CREDENTIALS_FILE") ?: "~/.aws/credentials";
    profile->name = variable("AWS_PROFILE") ?: variable("AWS_DEFAULT_PROFILE") ?: "default";
    if (read_section(profile, config, "profile", profile->name, error) < 0 ||
        read_section(profile, credentials, NULL, profile->name, error) < 0)
        return error->code;
    const char *services = aws_profile_get(profile, "services");
    return services ? read_section(profile, config, "services", services, error) : 0;
}

void aws_profile_cleanup(struct aws_profile *profile)
{
    strings_cleanup(&profile->settings);
}

const char *aws_profile_get(const struct aws_profile *profile, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = profile->settings.count; i-- > 0;) {
        const char *setting = profile->settings.items[i];
        if (strncasecmp(setting, key, length) == 0 && setting[length] == '=')
            return setting[length + 1] ? setting + length + 1 : NULL;
    }
    return NULL;
}

#include "supervisor/config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ini.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/channel.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define MAX_LINE_SIZE 200 /* inih's, unless it was built with another */

#define DIGITS "0123456789"
#define SPELLED(number) #number
#define SPELL(number) SPELLED(number)

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

/* A kind of value that a setting can have. */
struct value_kind {
    /* False if the text is not of this kind, or `size` bytes cannot hold it. */
    bool (*parse)(const struct value_kind *kind, const char *text, void *value, size_t size);
    const char *expected; /* as in "workers takes ..." */
    double most;
    const char *const *choices;
};

/* Plain decimals only. Returns what follows the number and its spaces, or NULL. */
static const char *read_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || end != text + strspn(text, DIGITS "."))
        return NULL;
    return end + strspn(end, " ");
}

static bool parse_size(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    static const char units[] = "KMGT";
    double bytes;
    const char *rest = read_number(text, &bytes);
    if (!rest)
        return false;
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        bytes *= (double)(UINT64_C(1) << (10 * (unit - units + 1)));
        rest++;
    }
    bool ends_well = !*rest || strcasecmp(rest, "B") == 0 || (unit && strcasecmp(rest, "iB") == 0);
    if (!ends_well || (!unit && strchr(text, '.')) || bytes < 1 || bytes > kind->most)
        return false;
    *(uint64_t *)value = (uint64_t)bytes;
    return true;
}

static bool parse_count(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    double count = strtod(text, NULL);
    if (text[strspn(text, DIGITS)] || count < 1 || count > kind->most)
        return false;
    *(uint64_t *)value = (uint64_t)count;
    return true;
}

static bool parse_seconds(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    double seconds;
    const char *rest = read_number(text, &seconds);
    if (!rest || (*rest && strcasecmp(rest, "s") != 0) || seconds < 0.001 || seconds > kind->most)
        return false;
    *(double *)value = seconds;
    return true;
}

static int find_choice(const struct value_kind *kind, const char *text)
{
    for (int i = 0; kind->choices[i]; i++) {
        if (strcasecmp(text, kind->choices[i]) == 0)
            return i;
    }
    return -1;
}

static bool parse_switch(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    int choice = find_choice(kind, text);
    if (choice >= 0)
        *(bool *)value = choice % 2;
    return choice >= 0;
}

static bool parse_text(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    return (size_t)snprintf(value, size, "%s", text) < size;
}

static bool parse_choice(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    int choice = find_choice(kind, text);
    return choice >= 0 && parse_text(kind, kind->choices[choice], value, size);
}

static bool parse_directory(const struct value_kind *kind, const char *text, void *value,
                            size_t size)
{
    return *text == '/' && parse_text(kind, text, value, size);
}

static bool is_ip_address(const char *host)
{
    char bare[INET6_ADDRSTRLEN];
    struct in6_addr unused;
    int end = 0;
    if (sscanf(host, "[%45[^]]]%n", bare, &end) == 1 && end > 0 && !host[end])
        return inet_pton(AF_INET6, bare, &unused) == 1;
    return inet_pton(AF_INET, host, &unused) == 1;
}

/* ":9464" is refused: elsewhere it means every interface, and that should be spelled out. */
static bool parse_address(const struct value_kind *kind, const char *text, void *value, size_t size)
{
    if (find_choice(kind, text) >= 0)
        return parse_text(kind, "", value, size);
    const char *colon = strrchr(text, ':');
    char host[INET6_ADDRSTRLEN + 3] = "localhost";
    if (colon)
        snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
    if (strcasecmp(host, "localhost") == 0)
        snprintf(host, sizeof(host), "127.0.0.1");
    uint64_t port;
    /* Port 1 is refused, since "1" more likely means "yes". */
    return parse_count(kind, colon ? colon + 1 : text, &port, sizeof(port)) && port > 1 &&
           is_ip_address(host) &&
           (size_t)snprintf(value, size, "%s:%u", host, (unsigned)port) < size;
}

/* These fill a uint64_t. */
static const struct value_kind size_kind = {parse_size, "a size such as 512M or 1.5G",
                                            .most = 0x1p60};
static const struct value_kind count_kind = {parse_count, "1 to 1000000", .most = 1e6};
static const struct value_kind workers_kind = {parse_count, "1 to " SPELL(MAX_WORKERS),
                                               .most = MAX_WORKERS};
/* A double. */
static const struct value_kind seconds_kind = {parse_seconds, "a number of seconds above 0",
                                               .most = 1e9};
/* A bool. */
static const struct value_kind switch_kind = {
    parse_switch, "yes or no", CHOICES("no", "yes", "false", "true", "off", "on", "0", "1")};
/* An array of char. */
static const struct value_kind directory_kind = {parse_directory, .expected = "an absolute path"};
static const struct value_kind group_kind = {parse_text, .expected = "a group's name or number"};
static const struct value_kind io_kind = {parse_choice, "uring or threads",
                                          CHOICES("uring", "threads")};
static const struct value_kind direct_io_kind = {parse_choice, "auto, always or never",
                                                 CHOICES("auto", "always", "never")};
static const struct value_kind simd_kind = {parse_choice, "scalar, neon, avx2 or avx512",
                                            CHOICES("scalar", "neon", "avx2", "avx512")};
/* The same: "127.0.0.1:9464" or "[::1]:9464", or "" for none. */
static const struct value_kind address_kind = {
    parse_address, "a port, an IP address and port such as 0.0.0.0:9464 or [::1]:9464, or no",
    .most = UINT16_MAX, CHOICES("no", "false", "off", "0")};

static int value_parse(const struct value_kind *kind, const char *name, const char *text,
                       void *value, size_t size, struct error *error)
{
    if (!kind->parse(kind, text, value, size))
        return fail(error, EINVAL, "%s takes %s, not '%s'", name, kind->expected, text);
    return 0;
}

const struct config config_defaults = {
    .engine_timeout = 20,
    .engine_idle_exit = 30,
    .client_timeout = 30,
    .alert_window = 10,
    .seek_tables = true,
    .staging = true,
    .seccomp = true,
    .node = {[RESOURCE_STREAMS] = 16384, [RESOURCE_CONNECTIONS] = 32768, [RESOURCE_ENGINES] = 512},
    .user = {[RESOURCE_STREAMS] = 4096, [RESOURCE_CONNECTIONS] = 8192, [RESOURCE_ENGINES] = 64},
};

#define AT(member) offsetof(struct config, member), sizeof(config_defaults.member)

/* A flag stands for the first key of its name. */
static const struct key {
    const char *section, *name;
    const struct value_kind *kind;
    size_t offset, size;
} keys[] = {
    {"daemon", "cache_dir", &directory_kind, AT(cache_dir)},
    {"daemon", "cache_size", &size_kind, AT(cache_size)},
    {"daemon", "seek_tables", &switch_kind, AT(seek_tables)},
    {"daemon", "staging", &switch_kind, AT(staging)},
    {"daemon", "memory_cache", &size_kind, AT(memory_cache)},
    {"daemon", "direct_io", &direct_io_kind, AT(direct_io)},
    {"daemon", "workers", &workers_kind, AT(workers)},
    {"daemon", "io", &io_kind, AT(io)},
    {"daemon", "simd", &simd_kind, AT(simd)},
    {"daemon", "engine_timeout", &seconds_kind, AT(engine_timeout)},
    {"daemon", "engine_idle_exit", &seconds_kind, AT(engine_idle_exit)},
    {"daemon", "client_timeout", &seconds_kind, AT(client_timeout)},
    {"daemon", "alert_window", &seconds_kind, AT(alert_window)},
    {"daemon", "memory_reserve", &size_kind, AT(memory_reserve)},
    {"daemon", "metrics_listen", &address_kind, AT(metrics_listen)},
    {"daemon", "metrics_names", &switch_kind, AT(metrics_names)},
    {"access", "admin_group", &group_kind, AT(admin_group)},
    {"access", "allow_foreign_root", &switch_kind, AT(allow_foreign_root)},
    {"access", "seccomp", &switch_kind, AT(seccomp)},
    {"node", "memory", &size_kind, AT(node[RESOURCE_MEMORY])},
    {"node", "pinned_memory", &size_kind, AT(node[RESOURCE_PINNED_MEMORY])},
    {"node", "device_memory", &size_kind, AT(node[RESOURCE_DEVICE_MEMORY])},
    {"node", "streams", &count_kind, AT(node[RESOURCE_STREAMS])},
    {"node", "connections", &count_kind, AT(node[RESOURCE_CONNECTIONS])},
    {"node", "engines", &count_kind, AT(node[RESOURCE_ENGINES])},
    {"user", "memory", &size_kind, AT(user[RESOURCE_MEMORY])},
    {"user", "pinned_memory", &size_kind, AT(user[RESOURCE_PINNED_MEMORY])},
    {"user", "device_memory", &size_kind, AT(user[RESOURCE_DEVICE_MEMORY])},
    {"user", "streams", &count_kind, AT(user[RESOURCE_STREAMS])},
    {"user", "connections", &count_kind, AT(user[RESOURCE_CONNECTIONS])},
    {"user", "engines", &count_kind, AT(user[RESOURCE_ENGINES])},
    {"user", "engine_memory", &size_kind, AT(engine_memory)},
};

struct parser {
    struct config *config;
    const char *next, *end;
    int line;
    int set_on_line[ARRAY_SIZE(keys)];
    struct error *error; /* its code is 0 until a line fails */
};

/* Compares names, ignoring case and taking '-' for '_'. */
static bool is_named(const char *typed, const char *name)
{
    for (; *name; typed++, name++) {
        if ((*typed == '-' ? '_' : tolower((unsigned char)*typed)) != *name)
            return false;
    }
    return !*typed;
}

/* NULL matches any. */
static const struct key *find_key(const char *section, const char *name)
{
    for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        if ((!section || is_named(section, key->section)) && (!name || is_named(name, key->name)))
            return key;
    }
    return NULL;
}

static int set_key(struct config *config, const struct key *key, const char *name, const char *text,
                   struct error *error)
{
    return value_parse(key->kind, name, text, (char *)config + key->offset, key->size, error);
}

int config_set_flag(struct config *config, const char *flag, const char *value, struct error *error)
{
    const struct key *key = find_key(NULL, flag + strspn(flag, "-"));
    return key ? set_key(config, key, flag, value, error)
               : fail(error, EINVAL, "unknown option %s", flag);
}

int config_parse_seconds(const char *flag, const char *text, double *seconds, struct error *error)
{
    return value_parse(&seconds_kind, flag, text, seconds, sizeof(*seconds), error);
}

static int explain_unknown_key(const char *section, const char *name, struct error *error)
{
    const struct key *elsewhere = find_key(NULL, name);
    if (*section && !find_key(section, NULL))
        return fail(error, EINVAL,
                    "%s is under [%s], but the sections are [daemon], [access], [node] and [user]",
                    name, section);
    if (elsewhere)
        return fail(error, EINVAL, "%s belongs under [%s]", name, elsewhere->section);
    return fail(error, EINVAL, "there is no setting called '%s'", name);
}

static char *unquoted(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static int take_setting(struct parser *parser, const char *section, const char *name,
                        const char *value)
{
    const struct key *key = find_key(section, name);
    if (!key)
        return explain_unknown_key(section, name, parser->error);
    int *set_on_line = &parser->set_on_line[key - keys];
    if (*set_on_line)
        return fail(parser->error, EINVAL, "%s was already set on line %d", name, *set_on_line);
    *set_on_line = parser->line;
    char text[MAX_LINE_SIZE];
    snprintf(text, sizeof(text), "%s", value ?: "");
    return set_key(parser->config, key, name, unquoted(text), parser->error);
}

static int on_setting(void *parser, const char *section, const char *name, const char *value)
{
    return !name || take_setting(parser, section, name, value) == 0;
}

/* The length without the comment and the blanks before it. */
static size_t content_length(const char *line, size_t length)
{
    size_t content = 0;
    char quote = '\0';
    for (size_t i = 0; i < length; i++) {
        bool starts_word = i == 0 || i > content;
        if (!quote && starts_word && (line[i] == '#' || line[i] == ';'))
            break;
        if (quote ? line[i] == quote : line[i] == '"' || line[i] == '\'')
            quote = quote ? '\0' : line[i];
        if (!isblank((unsigned char)line[i]))
            content = i + 1;
    }
    return content;
}

/*
 * Gives inih the next line. Strips indentation, which inih would read as a continuation, and
 * comments, so that they are exempt from the length limit.
 */
static char *next_line(char *line, int size, void *argument)
{
    struct parser *parser = argument;
    const char *start = parser->next, *end = parser->end;
    if (parser->error->code || start == end)
        return NULL;
    parser->line++;
    while (start < end && isblank((unsigned char)*start))
        start++;
    const char *stop = start;
    while (stop < end && *stop != '\n' && *stop != '\r')
        stop++;
    bool is_crlf = end - stop > 1 && stop[0] == '\r' && stop[1] == '\n';
    parser->next = stop + (stop < end) + is_crlf;

    size_t length = content_length(start, (size_t)(stop - start));
    int longest = MIN(size, MAX_LINE_SIZE) - 3;
    if (memchr(start, '\0', (size_t)(stop - start)))
        fail(parser->error, EINVAL, "this is not plain text: save the file as UTF-8");
    else if (memmem(start, length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        fail(parser->error, EINVAL, "there is a no-break space: type an ordinary one in its place");
    else if (length > (size_t)longest)
        fail(parser->error, EINVAL, "a setting may have %d bytes at most", longest);
    else if (length > 0 && *start == '[' && start[length - 1] != ']')
        fail(parser->error, EINVAL, "a [section] needs a line of its own");
    else
        snprintf(line, (size_t)size, "%.*s\n", (int)length, start);
    return parser->error->code ? NULL : line;
}

int config_parse(struct config *config, const char *bytes, size_t size, struct error *error)
{
    struct parser parser = {config, bytes + text_bom_size(bytes, size), bytes + size,
                            .error = error};
    error->code = 0;
    int first_bad_line = ini_parse_stream(next_line, &parser, on_setting, &parser);
    if (first_bad_line < 0)
        return fail_no_memory(error);
    if (error->code && (first_bad_line == 0 || first_bad_line == parser.line))
        return error_prefix(error, "line %d", parser.line);
    if (first_bad_line)
        return fail(error, EINVAL, "line %d: expected [section], key = value or a # comment",
                    first_bad_line);
    return 0;
}

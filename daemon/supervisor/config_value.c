#include "supervisor/config_value.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "proto/channel.h"

#define DIGITS "0123456789"
#define SPELLED(number) #number
#define SPELL(number) SPELLED(number)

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

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

const struct value_kind size_kind = {parse_size, "a size such as 512M or 1.5G", .most = 0x1p60};
const struct value_kind count_kind = {parse_count, "1 to 1000000", .most = 1e6};
const struct value_kind workers_kind = {parse_count, "1 to " SPELL(MAX_WORKERS),
                                        .most = MAX_WORKERS};
const struct value_kind seconds_kind = {parse_seconds, "a number of seconds above 0", .most = 1e9};
const struct value_kind switch_kind = {
    parse_switch, "yes or no", CHOICES("no", "yes", "false", "true", "off", "on", "0", "1")};
const struct value_kind directory_kind = {parse_directory, .expected = "an absolute path"};
const struct value_kind group_kind = {parse_text, .expected = "a group's name or number"};
const struct value_kind io_kind = {parse_choice, "uring or threads", CHOICES("uring", "threads")};
const struct value_kind direct_io_kind = {parse_choice, "auto, always or never",
                                          CHOICES("auto", "always", "never")};
const struct value_kind simd_kind = {parse_choice, "scalar, avx2 or avx512",
                                     CHOICES("scalar", "avx2", "avx512")};
const struct value_kind address_kind = {
    parse_address, "a port, an IP address and port such as 0.0.0.0:9464 or [::1]:9464, or no",
    .most = UINT16_MAX, CHOICES("no", "false", "off", "0")};

int value_parse(const struct value_kind *kind, const char *name, const char *text, void *value,
                size_t size, struct error *error)
{
    if (!kind->parse(kind, text, value, size))
        return fail(error, EINVAL, "%s takes %s, not '%s'", name, kind->expected, text);
    return 0;
}

#include "client/lib/fetcher.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "client/lib/program.h"
#include "common/cleanup.h"
#include "common/io.h"
#include "common/text.h"
#include "common/url.h"
#include "common/url_secret.h"
#include "common/util.h"

#define PROGRAM "feedd-fetch"

/* Of the loader's timeout. The fetcher gives up first, since its error names the cause. */
#define PATIENCE_SHARE 0.8
#define MAX_PATIENCE_SECONDS 1e6

/* The status with which the dynamic linker ends a program that lacks a library. */
#define EXIT_NO_LIBRARY 127

/* ---- Secrets ---- */

struct web_url {
    const char *written;
    const char *plain; /* without its secret */
};

static int compare_plain(const void *left, const void *right)
{
    return strcmp(((const struct web_url *)left)->plain, ((const struct web_url *)right)->plain);
}

/* The engine would take such URLs for one object, and serve one's bytes for both. */
static int refuse_lookalikes(struct web_url *urls, size_t count, struct error *error)
{
    qsort(urls, count, sizeof(*urls), compare_plain);
    for (size_t i = 1; i < count; i++) {
        if (compare_plain(&urls[i - 1], &urls[i]) == 0 &&
            strcmp(urls[i - 1].written, urls[i].written) != 0)
            return fail(error, EINVAL,
                        "%s is given twice, with different queries, fragments or passwords: feedd "
                        "tells objects apart by their host and path alone",
                        urls[i].plain);
    }
    return 0;
}

static size_t count_strings(const char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

/* Appends `written` to `plain` without its secret, and keeps it whole if it has one. */
static int cut_secret(struct fetcher *fetcher, const char *written, struct strings *plain,
                      struct error *error)
{
    if (strings_add(plain, url_without_secret(written)) < 0)
        return fail_no_memory(error);
    const char *cut = plain->items[plain->count - 1];
    if (url_has_stray_password(written))
        return fail(error, EINVAL, "%s: %s", cut,
                    is_web_url(cut) ? "percent-encode the /, ? or # in its password"
                                    : "give its credentials in the environment, not in the URL");
    bool has_secret = strlen(cut) < strcspn(written, "#");
    if (has_secret && strings_add(&fetcher->secret_urls, strdup(written)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int cut_secrets(struct fetcher *fetcher, const struct feedd_options *options,
                       struct strings *paths, struct error *error)
{
    const char *const *sources = options->sources ?: (const char *const[]){options->source, NULL};
    size_t source_count = count_strings(sources);
    size_t total = source_count + count_strings(options->signed_urls), url_count = 0;
    AUTO_FREE struct web_url *urls = calloc(total + 1, sizeof(*urls));
    if (!urls)
        return fail_no_memory(error);
    AUTO(strings) struct strings others = {0};
    for (size_t i = 0; i < total; i++) {
        bool is_source = i < source_count;
        const char *written = is_source ? sources[i] : options->signed_urls[i - source_count];
        struct strings *plain = is_source ? paths : &others;
        if (cut_secret(fetcher, written, plain, error) < 0)
            return error->code;
        if (is_web_url(written))
            urls[url_count++] = (struct web_url){written, plain->items[plain->count - 1]};
    }
    return refuse_lookalikes(urls, url_count, error);
}

/* ---- The command line ---- */

/* Takes `value`. */
static int add_option(struct strings *arguments, const char *name, char *value)
{
    AUTO_FREE char *owned = value;
    return strings_add(arguments, strdup(name)) ?: strings_add(arguments, TAKE(owned));
}

static int list_arguments(struct strings *arguments, const struct feedd_options *options)
{
    double patience = options->timeout_seconds > 0
                          ? MIN(options->timeout_seconds * PATIENCE_SHARE, MAX_PATIENCE_SECONDS)
                          : MAX_PATIENCE_SECONDS;
    /* Not with %f, whose decimal point is the caller's locale's. */
    uint64_t ms = MAX((uint64_t)(patience * 1000), 1);
    int result = strings_add(arguments, strdup("serve"));
    if (result == 0)
        result = add_option(arguments, "--patience",
                            text_format("%" PRIu64 ".%03" PRIu64, ms / 1000, ms % 1000));
    const char *const *word = options->credentials_command;
    for (; result == 0 && word && *word; word++)
        result = add_option(arguments, "--credentials", strdup(*word));
    return result;
}

int fetcher_prepare(struct fetcher *fetcher, const struct feedd_options *options,
                    struct strings *paths, struct error *error)
{
    if (list_arguments(&fetcher->arguments, options) < 0)
        return fail_no_memory(error);
    return cut_secrets(fetcher, options, paths, error);
}

void fetcher_cleanup(struct fetcher *fetcher)
{
    strings_cleanup(&fetcher->arguments);
    strings_cleanup(&fetcher->secret_urls);
    close_fd(&fetcher->output);
}

/* ---- Starting ---- */

/* A file and not a pipe, so that neither side waits for the other. */
static int make_file(const char *name, const struct strings *contents, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return fail(error, errno, "cannot create a file for " PROGRAM ": %m");
    uint64_t offset = 0;
    for (size_t i = 0; i < contents->count; i++) {
        size_t size = strlen(contents->items[i]) + 1;
        if (pwrite_all(fd, contents->items[i], size, offset) < 0)
            return fail(error, errno, "cannot write a file for " PROGRAM ": %m");
        offset += size;
    }
    return take_fd(&fd);
}

int fetcher_append_output(const struct fetcher *fetcher, struct error *error)
{
    char output[512] = "";
    if (fetcher->output < 0 || pread(fetcher->output, output, sizeof(output) - 1, 0) <= 0)
        return error->code;
    const struct error before = *error;
    const char *line = output + strspn(output, "\n");
    return fail(error, -before.code, "%s: %.*s", before.text, (int)strcspn(line, "\n"), line);
}

static int fail_to_start(const struct fetcher *fetcher, int status, struct error *error)
{
    if (WEXITSTATUS(status) == EXIT_NO_LIBRARY)
        fail(error, ENOEXEC, "reading URLs needs " PROGRAM "'s libraries, such as libcurl");
    else
        fail(error, ENOEXEC, PROGRAM " did not start (status %d)", WEXITSTATUS(status));
    return fetcher_append_output(fetcher, error);
}

int fetcher_find(char program[PATH_MAX], struct error *error)
{
    if (!program_find(PROGRAM, program))
        return fail(error, ENOEXEC,
                    "reading URLs needs the " PROGRAM
                    " program, which is neither beside the library nor on the PATH");
    return 0;
}

int fetcher_start(struct fetcher *fetcher, int *socket, struct error *error)
{
    char program[PATH_MAX];
    if (fetcher_find(program, error) < 0)
        return error->code;
    AUTO_FREE char **argv = calloc(fetcher->arguments.count + 2, sizeof(*argv));
    if (!argv)
        return fail_no_memory(error);
    argv[0] = program;
    memcpy(argv + 1, fetcher->arguments.items, fetcher->arguments.count * sizeof(*argv));

    AUTO_CLOSE int input = make_file("feedd-fetch-input", &fetcher->secret_urls, error);
    if (input < 0)
        return input;
    close_fd(&fetcher->output);
    if ((fetcher->output = make_file("feedd-fetch-output", &(struct strings){0}, error)) < 0)
        return fetcher->output;
    struct program_start start = {argv, environ, {input, -1, fetcher->output, *socket}};
    pid_t pid = program_spawn(&start, error);
    /* At once: a copy in a child that another thread forks would hide the fetcher's death. */
    close_fd(socket);
    if (pid < 0)
        return pid;
    /* One that was killed is replaced like any other, once the engine has missed it. */
    int status = program_reap(pid);
    return WIFEXITED(status) && WEXITSTATUS(status) ? fail_to_start(fetcher, status, error) : 0;
}

/* feedd-fetch: reads object stores for an engine, which may not use the network, or for a shell. */
#include <dirent.h>
#include <fcntl.h>
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "common/url.h"
#include "common/util.h"
#include "fetcher/commands.h"
#include "fetcher/fetch.h"
#include "fetcher/parse.h"
#include "fetcher/serve.h"
#include "fetcher/stores/secrets.h"

#define ENGINE_FD 3
#define DEFAULT_PATIENCE_SECONDS 240
#define MAX_PATIENCE_SECONDS 1e9

static const char usage[] =
    "Usage: feedd-fetch VERB [OPTION]...\n"
    "Reads " URL_SCHEMES " for feedd.\n"
    "\n"
    "Verbs, of which the first three read a URL from standard input:\n"
    "  stat    describe an object or a folder in JSON; or several, each ended by NUL\n"
    "  list    describe what is in a folder, a line for each\n"
    "  cat     print an object's bytes\n"
    "  serve   answer an engine on descriptor 3; libfeedd starts this\n"
    "\n"
    "Options:\n"
    "  --patience SECONDS   how long to retry a failing request (default: 240)\n"
    "  --credentials WORD   the next word of a command that prints credentials\n"
    "  --help\n"
    "  --version\n";

static struct fetch_options options = {.patience_ns = DEFAULT_PATIENCE_SECONDS * NS_PER_S};

/* Each is ended by a NUL, or by the end of the input. */
static int read_urls(struct strings *urls, struct error *error)
{
    AUTO_FREE char *url = NULL;
    for (size_t capacity = 0; getdelim(&url, &capacity, '\0', stdin) > 0;)
        if (strings_add(urls, strdup(url)) < 0)
            return fail_no_memory(error);
    return 0;
}

static int read_secrets(struct error *error)
{
    AUTO(strings) struct strings sources = {0};
    int result = read_urls(&sources, error);
    for (size_t i = 0; result == 0 && i < sources.count; i++)
        result = secrets_add(sources.items[i], error);
    return result;
}

/* A descriptor of the trainer's would keep its pipes open, or its GPU's memory in use. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    uint64_t fd;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (parse_number(entry->d_name, &fd) && fd > ENGINE_FD && (int)fd != dirfd(folder))
            close((int)fd);
    closedir(folder);
}

/* Standard error stays, for a last word. Closed ones are filled, or a socket would take them. */
static int silence_standard_files(struct error *error)
{
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        (fcntl(STDERR_FILENO, F_GETFD) < 0 && dup2(null, STDERR_FILENO) < 0))
        return fail(error, errno, "cannot open /dev/null: %m");
    if (null > STDERR_FILENO)
        close(null);
    return 0;
}

static int run_server(struct error *error)
{
    struct stat status;
    if (fstat(ENGINE_FD, &status) < 0 || !S_ISSOCK(status.st_mode))
        return fail(error, EINVAL, "serve needs an engine's socket as descriptor %d", ENGINE_FD);
    /* The parent exits at once, so that the trainer has no child to reap or to signal. */
    pid_t child = fork();
    if (child < 0)
        return fail(error, errno, "cannot fork: %m");
    if (child > 0)
        _exit(0);
    setsid();
    close_inherited();
    fcntl(ENGINE_FD, F_SETFD, FD_CLOEXEC);
    if (read_secrets(error) < 0 || silence_standard_files(error) < 0)
        return error->code;
    struct event_base *base = fetch_init(&options, error);
    return base ? serve(base, ENGINE_FD, error) : error->code;
}

/* Drops a final newline, and the slashes that end a folder's URL. */
static void trim_url(char *url)
{
    char *end = url + strlen(url);
    if (end > url && end[-1] == '\n')
        *--end = '\0';
    if (!is_url(url) || (is_web_url(url) && strchr(url, '?')))
        return;
    for (const char *root_end = url + url_root_length(url); end > root_end && end[-1] == '/';)
        *--end = '\0';
}

static int run_command(const char *verb, struct error *error)
{
    bool is_stat = strcmp(verb, "stat") == 0, is_list = strcmp(verb, "list") == 0;
    if (!is_stat && !is_list && strcmp(verb, "cat") != 0)
        return fail(error, EINVAL, "the verb must be stat, list, cat or serve");
    AUTO(strings) struct strings urls = {0};
    if (read_urls(&urls, error) < 0)
        return error->code;
    if (!is_stat && urls.count != 1)
        return fail(error, EINVAL, "%s needs one URL on standard input", verb);
    for (size_t i = 0; i < urls.count; i++)
        trim_url(urls.items[i]);

    struct event_base *base = fetch_init(&options, error);
    if (!base)
        return error->code;
    if (is_stat)
        return command_stat(base, &urls, error);
    return (is_list ? command_list : command_cat)(base, urls.items[0], error);
}

static int set_patience(const char *text, struct error *error)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0))
        return fail(error, EINVAL, "--patience must be a number of seconds");
    options.patience_ns = (uint64_t)(MIN(seconds, MAX_PATIENCE_SECONDS) * NS_PER_S);
    return 0;
}

static int run(int argc, char **argv, struct error *error)
{
    static const struct option known[] = {
        {"patience", required_argument, NULL, 'p'},
        {"credentials", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'p':
            if (set_patience(optarg, error) < 0)
                return error->code;
            break;
        case 'c':
            if (strings_add(&options.credentials_command, strdup(optarg)) < 0)
                return fail_no_memory(error);
            break;
        case 'h':
            fputs(usage, stdout);
            return 0;
        case 'v':
            puts("feedd-fetch " FEEDD_VERSION);
            return 0;
        default:
            return fail(error, EINVAL, "see feedd-fetch --help");
        }
    }
    if (optind != argc - 1)
        return fail(error, EINVAL, "give one verb, and the URL on standard input: see --help");
    const char *verb = argv[optind];
    return strcmp(verb, "serve") == 0 ? run_server(error) : run_command(verb, error);
}

int main(int argc, char **argv)
{
    struct error error;
    int result = run(argc, argv, &error);
    if (result < 0 && result != -EPIPE) {
        char text[2 * sizeof(error.text)];
        fprintf(stderr, "%s\n", text_escape(text, sizeof(text), error.text));
    }
    return -result;
}

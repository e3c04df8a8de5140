#include "supervisor/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/socket.h"

#define PRIVATE_IDLE_SECONDS 10
#define SHORT_OPTIONS "+:h"
#define SETTING 's'

static const char usage[] =
    "Usage: feedd [OPTION]...\n"
    "Read, decode and transform training data for the trainers on this node.\n"
    "Runs in the foreground. Trainers start a daemon of their own if they find none.\n"
    "\n"
    "  --config FILE        read settings from FILE, and again on SIGHUP; flags override it\n"
    "  --check-config       only check the settings\n"
    "  --runtime-dir DIR    where to put feedd.sock and admin.sock\n"
    "                       (default: $FEEDD_RUNTIME_DIR, else " SYSTEM_RUNTIME_DIR ")\n"
    "  --cache-dir DIR      where to keep indexes, seek tables and copies of data\n"
    "                       (default: $FEEDD_CACHE_DIR, else ~/.cache/feedd)\n"
    "  --cache-size SIZE    quota for everything in the cache folder\n"
    "                       (default: half of the free space)\n"
    "  --memory-cache SIZE  budget for the samples that loaders keep with cache=\n"
    "                       (default: half of RAM)\n"
    "  --workers N          decoding threads (default: one for each usable CPU)\n"
    "  --io BACKEND         read every file by uring or threads (default: workers copy cached\n"
    "                       files, and the rest take uring, where it is allowed)\n"
    "  --simd LEVEL         use nothing above scalar, neon, avx2 or avx512\n"
    "  --pinned-memory SIZE budget for all pinned batches, such as 16G (default: half of RAM)\n"
    "  --device-memory SIZE budget for batches on each GPU (default: a quarter of its memory)\n"
    "  --engine-timeout SECONDS\n"
    "                       kill an engine that is silent for this long (default: 20)\n"
    "  --delegated-cgroup   divide the daemon's own cgroup evenly among the users\n"
    "  --idle-exit SECONDS  exit after this long without a client\n"
    "  --version            print the version\n"
    "  --help               print this text\n";

static const struct option known[] = {
    {"config", required_argument, NULL, 'f'},
    {"check-config", no_argument, NULL, 'k'},
    {"runtime-dir", required_argument, NULL, 'r'},
    {"cache-dir", required_argument, NULL, 'c'},
    {"cache-size", required_argument, NULL, SETTING},
    {"memory-cache", required_argument, NULL, SETTING},
    {"workers", required_argument, NULL, SETTING},
    {"io", required_argument, NULL, SETTING},
    {"simd", required_argument, NULL, SETTING},
    {"pinned-memory", required_argument, NULL, SETTING},
    {"device-memory", required_argument, NULL, SETTING},
    {"engine-timeout", required_argument, NULL, SETTING},
    {"delegated-cgroup", no_argument, NULL, 'g'},
    {"idle-exit", required_argument, NULL, 'x'},
    {"version", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {"private", no_argument, NULL, 'p'}, /* for libfeedd alone */
    {0},
};

static int set_option(struct options *options, int option, const char *value, struct error *error)
{
    switch (option) {
    case 'f':
        options->config_file = value;
        return *value ? 0 : fail(error, EINVAL, "--config needs a file");
    case 'k':
        options->only_checks_config = true;
        return 0;
    case 'r':
        options->runtime_dir = value;
        return *value ? 0 : fail(error, EINVAL, "--runtime-dir needs a directory");
    case 'g':
        options->has_delegated_cgroup = true;
        return 0;
    case 'x':
        return config_parse_seconds("--idle-exit", value, &options->idle_exit_seconds, error);
    case 'p':
        options->private_daemon = true;
        options->idle_exit_seconds = PRIVATE_IDLE_SECONDS;
        return 0;
    case 'v':
    case 'h':
        fputs(option == 'v' ? "feedd " FEEDD_VERSION "\n" : usage, stdout);
        return 1;
    default:
        return 0;
    }
}

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    const char *directory = getenv("FEEDD_RUNTIME_DIR");
    *options = (struct options){
        .runtime_dir = directory && *directory ? directory : SYSTEM_RUNTIME_DIR,
        .argc = argc,
        .argv = argv,
    };
    for (int option; (option = getopt_long(argc, argv, SHORT_OPTIONS, known, NULL)) >= 0;) {
        if (option == ':')
            return fail(error, EINVAL, "%s needs a value", argv[optind - 1]);
        if (option == '?')
            return fail(error, EINVAL, "unknown option %s (see feedd --help)", argv[optind - 1]);
        int result = set_option(options, option, optarg, error);
        if (result != 0)
            return result;
    }
    if (optind < argc)
        return fail(error, EINVAL, "unexpected argument %s (see feedd --help)", argv[optind]);
    return 0;
}

/* Unlike the file's, this path may be relative. */
static int set_cache_dir(struct config *config, const char *path, struct error *error)
{
    char here[PATH_MAX] = "";
    if (*path != '/' && !getcwd(here, sizeof(here)))
        return fail(error, EINVAL, "cannot find the working directory for --cache-dir: %m");
    if (!*path ||
        snprintf(config->cache_dir, PATH_MAX, "%s%s%s", here, *here ? "/" : "", path) >= PATH_MAX)
        return fail(error, EINVAL, "--cache-dir needs a directory");
    return 0;
}

static int override(struct config *config, const struct option *option, const char *value,
                    struct error *error)
{
    if (option->val == 'c')
        return set_cache_dir(config, value, error);
    char flag[32];
    snprintf(flag, sizeof(flag), "--%s", option->name);
    return option->val == SETTING ? config_set_flag(config, flag, value, error) : 0;
}

int options_override(const struct options *options, struct config *config, struct error *error)
{
    optind = 0; /* starts getopt afresh */
    for (int at = 0; getopt_long(options->argc, options->argv, SHORT_OPTIONS, known, &at) >= 0;) {
        if (override(config, &known[at], optarg, error) < 0)
            return error->code;
    }
    return 0;
}

#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cache_dir.h"
#include "proto/socket.h"

#define PRIVATE_IDLE_SECONDS 10

static const char usage[] =
    "Usage: feedd [OPTION]...\n"
    "Read, decode and transform training data for the trainers on this node.\n"
    "Runs in the foreground. Trainers start a daemon of their own if they find none.\n"
    "\n"
    "  --runtime-dir DIR    where to put feedd.sock and admin.sock\n"
    "                       (default: $FEEDD_RUNTIME_DIR, else " SYSTEM_RUNTIME_DIR ")\n"
    "  --cache-dir DIR      where to keep indexes and unpacked shards\n"
    "                       (default: $FEEDD_CACHE_DIR, else ~/.cache/feedd)\n"
    "  --cache-size SIZE    budget for unpacked shards (default: half of the free space)\n"
    "  --workers N          decoding threads (default: one for each usable CPU)\n"
    "  --io BACKEND         uring or threads (default: uring, where it is allowed)\n"
    "  --simd LEVEL         use nothing above scalar, avx2 or avx512\n"
    "  --pinned-memory SIZE budget for all pinned batches, such as 16G (default: half of RAM)\n"
    "  --device-memory SIZE budget for batches on each GPU (default: a quarter of its memory)\n"
    "  --idle-exit SECONDS  exit after this long without a client\n"
    "  --version            print the version\n"
    "  --help               print this text\n";

static const struct option known[] = {
    {"runtime-dir", required_argument, NULL, 'r'},
    {"cache-dir", required_argument, NULL, 'c'},
    {"cache-size", required_argument, NULL, 'C'},
    {"workers", required_argument, NULL, 'w'},
    {"io", required_argument, NULL, 'i'},
    {"simd", required_argument, NULL, 's'},
    {"idle-exit", required_argument, NULL, 'x'},
    {"pinned-memory", required_argument, NULL, 'P'},
    {"device-memory", required_argument, NULL, 'D'},
    {"version", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    /* For libfeedd and the supervisor alone. */
    {"private", no_argument, NULL, 'p'},
    {"engine", no_argument, NULL, 'e'},
    {0},
};

static int parse_size(const char *flag, const char *text, uint64_t *bytes, struct error *error)
{
    static const char units[] = "KMGT";
    char *end;
    double size = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        size *= (double)(UINT64_C(1) << (10 * (unit - units + 1)));
        end += strcasecmp(end + 1, "B") == 0 || strcasecmp(end + 1, "iB") == 0 ? strlen(end) : 1;
    }
    if (*end || !(size >= 1 && size < 0x1p62))
        return fail(error, EINVAL, "%s takes a size such as 512M or 1.5G, not '%s'", flag, text);
    *bytes = (uint64_t)size;
    return 0;
}

static int set_option(struct options *options, int option, const char *value, struct error *error)
{
    char *end;
    switch (option) {
    case 'r':
        options->runtime_dir = value;
        return *value ? 0 : fail(error, EINVAL, "--runtime-dir needs a directory");
    case 'c':
        options->cache_dir = value;
        return *value ? 0 : fail(error, EINVAL, "--cache-dir needs a directory");
    case 'C':
        return parse_size("--cache-size", value, &options->cache_size, error);
    case 'w': {
        long workers = strtol(value, &end, 10);
        if (*end || workers < 1 || workers > MAX_WORKERS)
            return fail(error, EINVAL, "--workers takes 1 to %d, not '%s'", MAX_WORKERS, value);
        options->workers = (unsigned)workers;
        return 0;
    }
    case 'x':
        options->idle_exit_seconds = strtod(value, &end);
        if (*end || !(options->idle_exit_seconds > 0 && options->idle_exit_seconds < 1e9))
            return fail(error, EINVAL, "--idle-exit takes a number of seconds, not '%s'", value);
        return 0;
    case 'P':
        return parse_size("--pinned-memory", value, &options->pinned_memory, error);
    case 'D':
        return parse_size("--device-memory", value, &options->device_memory, error);
    case 'i':
        options->io = value;
        return 0;
    case 's':
        options->simd = value;
        return 0;
    case 'p':
        options->private_daemon = true;
        options->idle_exit_seconds = PRIVATE_IDLE_SECONDS;
        return 0;
    case 'e':
        options->engine = true;
        return 0;
    default:
        fputs(option == 'v' ? "feedd " FEEDD_VERSION "\n" : usage, stdout);
        return 1;
    }
}

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    static char cache_dir[PATH_MAX];
    const char *directory = getenv("FEEDD_RUNTIME_DIR");
    *options = (struct options){
        .runtime_dir = directory && *directory ? directory : SYSTEM_RUNTIME_DIR,
        .cache_dir = default_cache_dir(cache_dir) ? cache_dir : NULL,
        .argc = argc,
        .argv = argv,
    };
    int option;
    while ((option = getopt_long(argc, argv, "+:h", known, NULL)) >= 0) {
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

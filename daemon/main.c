#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/control.h"
#include "base/log.h"
#include "engine/engine.h"
#include "supervisor/supervisor.h"

#define EXIT_USAGE 2

static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int run(int argc, char **argv, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` must not end every stream */
    allow_all_descriptors();
    if (argc == 2 && strcmp(argv[1], ENGINE_FLAG) == 0)
        return engine_run(error);
    struct options options;
    return options_parse(&options, argc, argv, error) ?: supervisor_run(&options, error);
}

int main(int argc, char **argv)
{
    struct error error;
    int result = run(argc, argv, &error);
    if (result >= 0)
        return EXIT_SUCCESS;
    log_fatal(&error);
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

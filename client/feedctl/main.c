#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "client/feedctl/feedctl.h"
#include "client/lib/discover.h"
#include "common/text.h"
#include "common/util.h"

#define EXIT_USAGE 2
#define TIMEOUT_SECONDS 5
#define MAX_STATUS_SIZE (64 * MIB)

static const struct verb {
    const char *name, *summary;
    int (*show)(const Wire__Status *status, bool as_json);
    int (*show_failure)(const struct error *error, bool as_json);
    int (*check)(int device, bool as_json); /* in place of the two above */
} verbs[] = {
    {"status", "streams, their queues, rates and time per stage", show_status, NULL, NULL},
    {"health", "what is wrong, if anything; exits with 1 if something is", show_health,
     show_no_health, NULL},
    {"topo", "NUMA nodes, GPUs and drives, and where each stream is", show_topo,
     show_topo_without_daemon, NULL},
    {"check-gpu", "tests and times both ways to a GPU (--device N)", .check = check_gpu},
};

static void print_usage(FILE *out)
{
    fputs(
        "Usage: feedctl VERB [--json] [--runtime-dir DIR]\n"
        "Ask the feedd daemon in DIR, else in $FEEDD_RUNTIME_DIR, else the system's, else yours.\n"
        "\n",
        out);
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        fprintf(out, "  %-10s %s\n", verbs[i].name, verbs[i].summary);
}

int complain(const char *what, const char *detail, int exit_status)
{
    char text[2048];
    fprintf(stderr, "feedctl: %s%s\n", what, text_escape(text, sizeof(text), detail));
    return exit_status;
}

int print_json(json_t *json)
{
    json_auto_t *owned = json;
    if (!owned || json_dumpf(owned, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) < 0)
        return complain("cannot write the JSON", "", EXIT_FAILURE);
    putchar('\n');
    return EXIT_SUCCESS;
}

int query_status(const char *directory, Wire__Message **reply, struct error *error)
{
    struct patience patience = {.seconds = TIMEOUT_SECONDS};
    int fd = discover_admin_socket(directory, &patience, error);
    if (fd < 0)
        return fd;
    AUTO(channel) struct channel *channel = channel_new(fd, MAX_STATUS_SIZE);
    Wire__Query request = WIRE__QUERY__INIT;
    if (!channel || channel_send(channel, WIRE_MESSAGE(QUERY, query, &request), -1) == -ENOMEM)
        return fail_no_memory(error);
    AUTO_CLOSE int unused = -1;
    if (patience_receive(&patience, channel, "the daemon's status", reply, &unused, error) < 0)
        return error->code;
    if ((*reply)->body_case != WIRE__MESSAGE__BODY_STATUS)
        return fail(error, EPROTO, "the daemon answered with something else than its status");
    return 0;
}

static int run(const struct verb *verb, const char *directory, bool as_json)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    struct error error;
    if (query_status(directory, &reply, &error) == 0)
        return verb->show(reply->status, as_json);
    return verb->show_failure ? verb->show_failure(&error, as_json)
                              : complain("", error.text, EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'},         {"runtime-dir", required_argument, NULL, 'r'},
        {"device", required_argument, NULL, 'd'}, {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    bool as_json = false;
    int device = 0;
    const char *directory = NULL;
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) >= 0;) {
        switch (option) {
        case 'j':
            as_json = true;
            break;
        case 'r':
            directory = optarg;
            break;
        case 'd':
            if (!*optarg || strlen(optarg) > 4 || optarg[strspn(optarg, "0123456789")])
                return complain("--device takes a number, not ", optarg, EXIT_USAGE);
            device = (int)strtol(optarg, NULL, 10);
            break;
        case 'v':
            puts("feedctl " FEEDD_VERSION);
            return EXIT_SUCCESS;
        case 'h':
            print_usage(stdout);
            return EXIT_SUCCESS;
        default:
            return complain(option == ':' ? "a value must follow " : "unknown option ",
                            argv[optind - 1], EXIT_USAGE);
        }
    }
    if (optind + 1 != argc) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
        if (strcmp(argv[optind], verbs[i].name) != 0)
            continue;
        int status =
            verbs[i].check ? verbs[i].check(device, as_json) : run(&verbs[i], directory, as_json);
        bool written = fflush(stdout) == 0 && !ferror(stdout);
        return written ? status : complain("cannot write: ", strerror(errno), EXIT_FAILURE);
    }
    return complain("unknown verb (see feedctl --help): ", argv[optind], EXIT_USAGE);
}

/* feedctl's command line, and the table of its verbs. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "client/feedctl/feedctl.h"
#include "common/util.h"

#define MAX_DIGITS 7
#define MAX_AMOUNT 1e7

/* getopt_long() returns this plus an index into `flags`. It is above any character. */
#define FIRST_FLAG 256

#define AT(member) offsetof(struct command, member)

static const struct flag {
    const char *name;
    enum {
        SWITCH,
        TEXT,
        NUMBER,
        AMOUNT
    } kind;         /* bool, const char *, unsigned and double */
    unsigned group; /* a TAKES_ bit, or 0 if any verb takes it */
    size_t offset;
} flags[] = {
    {"help", SWITCH, 0, AT(wants_help)},
    {"version", SWITCH, 0, AT(wants_version)},
    {"runtime-dir", TEXT, 0, AT(directory)},
    {"json", SWITCH, TAKES_JSON, AT(as_json)},
    {"public", SWITCH, TAKES_PUBLIC, AT(is_public)},
    {"check", SWITCH, TAKES_CHECK, AT(check)},
    {"all", SWITCH, TAKES_CACHE, AT(all)},
    {"source-options", TEXT, TAKES_CACHE, AT(source_options)},
    {"device", NUMBER, TAKES_DEVICE, AT(device)},
    {"batch-size", NUMBER, TAKES_SHEET, AT(batch_size)},
    {"transform", TEXT, TAKES_SHEET, AT(transform)},
    {"output", TEXT, TAKES_OUTPUT, AT(output)},
    {"seconds", AMOUNT, TAKES_SECONDS, AT(seconds)},
    {"step-time", TEXT, TAKES_TUNE, AT(tune.step_time)},
    {"workers", TEXT, TAKES_TUNE, AT(tune.workers)},
    {"prefetch", TEXT, TAKES_TUNE, AT(tune.prefetch)},
    {"ranks", TEXT, TAKES_TUNE, AT(tune.ranks)},
    {"runs", TEXT, TAKES_TUNE, AT(tune.runs)},
    {"warm-up", TEXT, TAKES_TUNE, AT(tune.warm_up)},
    {"tolerance", TEXT, TAKES_TUNE, AT(tune.tolerance)},
    {"wait-budget", TEXT, TAKES_TUNE, AT(tune.wait_budget)},
    {"headroom", TEXT, TAKES_TUNE, AT(tune.headroom)},
    {"max-swap", TEXT, TAKES_TUNE, AT(tune.max_swap)},
    {"min-gain", TEXT, TAKES_TUNE, AT(tune.min_gain)},
    {"accept", TEXT, TAKES_TUNE, AT(tune.accept)},
    {"compare", TEXT, TAKES_TUNE, AT(tune.compare)},
    {"roll-back", TEXT, TAKES_TUNE, AT(tune.roll_back)},
    {"warm-only", SWITCH, TAKES_TUNE, AT(tune.warm_only)},
};

static bool parse_value(const struct flag *flag, const char *text, void *value)
{
    char *end;
    switch (flag->kind) {
    case SWITCH:
        return *(bool *)value = true;
    case TEXT:
        *(const char **)value = text;
        return true;
    case NUMBER:
        *(unsigned *)value = (unsigned)strtoul(text, NULL, 10);
        return *text && strlen(text) <= MAX_DIGITS && !text[strspn(text, "0123456789")];
    default:
        *(double *)value = strtod(text, &end);
        return end > text && !*end && *(double *)value >= 0 && *(double *)value <= MAX_AMOUNT;
    }
}

static int take_option(struct command *command, int option, const char *word)
{
    if (option != 'h' && option < FIRST_FLAG)
        return complain(option == ':' ? "a value must follow " : "unknown option ", word,
                        EXIT_USAGE);
    const struct flag *flag = &flags[option == 'h' ? 0 : option - FIRST_FLAG];
    command->given |= flag->group;
    if (parse_value(flag, optarg, (char *)command + flag->offset))
        return 0;
    char complaint[64];
    snprintf(complaint, sizeof(complaint), "--%s takes a number, not ", flag->name);
    return complain(complaint, optarg, EXIT_USAGE);
}

/* Returns 0, or complains and returns EXIT_USAGE. */
static int command_parse(int argc, char **argv, struct command *command)
{
    struct option known[ARRAY_SIZE(flags) + 1] = {0};
    for (int i = 0; i < (int)ARRAY_SIZE(flags); i++)
        known[i] = (struct option){flags[i].name, flags[i].kind != SWITCH, NULL, FIRST_FLAG + i};
    *command = (struct command){.batch_size = 36};
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) >= 0;) {
        if (take_option(command, option, argv[optind - 1]) != 0)
            return EXIT_USAGE;
    }
    if (optind < argc)
        command->verb = argv[optind++];
    command->paths = (const char *const *)argv + optind;
    command->given |= optind < argc ? TAKES_PATHS : 0;
    return 0;
}

#define WRAP "\n             " /* within a verb's summary */

static int run_check_gpu(const struct command *command)
{
    return check_gpu((int)command->device, command->as_json);
}

static const struct verb {
    const char *name, *summary;
    unsigned takes;
    int (*show)(const Wire__Status *status, bool as_json);
    int (*show_failure)(const struct error *error, bool as_json);
    int (*run)(const struct command *command); /* in place of the two above */
} verbs[] = {
    {"status", "streams, their queues, rates and time per stage", TAKES_JSON, .show = show_status},
    {"health", "what is wrong, if anything; exits with 1 if something is", TAKES_JSON,
     .show = show_health, .show_failure = show_no_health},
    {"doctor", "[PATH...] [--seconds N] [--public]: whether input is the bottleneck, and why",
     TAKES_JSON | TAKES_SECONDS | TAKES_PUBLIC | TAKES_PATHS | MAY_LACK_PATHS, .run = doctor},
    {"top", "[--seconds N]: a live view of the node and its streams, the worst first",
     TAKES_JSON | TAKES_SECONDS, .run = top},
    {"trace", "[--seconds N] [--output FILE]: a timeline of steps and batches, for Perfetto",
     TAKES_JSON | TAKES_SECONDS | TAKES_OUTPUT, .run = trace},
    {"topo", "NUMA nodes, GPUs and drives, and where each stream is", TAKES_JSON, .show = show_topo,
     .show_failure = show_topo_without_daemon},
    {"metrics", "streams, engines and the node, for Prometheus", TAKES_JSON, .show = show_metrics},
    {"cache",
     "[list | warm PATH... [--source-options JSON] | drop ID... | drop --all]: your caches",
     TAKES_PATHS | MAY_LACK_PATHS | TAKES_CACHE | TAKES_JSON, .run = cache},
    {"reload", "has the daemon read its configuration again; no stream is dropped", TAKES_JSON,
     .run = reload},
    {"check-gpu", "[--device N]: tests and times both ways to a GPU", TAKES_JSON | TAKES_DEVICE,
     .run = run_check_gpu},
    {"inspect", "PATH... [--check]: a dataset's fields and classes, and its bad samples",
     TAKES_PATHS | TAKES_JSON | TAKES_CHECK, .run = inspect},
    {"index", "PATH... --output DIR: an index file for each WebDataset shard, for nodes to share",
     TAKES_PATHS | TAKES_JSON | TAKES_OUTPUT, .run = index_shards},
    {"preview", "PATH... [--output FILE] [--transform JSON] [--batch-size N]: a batch as a PNG",
     TAKES_PATHS | TAKES_JSON | TAKES_SHEET | TAKES_OUTPUT, .run = preview},
    {"tune",
     "PATH [--step-time TIME] [--output FILE] [--workers LIST] [--prefetch LIST]" WRAP
     "[--ranks N] [--runs N] [--seconds N] [--warm-up TIME] [--warm-only]" WRAP
     "[--tolerance PERCENT] [--wait-budget PERCENT] [--headroom PERCENT]" WRAP
     "[--max-swap SIZE] [--min-gain PERCENT]" WRAP
     "[--accept FILE | --compare FILE | --roll-back FILE]: the best workers and prefetch",
     TAKES_PATHS | MAY_LACK_PATHS | TAKES_TUNE | TAKES_OUTPUT | TAKES_SECONDS | TAKES_JSON,
     .run = tune},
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

static int show(const struct verb *verb, const char *directory, bool as_json)
{
    AUTO(wire_message) Wire__Message *reply = NULL;
    struct error error;
    if (query_status(directory, &reply, &error) == 0)
        return verb->show(reply->status, as_json);
    return verb->show_failure ? verb->show_failure(&error, as_json)
                              : complain("", error.text, EXIT_FAILURE);
}

static int run(const struct verb *verb, const struct command *command)
{
    bool lacks_paths =
        verb->takes & ~command->given & TAKES_PATHS && !(verb->takes & MAY_LACK_PATHS);
    if (command->given & ~verb->takes || lacks_paths) {
        complain("wrong arguments for ", verb->name, EXIT_USAGE);
        print_usage(stderr);
        return EXIT_USAGE;
    }
    /* libfeedd takes the runtime folder from the environment. */
    if (verb->takes & TAKES_PATHS && command->directory &&
        setenv("FEEDD_RUNTIME_DIR", command->directory, true) < 0)
        return complain("out of memory", "", EXIT_FAILURE);
    int status = verb->run ? verb->run(command) : show(verb, command->directory, command->as_json);
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    return written ? status : complain("cannot write: ", strerror(errno), EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    struct command command;
    if (command_parse(argc, argv, &command) != 0)
        return EXIT_USAGE;
    if (command.wants_version) {
        puts("feedctl " FEEDD_VERSION);
        return EXIT_SUCCESS;
    }
    if (command.wants_help || !command.verb) {
        print_usage(command.wants_help ? stdout : stderr);
        return command.wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
        if (strcmp(command.verb, verbs[i].name) == 0)
            return run(&verbs[i], &command);
    }
    return complain("unknown verb (see feedctl --help): ", command.verb, EXIT_USAGE);
}

/* feedctl's command line. */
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

int command_parse(int argc, char **argv, struct command *command)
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

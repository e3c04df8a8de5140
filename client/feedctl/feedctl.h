/* feedctl's verbs. Each returns the exit status. */
#pragma once

#include <jansson.h>

#include "proto/channel.h"

#define EXIT_USAGE 2

/* The options that only some verbs take. */
enum {
    TAKES_JSON = 1 << 0,
    TAKES_DEVICE = 1 << 1,
    TAKES_CHECK = 1 << 2,
    TAKES_SHEET = 1 << 3, /* --transform and --batch-size */
    TAKES_PATHS = 1 << 4,
    TAKES_CACHE = 1 << 5, /* --all and --source-options */
    TAKES_OUTPUT = 1 << 6,
    TAKES_SECONDS = 1 << 7,
    MAY_LACK_PATHS = 1 << 8,
    TAKES_PUBLIC = 1 << 9,
    TAKES_TUNE = 1 << 10, /* struct tune_flags */
};

/* tune's part of the command line, as it was typed. NULL where a flag was not given. */
struct tune_flags {
    const char *step_time, *workers, *prefetch, *ranks, *runs, *warm_up;
    const char *tolerance, *wait_budget, *headroom, *max_swap, *min_gain;
    const char *accept, *compare, *roll_back;
    bool warm_only;
};

struct command {
    const char *verb;         /* NULL if there is none */
    const char *const *paths; /* ends with NULL */
    const char *directory, *output, *transform, *source_options;
    unsigned device, batch_size;
    double seconds; /* 0 for the verb's default */
    bool as_json, all, check, wants_help, wants_version;
    bool is_public;
    unsigned given; /* TAKES_ bits */
    struct tune_flags tune;
};

/* Like a trainer, these start a private daemon if need be. */
int cache(const struct command *command);
int index_shards(const struct command *command);
int inspect(const struct command *command);
int preview(const struct command *command);

int reload(const struct command *command);
int doctor(const struct command *command);
int top(const struct command *command);
int trace(const struct command *command);

int show_status(const Wire__Status *status, bool as_json);
int show_health(const Wire__Status *status, bool as_json);
int show_metrics(const Wire__Status *status, bool as_json);
int show_topo(const Wire__Status *status, bool as_json);

/* NULL if memory is short. */
json_t *status_json(const Wire__Status *status);

/* For when the daemon cannot be reached. */
int show_no_health(const struct error *error, bool as_json);
int show_topo_without_daemon(const struct error *error, bool as_json);

/* Prints and releases `json`. NULL counts as out of memory. Returns the exit status. */
int print_json(json_t *json);

/* Prints "feedctl: <what><detail>" on standard error, and returns `exit_status`. */
int complain(const char *what, const char *detail, int exit_status);

/* Asks the daemon in `directory`, or the usual one for NULL. The reply's body is `wanted`. */
int ask_daemon(const char *directory, const Wire__Message *message, Wire__Message__BodyCase wanted,
               Wire__Message **reply, struct error *error);
int query_status(const char *directory, Wire__Message **reply, struct error *error);

/* Fails with -EINTR once `interrupted` says so, which is called ten times a second or more. */
int query_until(const char *directory, Wire__Query *query, bool (*interrupted)(void *context),
                void *context, Wire__Message **reply, struct error *error);

/* These need no daemon: they start their own. */
int check_gpu(int device, bool as_json);
int tune(const struct command *command);

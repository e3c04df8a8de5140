#include "fetcher/credentials/credentials.h"

#include <string.h>

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/credentials/command.h"

#define EXIT_FOUND_NOTHING 3
#define RENEWAL_MARGIN_SECONDS 600
#define EXPIRED_REUSE_SECONDS 60
#define FAILURE_REUSE_NS NS_PER_S

static struct event_base *event_base;
static const struct strings *callers_command;

void credentials_init(struct event_base *base, const struct strings *command)
{
    event_base = base;
    callers_command = command;
}

int credentials_from_caller(const char *cloud, struct strings *command, struct error *error)
{
    if (callers_command->count == 0)
        return FOUND_NOTHING;
    if (strings_extend(command, callers_command) < 0 || strings_add(command, strdup(cloud)) < 0)
        return fail_no_memory(error);
    return FOUND_COMMAND;
}

/* Ten minutes before the keys expire, or halfway there if that is later. */
static void plan_renewal(struct credentials *credentials)
{
    uint64_t now = (uint64_t)time(NULL), expiry = credentials->expiry_seconds;
    credentials->renewal_seconds =
        expiry > now ? expiry - MIN((expiry - now) / 2, RENEWAL_MARGIN_SECONDS) : expiry;
}

static void adopt(struct credentials *credentials, struct keys *keys)
{
    keys_cleanup(&credentials->keys);
    credentials->keys = *keys;
    credentials->generation++;
    credentials->is_rejected = false;
    credentials->failed_ns = 0;
    /* Keys that seem to come expired may be good, if this clock is wrong: the server decides. */
    uint64_t now = (uint64_t)time(NULL), expiry = keys->expiry_seconds;
    credentials->expiry_seconds = expiry && expiry <= now ? now + EXPIRED_REUSE_SECONDS : expiry;
    *keys = (struct keys){0};
}

static bool has_keys(const struct credentials *credentials)
{
    return credentials->keys.access_key || credentials->keys.token;
}

/* Takes a source's result. False if the next source must be asked. */
static bool settle(struct credentials *credentials, int finding, struct keys *keys)
{
    struct error *failure = &credentials->failure;
    /* A renewal must not change who the user is, nor make them anonymous. */
    if (finding == FOUND_NOTHING && has_keys(credentials))
        finding = fail(failure, EACCES, "%s gives none any more", credentials->source->name);
    if (finding == FOUND_NOTHING && credentials->source->find) {
        credentials->source++;
        return false;
    }
    if (finding >= 0) {
        adopt(credentials, keys);
    } else {
        credentials->failed_ns = now_ns();
        /* A source that has worked is likely to work again. */
        if (has_keys(credentials)) {
            error_prefix(failure, "cannot renew the credentials");
            failure->code = -EAGAIN;
        }
    }
    plan_renewal(credentials);
    credentials->is_loading = false;
    waiters_wake(&credentials->waiters, finding < 0 ? failure : NULL);
    return true;
}

static command_done on_command;

static int run(struct credentials *credentials, struct strings *command, struct error *error)
{
    if (array_reserve(&command->items, &command->capacity, command->count + 1, sizeof(char *)) < 0)
        return fail_no_memory(error);
    command->items[command->count] = NULL;
    return command_run(event_base, command->items, on_command, credentials, error);
}

static void ask_sources(struct credentials *credentials)
{
    struct error *failure = &credentials->failure;
    for (;;) {
        AUTO(keys) struct keys keys = {0};
        AUTO(strings) struct strings command = {0};
        const struct credential_source *source = credentials->source;
        int finding = source->find ? source->find(&keys, &command, failure) : FOUND_NOTHING;
        if (finding == FOUND_COMMAND && (finding = run(credentials, &command, failure)) == 0)
            return;
        if (settle(credentials, finding, &keys))
            return;
    }
}

static void on_command(void *context, const struct command_result *result)
{
    struct credentials *credentials = context;
    const struct credential_source *source = credentials->source;
    struct error *failure = &credentials->failure;
    AUTO(keys) struct keys keys = {0};
    int finding = FOUND_KEYS;
    if (result->status == EXIT_FOUND_NOTHING && source->may_decline)
        finding = FOUND_NOTHING;
    else if (result->status != 0)
        finding = fail(failure, EACCES, "%s failed: %s", source->name, result->cause);
    else if (keys_parse(&keys, result->output, strlen(result->output), failure) < 0)
        finding = error_prefix(failure, "%s", source->name);
    if (!settle(credentials, finding, &keys))
        ask_sources(credentials);
}

static bool has_passed(uint64_t seconds)
{
    return seconds && (uint64_t)time(NULL) >= seconds;
}

static bool is_usable(const struct credentials *credentials)
{
    return credentials->generation > 0 && !credentials->is_rejected &&
           !has_passed(credentials->expiry_seconds);
}

int credentials_get(struct credentials *credentials, struct request *request, struct error *error)
{
    bool is_due = !is_usable(credentials) || has_passed(credentials->renewal_seconds);
    if (is_due && !credentials->is_loading &&
        (!credentials->failed_ns || now_ns() - credentials->failed_ns >= FAILURE_REUSE_NS)) {
        credentials->is_loading = true;
        if (!has_keys(credentials))
            credentials->source = credentials->sources;
        ask_sources(credentials);
    }
    if (is_usable(credentials))
        return 0;
    if (credentials->is_loading)
        return request_wait(request, &credentials->waiters);
    *error = credentials->failure;
    return error->code;
}

int credentials_add_bearer(const struct credentials *credentials, struct target *target,
                           struct error *error)
{
    const char *token = credentials->keys.token;
    if (token &&
        strings_add(&target->credentials, text_format("Authorization: Bearer %s", token)) < 0)
        return fail_no_memory(error);
    return 0;
}

void credentials_reject(struct credentials *credentials, unsigned generation)
{
    if (generation == credentials->generation)
        credentials->is_rejected = true;
}

const char *credentials_origin(const struct credentials *credentials)
{
    return has_keys(credentials) ? credentials->source->name : NULL;
}

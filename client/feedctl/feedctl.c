/* What the verbs share: printing, and asking the daemon. */
#include "client/feedctl/feedctl.h"

#include <stdio.h>

#include "client/lib/internal.h"
#include "common/text.h"

#define TIMEOUT_SECONDS 5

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

int ask_daemon(const char *directory, const Wire__Message *message, Wire__Message__BodyCase wanted,
               Wire__Message **reply, struct error *error)
{
    struct daemon_request request = {message, wanted, .timeout_seconds = TIMEOUT_SECONDS};
    return client_ask_supervisor(directory, &request, reply, error);
}

int query_until(const char *directory, Wire__Query *query, bool (*interrupted)(void *context),
                void *context, Wire__Message **reply, struct error *error)
{
    struct daemon_request request = {WIRE_MESSAGE(QUERY, query, query), WIRE__MESSAGE__BODY_STATUS,
                                     TIMEOUT_SECONDS, interrupted, context};
    return client_ask_supervisor(directory, &request, reply, error);
}

int query_status(const char *directory, Wire__Message **reply, struct error *error)
{
    Wire__Query query = WIRE__QUERY__INIT;
    return query_until(directory, &query, NULL, NULL, reply, error);
}

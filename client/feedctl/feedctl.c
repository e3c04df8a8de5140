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

#include <fcntl.h>

#include "client/lib/patience.h"
#include "common/util.h"

int exchange(int fd, bool with_root, const Wire__Message *request, Wire__Message__BodyCase wanted,
             struct patience *patience, Wire__Message **reply, struct error *error)
{
    AUTO(channel) struct channel *channel = channel_new(fd, 64 * MIB);
    AUTO_CLOSE int root_fd = with_root ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (with_root && root_fd < 0)
        return fail(error, errno, "cannot open the root directory: %m");
    if (!channel || channel_send(channel, request, take_fd(&root_fd)) == -ENOMEM)
        return fail_no_memory(error);
    AUTO_CLOSE int unused = -1;
    if (patience_receive(patience, channel, "the daemon's answer", reply, &unused, error) < 0)
        return error->code;
    if ((*reply)->body_case != wanted)
        return fail(error, EPROTO, "the daemon answered something that was not asked");
    return 0;
}

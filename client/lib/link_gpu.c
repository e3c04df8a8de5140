/* Chooses how a stream's batches reach the GPU. */
#include <stdio.h>

#include "client/lib/link.h"

/* 1 if the engine will copy, and 0, with the cause in `error`, if it cannot. */
static int try_ipc(struct link *link, struct patience *patience, struct error *error)
{
    if (link->gpu.ipc_obstacle) {
        fail(error, ENODEV, "%s", link->gpu.ipc_obstacle);
        return 0;
    }
    struct handoff *handoff = link->slots->handoff;
    Wire__Import import = WIRE__IMPORT__INIT;
    int lease = -1;
    if (handoff->ops->offer(handoff, &import, &lease, error) < 0)
        return 0;
    AUTO(wire_message) Wire__Message *reply = NULL;
    AUTO_CLOSE int unused = -1;
    if (link_send(link, WIRE_MESSAGE(IMPORT, import, &import), lease, error) < 0 ||
        link_await(link, patience, WIRE__MESSAGE__BODY_IMPORTED, "the result of the GPU handshake",
                   &reply, &unused, error) < 0)
        return error->code;
    if (*reply->imported->refusal) {
        fail(error, ENODEV, "%s", reply->imported->refusal);
        return 0;
    }
    return handoff->ops->verify(handoff, error) == 0;
}

static int settle(struct link *link, const char *path, const char *reason, struct error *error)
{
    link->path = path;
    snprintf(link->reason, sizeof(link->reason), "%s", reason);
    Wire__Handoff choice = WIRE__HANDOFF__INIT;
    choice.path = (char *)path;
    choice.reason = link->reason;
    return link_send(link, WIRE_MESSAGE(HANDOFF, handoff, &choice), -1, error);
}

static int pin_here(struct link *link, const char *path, const char *reason, struct error *error)
{
    struct handoff *handoff = link->slots->handoff;
    int result = settle(link, path, reason, error);
    return result < 0 ? result : handoff->ops->pin(handoff, error);
}

int link_choose_path(struct link *link, const struct feedd_options *options,
                     struct patience *patience, struct error *error)
{
    struct slots *slots = link->slots;
    bool on_device = options->device_type == FEEDD_DEVICE_CUDA;
    if (on_device != (slots->layout->device_bytes > 0))
        return fail(error, EPROTO, "the daemon did not lay the ring out for this device");
    if (handoff_new(&link->gpu, slots->ring, slots->layout, &slots->handoff, error) < 0)
        return error->code;
    if (!on_device)
        return pin_here(link, "pinned", "pin_memory is set", error);
    if (options->handoff == FEEDD_HANDOFF_UPLOAD)
        return pin_here(link, "upload", "it was asked for", error);

    int works = try_ipc(link, patience, error);
    if (works < 0)
        return works;
    if (works) {
        link->engine_copies = true;
        return settle(link, "ipc", "the handshake passed", error);
    }
    struct error obstacle = *error;
    if (options->handoff == FEEDD_HANDOFF_IPC)
        return fail(error, EINVAL, "the ipc hand-off cannot work here, so leave it to choose: %s",
                    obstacle.text);
    return pin_here(link, "upload", obstacle.text, error);
}
